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
  fields: (Field & { bytes: number; names?: string[] })[];
  fps?: number;
  /** Those that were recorded as video. */
  cameras: string[];
}

export interface Clip {
  file: string;
  start_seconds: number;
}

export interface Finding {
  code: string;
  severity: "error" | "warning";
  field?: string;
  episode?: number;
  /** Within the episode. */
  frame?: number;
  message: string;
}

export interface GraphInfo {
  days: number;
  window: number;
  nodes: number;
  folds: number[];
  /** The sources, and then the targets. */
  edges: Float64Array;
  /** Each node's x and y in turn. */
  positions?: Float64Array;
  groups: [name: string, channels: number][];
  residentBytes: number;
}

/** What decides a graph's steps. */
export interface Drawing {
  size: number;
  fold: number;
  epoch: number;
}

export interface GraphStep {
  nodes: Float64Array;
  /** The sources and then the targets, counted among `nodes`. */
  edges: Float64Array;
  /** Each has a row of nodes for every day of the window. */
  masks: [name: string, values: Float64Array][];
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

/** As in `wit/perf-lookup.wit`, and so are the next three. */
export interface Table {
  operator: string;
  keys: [name: string, value: string][];
  axes: string[];
  points: Float64Array;
  latenciesUs: Float64Array;
}

export interface Estimate {
  latencyUs: number;
  lowUs: number;
  highUs: number;
  confidence: number;
  source: string;
}

export interface Call {
  operator: string;
  inputs: { shape: BigUint64Array; dtype: string; format: string }[];
  outputs: [];
  axes: [name: string, value: number][];
  keys: [name: string, value: string][];
}

export interface Answer {
  estimate?: Estimate;
  parts: { kernel: string; rule: string; note: string; estimate?: Estimate }[];
}

/** Some equal calls of a model, spelled as in the JSON reports. */
export interface Entry {
  module: string;
  operator: string;
  calls: number;
  latency_us?: number;
  low_us?: number;
  high_us?: number;
  source?: string;
  note: string;
}

export type Kind = "dataset" | "graph" | "profile";

/** What a worker can do. It opens its source first, whose kind says which of the jobs apply. */
export interface Jobs extends DatasetJobs, GraphJobs, ProfileJobs {
  open: (job: { name: string; origin: Origin }) => void;
  kind: (job: object) => Kind;
}

export interface ProfileJobs {
  tables: (job: object) => Table[];
  estimate: (job: { table: number; points: Float64Array }) => Estimate[];
  lookup: (job: Call) => Answer;
  model: (job: {
    name: string;
    config: string;
    step: { phase: string; batch: number; length: number; tp: number };
    keys: [name: string, value: string][];
  }) => Entry[];
}

export interface GraphJobs {
  graph: (job: object) => GraphInfo;
  /** Each node's x and y in turn. */
  layout: (job: object) => Float64Array;
  channel: (job: { group: string; channel: number; day: number }) => Float64Array;
  step: (job: Drawing & { day: number }) => GraphStep;
  steps: (job: Drawing) => { steps: number; digest: string };
}

export interface DatasetJobs {
  info: (job: object) => Info;
  episode: (job: { episode: number }) => {
    name?: string;
    tasks: string[];
    clips: Map<string, Clip>;
  };
  stored: (job: { field: string }) => Map<string, number[]> | undefined;
  check: (job: { mostBytes: number }) => { findings: Finding[]; skipped?: string[] };
  survey: (job: object) => void;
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

/** The engine's replies are untyped. The interfaces above say what they are. */
export type Handlers<Some extends Partial<Jobs>> = {
  [Name in keyof Some & keyof Jobs]: (job: Argument<Name>) => unknown;
};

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
