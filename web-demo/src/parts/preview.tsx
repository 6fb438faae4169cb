// The sample at the cursor, as two recipes give it.

import { useSignal } from "@preact/signals";
import type { JSX } from "preact";
import { TimeLimitError } from "tensormill/toolkit";

import type { Dataset } from "../dataset";
import { forPreview, isQuick, reachOf, videosIn } from "../recipe";
import { type JobState, useJob } from "../use-job";
import type { Dropped, Recipe, Sample } from "../worker/protocol";
import { Failure } from "./status";

/** Frames count from the start of the episode's trim. Nothing, if the episode has no sample. */
export type Pair =
  | { first: Sample; second: Sample; episode: number; start: number; frame: number; length: number }
  | undefined;

const hasStoredField = ({ info }: Dataset, recipe: Recipe): boolean =>
  info.fields.some(({ name }) => name in recipe.fields);

/** The anchors whose windows of video lie inside an episode, unless it is padded. */
function anchorsOf(dataset: Dataset, recipe: Recipe, length: number): [number, number] {
  const videos = recipe.pad === "none" ? videosIn(dataset, recipe) : [];
  const offsets = [0, ...videos.flatMap((name) => reachOf(recipe, name))];
  return [-Math.min(...offsets) || 0, length - 1 - Math.max(...offsets)];
}

export function usePair(
  dataset: Dataset,
  recipes: [Recipe, Recipe],
  plugin?: Dropped,
): JobState<Pair> {
  const [{ cleaning }, { episode }] = [dataset, dataset.place.value];
  const [[start], length] = [cleaning.boundsOf(episode), cleaning.lengthOf(episode)];
  const [least, most] = anchorsOf(dataset, recipes[1], length);
  const frame = dataset.frame.value - start;
  const job = { episode, frame: Math.min(Math.max(frame, least), most) };
  const [one, other] = recipes.map((recipe) => forPreview(dataset, recipe)) as [Recipe, Recipe];
  const [key, overdue] = [JSON.stringify(other), useSignal<{ key: string; error: string }>()];
  const error = overdue.value?.key === key ? overdue.value.error : undefined;
  const isUsable =
    cleaning.marks.value[episode] === 1 &&
    hasStoredField(dataset, one) &&
    least <= most &&
    error === undefined;

  const state = useJob(
    async (abort): Promise<Pair> => {
      if (!isUsable) return undefined;
      const client = plugin ? dataset.tester : dataset.previewer;
      try {
        const first = await client.run("sample", { ...job, recipe: one }, abort);
        // Once begun, a pair is finished, or else playing would never show one.
        const second = await client.run("sample", { ...job, recipe: other, plugin });
        if (!first || !second || first.anchor < least || first.anchor > most) return undefined;
        return { first, second, episode, start, frame, length };
      } catch (cause) {
        if (cause instanceof TimeLimitError) overdue.value = { key, error: cause.message };
        throw cause;
      }
    },
    [one, other, job, frame, isUsable],
  );
  const retry = (): void => (overdue.value = undefined);
  return error === undefined ? state : { error, isPending: false, retry };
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
  if (!hasStoredField(dataset, recipe))
    return note("Give a window to at least one field that is no video or text.");
  if (!dataset.cleaning.marks.value[episode])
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
