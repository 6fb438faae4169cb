// What a worker tells the page.

import type { Listener, Notice } from "./protocol";

const PROGRESS_INTERVAL_MS = 80;

export const notify = (notice: Notice): void => postMessage(notice);

let lastProgress = 0;

/** A job that is over at once shows no progress. */
export function startJob(): void {
  lastProgress = performance.now();
}

export const listener: Listener = {
  progress(task, fraction) {
    if (performance.now() - lastProgress < PROGRESS_INTERVAL_MS) return;
    lastProgress = performance.now();
    notify({ kind: "progress", task, fraction });
  },
  warn: (message) => notify({ kind: "warning", message }),
};
