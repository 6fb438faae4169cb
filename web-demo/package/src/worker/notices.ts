// What a worker tells the program that has started it.

import { node } from "../node.js";
import type { Notice } from "../protocol.js";

const PROGRESS_INTERVAL_MS = 80;

export interface Listener {
  progress(task: string, fraction: number): void;
  warn(message: string): void;
}

export function notify(notice: Notice): void {
  (node?.threads.parentPort ?? globalThis).postMessage(notice);
}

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
