// What passes between the page and its workers.

/** Where a dataset's bytes are. A lone file has the key "". */
export type Origin =
  { kind: "demo" } | { kind: "url"; url: string } | { kind: "files"; files: Map<string, File> };

export interface Field {
  name: string;
  dtype: string;
  /** Of one frame. */
  shape: number[];
}

export interface Info {
  frames: number;
  ends: Float64Array;
  fields: (Field & { bytes: number })[];
}

export interface Curves {
  frames: Float64Array;
  columns: Float64Array[];
}

export interface Column {
  count: number;
  nonFinite: number;
  mean: number;
  std: number;
  min: number;
  max: number;
  q01: number;
  median: number;
  q99: number;
  bins: number[];
}

export interface SampleField extends Field {
  steps?: number;
  anchor?: number;
  values: Float64Array;
}

export interface Sample {
  /** As a frame of its episode. */
  anchor: number;
  fields: SampleField[];
  /** The fields that the last step writes or drops. */
  touched: string[];
}

export interface Epoch {
  samples: number;
  batches: number;
  shortEpisodes: number;
  digest: string;
}

export interface Step {
  use: string;
  sha256?: string;
  config?: object;
}

/** With the keys of a recipe's file. */
export interface Recipe {
  batch_size: number;
  seed: number;
  pad: string;
  normalize: string;
  episodes?: string;
  fields: Record<string, { window: number | string }>;
  transform: Step[];
}

/** A plugin that the user has dropped. */
export interface Dropped {
  name: string;
  bytes: Uint8Array;
  sha256: string;
  needsDevice: boolean;
}

export interface Span {
  field: string;
  start: number;
  stop: number;
  columns: number;
}

/** What a worker can do. It opens its dataset first. */
export interface Jobs {
  open: (job: { name: string; origin: Origin }) => void;
  info: (job: object) => Info;
  lookOver: (job: object) => void;
  rows: (job: Span & { stride?: number }) => Float64Array;
  curves: (job: Span & { points: number }) => Curves;
  distribution: (job: { field: string; episodes?: string; columns: number }) => {
    total: number;
    columns: Column[];
  };
  sample: (job: {
    recipe: Recipe;
    plugin?: Dropped;
    episode: number;
    frame: number;
  }) => Sample | undefined;
  epoch: (job: { recipe: Recipe; plugin?: Dropped }) => Epoch;
  recipeFile: (job: { recipe: Recipe }) => string;
  inspect: (job: { bytes: Uint8Array }) => Pick<Dropped, "sha256" | "needsDevice">;
}

export type Argument<Name extends keyof Jobs> = Parameters<Jobs[Name]>[0];
export type Outcome<Name extends keyof Jobs> = ReturnType<Jobs[Name]>;

export interface Request {
  name: keyof Jobs;
  argument: unknown;
}

export type Notice =
  | { kind: "done"; outcome: unknown }
  /** After a fatal failure the worker is of no more use. */
  | { kind: "failed"; message: string; isFatal: boolean }
  | { kind: "progress"; task: string; fraction: number }
  | { kind: "warning"; message: string }
  /** A dropped plugin has been called, or without a name has returned. */
  | { kind: "calling"; plugin?: string };

export interface Listener {
  progress(task: string, fraction: number): void;
  warn(message: string): void;
}
