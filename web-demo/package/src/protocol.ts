// What passes between the package and its workers.

import type { Sent } from "./tensors.js";

/** Where a dataset's bytes are. A lone file has the key "". */
export type Origin =
  | { kind: "demo" }
  | { kind: "url"; url: string }
  | { kind: "files"; files: Map<string, Blob> }
  | { kind: "disk"; path: string };

export interface Request {
  name: string;
  argument: unknown;
}

export type Notice =
  | { kind: "done"; outcome: unknown }
  /** After a fatal failure the worker is of no more use. */
  | { kind: "failed"; message: string; isFatal: boolean }
  | { kind: "progress"; task: string; fraction: number }
  | { kind: "warning"; message: string }
  /** The worker is to be ended with this message, unless it says "in time" soon enough. */
  | { kind: "deadline"; seconds: number; message: string }
  | { kind: "in time" };

/** What a worker's components need from outside. */
export interface Terms {
  /** The address that relative paths start from. */
  base: string;
  limits: Record<string, string>;
  plugins: Map<string, Uint8Array>;
  files: Map<string, Uint8Array>;
}

/** A file that has been read. */
export interface Located {
  name: string;
  url?: string;
  bytes: Uint8Array;
}

export interface Schema {
  name: string;
  dtype: string;
  shape: number[];
  steps?: number;
}

export interface DatasetInfo {
  frames: number;
  ends: Float64Array;
  fields: Schema[];
  fps?: number;
}

export interface Opening {
  terms: Terms;
  dataset?: { name: string; origin: Origin };
  /** As JSON, or a file. */
  recipe?: string | Located;
  share?: { part: string; rank: number; worldSize: number };
  frozen?: Located & { source?: string };
  /** A recipe's step, as JSON. */
  step?: string;
}

/** What the package's own worker can do. What it was opened with says which of the jobs apply. */
export interface Jobs {
  open: (job: Opening) => void;
  ready: (job: object) => void;
  info: (job: object) => DatasetInfo;
  lengths: (job: object) => { batches: number; samples: number; fields: Schema[] };
  batch: (job: { epoch: number; batch: number }) => Sent[];
  digest: (job: { epoch: number }) => { digest: string };
  freeze: (job: object) => Uint8Array;
  outline: (job: object) => { inputs: Schema[]; outputs: Schema[]; sources: string[] };
  normalize: (job: { fields: Sent[] }) => Sent[];
  denormalize: (job: { fields: Sent[]; raw: Sent[] }) => Sent[];
  apply: (job: { fields: Sent[]; kinds: string; isInverse: boolean; seed?: bigint }) => Sent[];
}

type Call<Job> = Job extends (job: infer Given) => infer Result ? [Given, Result] : never;
export type ArgumentOf<Job> = Call<Job>[0];
export type OutcomeOf<Job> = Call<Job>[1];

/** The engine's replies are untyped. An interface of jobs says what they are. */
export type Handlers<Some> = { [Name in keyof Some]: (job: ArgumentOf<Some[Name]>) => unknown };
