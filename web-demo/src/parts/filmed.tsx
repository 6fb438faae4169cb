// A video's window at a sample's anchor, before and after the recipe's steps.

import type { JSX } from "preact";
import { useEffect, useMemo } from "preact/hooks";

import type { Dataset } from "../dataset";
import { Grabber, timeOf } from "../footage";
import { cameraSteps, reachOf } from "../recipe";
import { useJob } from "../use-job";
import type { Recipe, Sample } from "../worker/protocol";
import { Comparison, MOST_PICTURES, PAD_SUFFIX, spread } from "./comparison";
import type { Pair } from "./preview";
import { Failure } from "./status";

interface Props {
  dataset: Dataset;
  recipe: Recipe;
  camera: string;
  pair: NonNullable<Pair>;
}

export function Filmed({ dataset, recipe, camera, pair }: Props): JSX.Element {
  const grabber = useMemo(() => new Grabber(dataset.choice.origin), [dataset]);
  useEffect(() => () => grabber.close(), [grabber]);
  const [{ episode, start, length }, { anchor }] = [pair, pair.first];
  const [first, last] = reachOf(recipe, camera);
  const every = Array.from({ length: last - first + 1 }, (_, step) => first + step);
  const offsets = spread(every, MOST_PICTURES).map(([, offset]) => offset);
  const steps = typeof recipe.fields[camera]?.window === "string" ? every.length : undefined;
  const frames = offsets.map((offset) => Math.min(Math.max(anchor + offset, 0), length - 1));
  // The pictures are an episode of their own, with one sample. The seed stands in for the anchor.
  const fed: Recipe = {
    ...recipe,
    seed: recipe.seed + anchor,
    normalize: "none",
    episodes: undefined,
    fields: { [camera]: { window: `0:${frames.length}` } },
    edit: [],
    transform: cameraSteps(dataset),
  };

  const inWindow = (sample: Sample): Sample => {
    const padding = Float64Array.from(offsets, (it, at) => Number(anchor + it !== frames[at]));
    const own = sample.fields.filter(({ name }) => name === camera);
    const mask = { name: camera + PAD_SUFFIX, dtype: "bool", shape: [], values: padding };
    return {
      ...sample,
      fields: [...own.map((it) => ({ ...it, steps, offsets })), mask],
    };
  };
  const { value, error, isPending, retry } = useJob(
    async (abort) => {
      const told = await dataset.reader.run("episode", { episode }, abort);
      const clip = told.clips.get(camera);
      if (!clip) throw new Error(`episode ${episode} has no video of ${camera}`);
      const times = frames.map((frame) => timeOf(dataset, told, clip, start + frame));
      const pictures = await grabber.grab(clip, times, abort);
      // As with a worker's job, one that is dropped never settles.
      if (!pictures) return new Promise<never>(() => {});
      const through = (recipe: Recipe): Promise<Sample> =>
        dataset.previewer.run("filmed", { recipe, camera, ...pictures }).then(inWindow);
      return Promise.all([through({ ...fed, image: undefined, transform: [] }), through(fed)]);
    },
    [fed, episode, start, frames, offsets],
  );
  return (
    <div class="stack" aria-busy={isPending} data-stale={isPending}>
      <Failure message={error} retry={retry} />
      {value && (
        <Comparison
          info={dataset.info}
          name={camera}
          note="decoded by the browser, so its colours and random draws are not the command's"
          sides={[
            ["Raw", value[0]],
            ["Fed to the model", value[1]],
          ]}
        />
      )}
    </div>
  );
}
