// Datasets and their loaders.

import type { Client } from "./client.js";
import { TensormillError } from "./client.js";
import { type Field, FrozenRecipe, byName } from "./frozen.js";
import { node } from "./node.js";
import type { DatasetInfo, Jobs, Opening, Origin } from "./protocol.js";
import {
  type HostOptions,
  type Resource,
  Working,
  checkOptions,
  located,
  nameOf,
  start,
  toJson,
  urlOf,
  wholeNumber,
} from "./resources.js";
import { type Fields, fromSent } from "./tensors.js";

/** A recipe in a variable has plain strings. The named ones remain as suggestions. */
type Text = string & {};

/** With the keys of a recipe's TOML file. */
export interface Recipe {
  fields?: Record<string, { window?: number | string | number[]; [key: string]: unknown }>;
  normalize?: "none" | "mean-std" | "min-max" | "quantile" | "quantile10" | Text;
  preset?: "lerobot" | "openpi" | "diffusion-policy" | Text;
  pad?: "none" | "edge" | Text;
  batch_size?: number;
  seed?: number;
  shuffle?: boolean;
  validation?: number;
  transform?: { use: string; sha256?: string; config?: object; validation?: boolean }[];
  [key: string]: unknown;
}

export interface LoaderOptions extends HostOptions {
  part?: "train" | "validation";
  rank?: number;
  worldSize?: number;
}

type Opened = NonNullable<Opening["dataset"]>;

/** Opens a path in Node, an address, one file, or the files of a picked folder. */
export function open(
  dataset: string | URL | Blob | Iterable<File>,
  options: Pick<HostOptions, "onWarning" | "onProgress"> = {},
): Promise<Dataset> {
  return opened(() => placeOf(dataset), options);
}

/** The synthetic dataset of `tensormill demo`. */
export function demoDataset(): Promise<Dataset> {
  return opened(() => ({ name: "demo", origin: { kind: "demo" } }), {});
}

async function opened(place: () => Opened, options: HostOptions): Promise<Dataset> {
  checkOptions(options);
  const dataset = place();
  const [client, info] = await start("info", { dataset }, options);
  client.stop("it is done");
  return new Dataset(dataset, info, options);
}

function placeOf(dataset: string | URL | Blob | Iterable<File>): Opened {
  if (typeof dataset === "string" || dataset instanceof URL) {
    const url = urlOf(dataset);
    const [name, isOnDisk] = [nameOf(url), node && url.protocol === "file:"];
    return {
      name,
      origin: isOnDisk ? { kind: "disk", path: name } : { kind: "url", url: url.href },
    };
  }
  const files = dataset instanceof Blob ? [dataset as Partial<File> & Blob] : [...dataset];
  const paths = files.map((file) =>
    (file.webkitRelativePath || (file.name ?? "dataset")).split("/"),
  );
  const name = paths[0]?.[0];
  if (name === undefined || paths.some(([folder]) => folder !== name)) {
    throw new TensormillError("give one file, or the files of one folder");
  }
  const keys = files.map((file, at) => [paths[at]?.slice(1).join("/") ?? "", file] as const);
  return { name, origin: { kind: "files", files: new Map(keys) } satisfies Origin };
}

export class Dataset {
  readonly frames: number;
  /** Each episode's end, as a number of frames from the dataset's start. */
  readonly episodeEnds: number[];
  readonly fields: Record<string, Field>;
  readonly fps?: number;

  /** @internal */
  constructor(
    private readonly dataset: Opened,
    info: DatasetInfo,
    private readonly options: HostOptions,
  ) {
    [this.frames, this.episodeEnds, this.fps] = [info.frames, [...info.ends], info.fps];
    this.fields = byName(info.fields);
  }

  /** Fits a recipe, unless it is frozen. A file may be TOML or a frozen recipe. */
  async loader(
    recipe: Recipe | FrozenRecipe | Resource,
    options: LoaderOptions = {},
  ): Promise<Loader> {
    checkOptions(options, ["part", "rank", "worldSize"]);
    const { part = "train", rank = 0, worldSize = 1 } = options;
    const share = {
      part,
      rank: wholeNumber("rank", rank),
      worldSize: wholeNumber("worldSize", worldSize),
    };
    const given = recipe instanceof FrozenRecipe ? recipe.toBytes() : recipe;
    const isObject = Object.getPrototypeOf(given) === Object.prototype;
    const file = isObject ? undefined : await located(given as Resource, "the recipe");
    const opening = { dataset: this.dataset, recipe: file ?? toJson(given), share };
    options = { ...this.options, ...options };
    return new Loader(...(await start("lengths", opening, options, file?.url)), options);
  }
}

export class Loader extends Working {
  /** The batches and the samples in an epoch. */
  readonly batches: number;
  readonly samples: number;
  /** The tensors of one sample. */
  readonly fields: Record<string, Field>;

  /** @internal */
  constructor(
    client: Client<Jobs>,
    lengths: ReturnType<Jobs["lengths"]>,
    private readonly options: HostOptions,
  ) {
    super(client);
    [this.batches, this.samples, this.fields] = [
      lengths.batches,
      lengths.samples,
      byName(lengths.fields),
    ];
  }

  /** The batches of an epoch, from one of them on. The next is made while one is in use. */
  async *epoch<Batch = Fields>(epoch: number, firstBatch = 0): AsyncGenerator<Batch, void> {
    wholeNumber("epoch", epoch);
    const ask = (batch: number): Promise<Fields> | undefined => {
      if (batch >= this.batches) return undefined;
      const coming = this.run("batch", { epoch, batch }).then(fromSent);
      // Nobody awaits it if the loop is left early.
      coming.catch(() => {});
      return coming;
    };
    for (let at = wholeNumber("firstBatch", firstBatch), next = ask(at); next;) {
      const batch = await next;
      next = ask(++at);
      yield batch as Batch;
    }
  }

  /** The digest of an epoch, as `tensormill batches` prints it. */
  async digest(epoch = 0): Promise<string> {
    return (await this.run("digest", { epoch: wholeNumber("epoch", epoch) })).digest;
  }

  /** Its recipe with the statistics, plugins and files, for any of Tensormill's hosts. */
  async freeze(): Promise<FrozenRecipe> {
    const { limits, onWarning, onProgress } = this.options;
    return FrozenRecipe.load(await this.run("freeze", {}), { limits, onWarning, onProgress });
  }
}
