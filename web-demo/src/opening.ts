// Which dataset is open, or on its way.

import { batch, effect, signal, untracked } from "@preact/signals";

import { fromAddress } from "./choose";
import { type Choice, Dataset } from "./dataset";
import { reset, source } from "./state";

/** After the first plots, which matter more. */
const LOOK_OVER_DELAY_MS = 1000;

export type Opening =
  | { stage: "none"; error?: string }
  | { stage: "opening"; message: string }
  | { stage: "open"; dataset: Dataset };

export const opening = signal<Opening>({ stage: "none" });
let latest: Dataset | undefined;
let hasOpened = false;
/** The source that has been acted on. */
let followed: string | undefined;

async function open(choice: Choice): Promise<void> {
  close();
  hasOpened = true;
  const dataset = (latest = new Dataset(choice));
  opening.value = { stage: "opening", message: `Opening ${choice.name}…` };
  try {
    await dataset.open();
    opening.value = { stage: "open", dataset };
    document.title = `${choice.name} · Tensormill`;
    // A field that fails here says so in the view that reads it.
    const lookOver = (): unknown =>
      latest === dataset && dataset.computer.run("lookOver", {}).catch(() => {});
    setTimeout(lookOver, LOOK_OVER_DELAY_MS);
  } catch (error) {
    if (latest === dataset) fail((error as Error).message);
  }
}

export function fail(error: string): void {
  close();
  opening.value = { stage: "none", error };
}

export function close(): void {
  latest?.close();
  latest = undefined;
  opening.value = { stage: "none" };
  document.title = "Tensormill";
}

/** Opens an address or files that the user has just chosen, with none of the earlier choices. */
export function choose(chosen: string | Choice): void {
  followed = typeof chosen === "string" ? chosen : "";
  batch(() => {
    // A link's state is for the dataset that comes first, even if that has to be dropped.
    if (hasOpened) reset();
    source.value = followed ?? "";
  });
  const choice = typeof chosen === "string" ? fromAddress(chosen) : chosen;
  if (choice) void open(choice);
}

effect(() => {
  if (source.value === followed) return;
  followed = source.value;
  const choice = fromAddress(followed);
  untracked(() => (choice ? void open(choice) : close()));
});
