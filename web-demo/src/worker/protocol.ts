// What passes between the page and its workers.

import type { ArgumentOf, Origin as AnyOrigin, OutcomeOf } from "tensormill/toolkit";

export type { Handlers } from "tensormill/toolkit";

export type Origin =
  Extract<AnyOrigin, { kind: "demo" | "url" }> | { kind: "files"; files: Map<string, File> };

export interface Field {
  name: string;
  dtype: string;
  /** Of one frame. */
  shape: number[];
}

export interface Info {
  frames: number;
  ends: Float64Array;
  fields: (Field & { bytes: number; chunkFrames: number; names?: string[] })[];
  fps?: number;
  /** Those that were recorded as video. */
  cameras: string[];
  hasTasks: boolean;
  /** Whether episodes have tasks or names. */
  isSearchable: boolean;
}

export interface Clip {
  file: string;
  start_seconds: number;
  end_seconds?: number;
}

export interface Episode {
  name?: string;
  tasks: string[];
  clips: Map<string, Clip>;
  /** The frames at the start of each clip that are no part of it. */
  skipped: number;
}

/** As in a recipe's file. */
export type Edit = Record<string, unknown>;

export interface Overlay {
  width: number;
  height: number;
  /** The frame of an episode at the right edge. */
  last: number;
  range: [bottom: number, top: number];
  /** For each pixel, by rows from the top: how many episodes pass through it, and one of them. */
  counts: Float64Array;
  episodes: Float64Array;
}

export interface Finding {
  code: string;
  severity: "error" | "warning";
  field?: string;
  episode?: number;
  other_episodes: number[];
  /** Within the episode. */
  frame?: number;
  dimension?: number;
  trim?: [start: number, stop: number];
  message: string;
}

export interface Channel {
  name: string;
  normalize: string;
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
  groups: [name: string, channels: Channel[]][];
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
  q10: number;
  median: number;
  q90: number;
  q99: number;
  bins: number[];
}

export interface SampleField extends Field {
  steps?: number;
  anchor?: number;
  /** Each step's offset, if those are not consecutive. */
  offsets?: number[];
  values: Float64Array;
}

export interface Sample {
  /** As a frame of its episode. */
  anchor: number;
  fields: SampleField[];
  /** The fields that the last step writes or drops. */
  touched: string[];
  texts: [name: string, text: string][];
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
  image?: {
    size?: [height: number, width: number];
    fit?: string;
    dtype?: string;
    range?: [black: number, white: number];
  };
  edit: Edit[];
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
  /** The cells before the first that is wanted. */
  skip?: number;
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
  open: (job: { name: string; origin: Origin; edits: Edit[] }) => void;
  kind: (job: object) => Kind;
}

export interface ProfileJobs {
  tables: (job: object) => Table[];
  estimate: (job: { table: number; points: Float64Array }) => Estimate[];
  lookup: (job: { line: string }) => Answer;
  model: (job: {
    name: string;
    config: string;
    step: { phase: string; batch: number; length: number; tp: number };
    keys: string;
  }) => Entry[];
}

export interface GraphJobs {
  graph: (job: object) => GraphInfo;
  /** Each node's x and y in turn. */
  layout: (job: object) => Float64Array;
  channel: (job: { group: string; channel: number; day: number }) => Float64Array;
  /** Nothing, if no epoch has a step on that day. */
  step: (job: Drawing & { day: number }) => (GraphStep & { period: number }) | undefined;
  steps: (job: Drawing) => { steps: number; digest: string };
}

export interface DatasetJobs {
  info: (job: object) => Info;
  episode: (job: { episode: number }) => Episode;
  /** A 1 for each episode that matches. */
  search: (job: { words: string }) => Uint8Array;
  /** For each camera that has some videos, the episodes that have none. */
  missingVideos: (job: object) => Map<string, number[]>;
  stored: (job: { field: string }) => Map<string, number[]> | undefined;
  check: (job: { mostBytes: number }) => { findings: Finding[]; skipped?: string[] };
  survey: (job: object) => void;
  rows: (job: Span & { stride?: number }) => Float64Array;
  curves: (job: Span & { points: number }) => Curves;
  distribution: (job: { field: string; edits: Edit[]; columns: number }) => {
    total: number;
    columns: Column[];
  };
  /** `kept` has each episode's number, first frame, and the start and stop of its trim. */
  overlay: (job: { field: string; cell: number; kept: number[][] }) => Overlay;
  /** Roughly how long it takes to read all of some fields, or to make an epoch of them. */
  seconds: (job: { fields: string[]; recipe?: Recipe }) => number;
  filmed: (job: { recipe: Recipe; camera: string; shape: number[]; pixels: Uint8Array }) => Sample;
  sample: (job: {
    recipe: Recipe;
    plugin?: Dropped;
    episode: number;
    frame: number;
  }) => Sample | undefined;
  epoch: (job: { recipe: Recipe; plugin?: Dropped }) => Epoch;
  recipeFile: (job: { recipe: Recipe }) => string;
  editsFile: (job: { edits: Edit[] }) => string;
  inspect: (job: { bytes: Uint8Array }) => Pick<Dropped, "sha256" | "needsDevice">;
}

export type Argument<Name extends keyof Jobs> = ArgumentOf<Jobs[Name]>;
export type Outcome<Name extends keyof Jobs> = OutcomeOf<Jobs[Name]>;
