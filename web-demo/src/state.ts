// What the page shows, kept in its address.

import { type Signal, batch, effect, signal } from "@preact/signals";

/** Browsers refuse to rewrite the address more often than a few times a second for long. */
const SAVE_INTERVAL_MS = 350;

/** A `restless` value changes too often to be saved each time. Back does not undo an `edit`. */
type Manner = "choice" | "restless" | "edit";

interface Kept {
  value: Signal<string | number>;
  initial: string | number;
  manner: Manner;
}

const kept = new Map<string, Kept>();
const address = (): URLSearchParams => new URLSearchParams(location.hash.slice(1));
/** The entries of the browser's history that show one dataset have the same number. */
let visit = (history.state as number | null) ?? Math.random();
let saving: ReturnType<typeof setTimeout> | undefined;
let isSavingNow = false;

/** A value that lives in the address under `key`, unless it is the initial one. */
export function keep(key: string, initial: string, manner?: Manner): Signal<string>;
export function keep(key: string, initial: number, manner?: Manner): Signal<number>;
export function keep(
  key: string,
  initial: string | number,
  manner: Manner = "choice",
): Signal<string | number> {
  const value = signal(read(address().get(key), initial));
  kept.set(key, { value, initial, manner });
  let isFirst = true;
  effect(() => {
    void value.value;
    if (!isFirst) saveSoon(manner !== "restless" || saving === undefined);
    isFirst = false;
  });
  return value;
}

function read(text: string | null, initial: string | number): string | number {
  if (typeof initial === "string") return text ?? initial;
  return text !== null && /^\d{1,15}$/.test(text) ? Number(text) : initial;
}

function saveSoon(isUrgent: boolean): void {
  if (isUrgent && !isSavingNow) queueMicrotask(save);
  isSavingNow ||= isUrgent;
  saving ??= setTimeout(() => {
    saving = undefined;
    save();
  }, SAVE_INTERVAL_MS);
}

function save(): void {
  isSavingNow = false;
  const changed = [...kept].filter(([, { value, initial }]) => value.peek() !== initial);
  const pairs = new URLSearchParams(changed.map(([key, { value }]) => [key, String(value.peek())]));
  const hash = pairs.toString().replace(/%(3A|2C|2F)/g, decodeURIComponent);
  try {
    history.replaceState(visit, "", hash ? `#${hash}` : location.pathname + location.search);
  } catch {
    saveSoon(false);
  }
}

function restore(pairs: URLSearchParams, keepsEdits: boolean): void {
  batch(() =>
    kept.forEach(({ value, initial, manner }, key) => {
      if (!keepsEdits || manner !== "edit") value.value = read(pairs.get(key), initial);
    }),
  );
}

/** Makes changes from which the browser's Back button returns. */
export function goTo(change: () => void): void {
  save();
  history.pushState(visit, "");
  batch(change);
}

/** Leaves all that was chosen for another dataset behind the browser's Back button. */
export function startAfresh(): void {
  goTo(() => {
    visit = Math.random();
    restore(new URLSearchParams(), false);
  });
}

window.addEventListener("popstate", ({ state }) => {
  const isSameDataset = state === visit;
  visit = (state as number | null) ?? Math.random();
  restore(address(), isSameDataset);
  saveSoon(true);
});

/** The dataset's address, or "demo", or what was dropped. */
export const source = keep("data", "");
export const view = keep("view", "episodes");
export const episode = keep("episode", 0, "restless");
/** Within the episode. */
export const frame = keep("frame", 0, "restless");
/** The episode, and its first and last frame in sight. */
export const zoom = keep("zoom", "");
/** The fields that are plotted, as JSON. Empty stands for the first few. */
export const plotted = keep("show", "");
/** The field whose statistics are shown. */
export const summarized = keep("field", "");
const single = keep("only", "");

/** The one channel of a field that is shown, if only one is. */
export function singledOut(field: string): number | undefined {
  const [, cell, name] = /^(\d+):(.*)$/s.exec(single.value) ?? [];
  return name === field ? Number(cell) : undefined;
}

export function singleOut(field: string, cell?: number): void {
  single.value = cell === undefined ? "" : `${cell}:${field}`;
}
