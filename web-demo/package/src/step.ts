// One transform on a program's own tensors.

import type { Client } from "./client.js";
import type { Jobs } from "./protocol.js";
import {
  type HostOptions,
  type Resource,
  Working,
  checkOptions,
  nameOf,
  start,
  toJson,
  urlOf,
  wholeNumber,
} from "./resources.js";
import { type Fields, type FieldsLike, fromSent, toSent } from "./tensors.js";

export interface StepOptions extends HostOptions {
  /** The fields whose second axis is time, with the anchor first. */
  timed?: string[];
  /** The fields that are padded on their second axis, each beside an int64 `NAME_lengths`. */
  ragged?: string[];
}

/** A plugin or a built-in that runs on any batch, with no dataset. */
export class Step extends Working {
  private constructor(
    client: Client<Jobs>,
    private readonly options: StepOptions,
  ) {
    super(client);
  }

  /** `plugin` is a built-in's name, or a plugin's file. */
  static async load(
    plugin: Resource,
    config: object = {},
    options: StepOptions = {},
  ): Promise<Step> {
    checkOptions(options, ["timed", "ragged"]);
    const isName = typeof plugin === "string" && !/[./]/.test(plugin);
    const isPlace = typeof plugin === "string" || plugin instanceof URL;
    const use = isName ? plugin : isPlace ? nameOf(urlOf(plugin)) : "plugin";
    const plugins = isName ? options.plugins : { [use]: plugin };
    const [client] = await start(
      "ready",
      { step: toJson({ use, config }) },
      { ...options, plugins },
    );
    return new Step(client, options);
  }

  /** Each field has the samples on its first axis. A random step needs a seed. */
  forward<Result = Fields>(batch: FieldsLike, seed?: number): Promise<Result> {
    return this.apply(batch, false, seed) as Promise<Result>;
  }

  /** Undoes `forward`. */
  inverse<Result = Fields>(batch: FieldsLike): Promise<Result> {
    return this.apply(batch, true) as Promise<Result>;
  }

  private async apply(batch: FieldsLike, isInverse: boolean, seed?: number): Promise<Fields> {
    const fields = toSent(batch);
    const [timed, ragged] = [this.options.timed, this.options.ragged].map((names = []) =>
      names.filter((name) => !isInverse || name in batch),
    );
    const texts = fields.filter((field) => field.text).map((field) => field.name);
    const kinds = JSON.stringify({ timed, ragged, texts });
    const key = seed === undefined ? undefined : BigInt(wholeNumber("seed", seed));
    return fromSent(await this.run("apply", { fields, kinds, isInverse, seed: key }));
  }
}
