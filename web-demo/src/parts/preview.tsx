// The sample at the cursor, as two recipes give it.

import type { JSX } from "preact";

import type { Dataset } from "../dataset";
import { forPreview, isQuick } from "../recipe";
import { type JobState, useJob } from "../use-job";
import type { Dropped, Recipe, Sample } from "../worker/protocol";
import { Failure } from "./status";

/** Nothing, if the episode has no sample. */
export type Pair = { first: Sample; second: Sample; frame: number; length: number } | undefined;

export function usePair(
  dataset: Dataset,
  recipes: [Recipe, Recipe],
  plugin?: Dropped,
): JobState<Pair> {
  const [{ episode, length }, frame] = [dataset.place.value, dataset.frame.value];
  const previews = recipes.map((recipe) => forPreview(dataset, recipe));
  const isUsable = dataset.marks.value[episode] === 1 && Object.keys(recipes[0].fields).length > 0;
  return useJob(
    async (abort) => {
      if (!isUsable) return undefined;
      const [one, other] = previews as [Recipe, Recipe];
      const client = plugin ? dataset.tester : dataset.previewer;
      const first = await client.run("sample", { recipe: one, episode, frame }, abort);
      // Once begun, a pair is finished, or else playing would never show one.
      const second = await client.run("sample", {
        recipe: other,
        plugin,
        episode,
        frame,
      });
      return first && second && { first, second, frame, length };
    },
    [previews, episode, frame, isUsable],
  );
}

/** Says why there is no pair, or what is unusual about it. */
export function PairNotes(props: {
  dataset: Dataset;
  recipe: Recipe;
  pair: JobState<Pair>;
}): JSX.Element | null {
  const { dataset, recipe, pair } = props;
  const { episode, length } = dataset.place.value;
  const note = (text: string): JSX.Element => <p class="note">{text}</p>;
  if (pair.error !== undefined) return <Failure message={pair.error} retry={pair.retry} />;
  if (Object.keys(recipe.fields).length === 0) return note("Give at least one field a window.");
  if (!dataset.marks.value[episode])
    return note(`Episode ${episode} is left out, so it gives no sample.`);
  if (length === 0) return note(`Episode ${episode} has no frames.`);
  if (!pair.value) {
    const remedy = "Shorten the window, or use edge padding.";
    return note(
      pair.isPending ? "Loading…" : `Episode ${episode} is too short for a window. ${remedy}`,
    );
  }
  if (isQuick(dataset, recipe)) return null;
  return note(
    `These fields are large, so this preview loads only episode ${episode}. ` +
      "Its statistics and random draws differ from the whole recipe's.",
  );
}
