// Failures of actions that have no place of their own to say so.

import { signal } from "@preact/signals";

export const mishap = signal<string>();

addEventListener("unhandledrejection", ({ reason }) => {
  mishap.value = reason instanceof Error ? reason.message : String(reason);
});
addEventListener("error", ({ error }) => {
  if (error instanceof Error) mishap.value = error.message;
});
