// What the page shows, kept in its address.

import { type Signal, batch, effect, signal } from "@preact/signals";

/** Browsers refuse to rewrite the address more often than a few times a second. */
const SAVE_INTERVAL_MS = 350;

interface Kept {
  value: Signal<string | number>;
  initial: string | number;
}

const kept = new Map<string, Kept>();
const address = (): URLSearchParams => new URLSearchParams(location.hash.slice(1));
let saving: ReturnType<typeof setTimeout> | undefined;

/** A value that lives in the address under `key`, unless it is the initial one. */
export function keep(key: string, initial: string): Signal<string>;
export function keep(key: string, initial: number): Signal<number>;
export function keep(key: string, initial: string | number): Signal<string | number> {
  const value = signal(read(address().get(key), initial));
  kept.set(key, { value, initial });
  effect(() => {
    void value.value;
    saving ??= setTimeout(save, SAVE_INTERVAL_MS);
  });
  return value;
}

function read(text: string | null, initial: string | number): string | number {
  if (typeof initial === "string") return text ?? initial;
  return text !== null && /^\d{1,15}$/.test(text) ? Number(text) : initial;
}

function save(): void {
  clearTimeout(saving);
  saving = undefined;
  const changed = [...kept].filter(([, { value, initial }]) => value.peek() !== initial);
  const pairs = new URLSearchParams(changed.map(([key, { value }]) => [key, String(value.peek())]));
  const hash = pairs.toString().replace(/%(3A|2C|2F)/g, decodeURIComponent);
  history.replaceState(null, "", hash ? `#${hash}` : location.pathname + location.search);
}

function restore(pairs: URLSearchParams): void {
  batch(() =>
    kept.forEach(({ value, initial }, key) => (value.value = read(pairs.get(key), initial))),
  );
}

/** Leaves all that was chosen for another dataset behind the browser's Back button. */
export function startAfresh(): void {
  save();
  history.pushState(null, "");
  restore(new URLSearchParams());
}

addEventListener("hashchange", () => restore(address()));

/** The dataset's address, or "demo", or what was dropped. */
export const source = keep("data", "");
export const view = keep("view", "episodes");
export const episode = keep("episode", 0);
/** Within the episode. */
export const frame = keep("frame", 0);
/** The episodes in use, as in a recipe. Empty stands for all. */
export const inUse = keep("episodes", "");
