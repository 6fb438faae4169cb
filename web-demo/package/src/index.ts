// Tensormill for Node and browsers. All work, and every plugin, runs in a worker.

export { type Progress, TensormillError, TimeLimitError } from "./client.js";
export { Dataset, Loader, type LoaderOptions, type Recipe, demoDataset, open } from "./dataset.js";
export { type Field, type FrozenOptions, FrozenRecipe } from "./frozen.js";
export { type HostOptions, type Resource, setAssets } from "./resources.js";
export { Step, type StepOptions } from "./step.js";
export type { DType, Data, Fields, FieldsLike, Tensor, TensorLike } from "./tensors.js";
