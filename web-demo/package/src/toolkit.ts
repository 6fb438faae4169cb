// For a program with workers of its own, as the viewer is. It may change in any release.

export { Client, type Progress, TimeLimitError } from "./client.js";
export type { ArgumentOf, Handlers, Origin, OutcomeOf } from "./protocol.js";
export { printable } from "./text.js";
