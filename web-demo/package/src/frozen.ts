// Frozen recipes.

import type { Client } from "./client.js";
import type { Jobs, Schema } from "./protocol.js";
import {
  type HostOptions,
  type Resource,
  Working,
  checkOptions,
  located,
  start,
} from "./resources.js";
import { type DType, type Fields, type FieldsLike, fromSent, toSent } from "./tensors.js";

/** One sample's type and shape. */
export interface Field {
  dtype: DType;
  shape: number[];
}

/** @internal */
export function byName(fields: Schema[]): Record<string, Field> {
  const entry = ({ name, dtype, shape, steps }: Schema): [string, Field] => [
    name,
    { dtype: dtype as DType, shape: steps === undefined ? shape : [steps, ...shape] },
  ];
  return Object.fromEntries(fields.map(entry));
}

export interface FrozenOptions extends HostOptions {
  /** Of a mixture, the source to normalize for. */
  source?: string;
}

/** A recipe with its fitted statistics and its plugins. It needs no dataset. */
export class FrozenRecipe extends Working {
  /** The fields as they are stored, and as the model gets them. */
  readonly inputs: Record<string, Field>;
  readonly outputs: Record<string, Field>;
  /** The names of the sources, if this is a whole mixture. */
  readonly sources: string[];

  private constructor(
    client: Client<Jobs>,
    { inputs, outputs, sources }: ReturnType<Jobs["outline"]>,
    private readonly bytes: Uint8Array,
  ) {
    super(client);
    [this.inputs, this.outputs, this.sources] = [byName(inputs), byName(outputs), sources];
  }

  static async load(file: Resource, options: FrozenOptions = {}): Promise<FrozenRecipe> {
    checkOptions(options, ["source"]);
    const frozen = { ...(await located(file, "the frozen recipe")), source: options.source };
    return new FrozenRecipe(...(await start("outline", { frozen }, options)), frozen.bytes);
  }

  /** Takes any of the raw fields, of one sample or a batch, to what training fed the model. */
  async normalize<Result = Fields>(fields: FieldsLike): Promise<Result> {
    const sent = toSent(fields, (name) => this.inputs[name]?.dtype);
    return fromSent(await this.run("normalize", { fields: sent })) as Result;
  }

  /** Takes a model's fields back. `raw` is the observation, whose state undoes relative actions. */
  async denormalize<Result = Fields>(fields: FieldsLike, raw: FieldsLike = {}): Promise<Result> {
    const job = {
      fields: toSent(fields, (name) => this.outputs[name]?.dtype),
      raw: toSent(raw, (name) => this.inputs[name]?.dtype),
    };
    return fromSent(await this.run("denormalize", job)) as Result;
  }

  /** The bytes of its file. */
  toBytes(): Uint8Array {
    return this.bytes.slice();
  }
}
