// For the inside of such a worker. It may change in any release.

export * from "#engine";
export { Components } from "./components.js";
export { loadBuiltin } from "./load.js";
export { listener } from "./notices.js";
export { serve, sourceOf, start } from "./serve.js";
export type { CachedSource, Source } from "./source.js";
