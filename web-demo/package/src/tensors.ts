// Tensors and texts, on their way to a worker and back.

import { TensormillError } from "./client.js";

const ARRAYS = {
  float32: Float32Array,
  float64: Float64Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  bool: Uint8Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
};

export type DType = keyof typeof ARRAYS;

/** A `bool` is a byte, and a 16-bit float its bits. */
export type Data =
  | Float32Array
  | Float64Array
  | Int8Array
  | Int16Array
  | Int32Array
  | BigInt64Array
  | Uint8Array
  | Uint16Array
  | Uint32Array
  | BigUint64Array;

/** Elements in C order. */
export interface Tensor<Elements extends Data = Data> {
  dtype: DType;
  shape: number[];
  data: Elements;
}

/** Without a shape it is a vector, and without a dtype it has that of its data. */
export interface TensorLike {
  dtype?: DType;
  shape?: number[];
  data: Data;
}

/** Fields by name. A text is one sample's string, or a batch's strings. */
export type Fields = Record<string, Tensor | string | string[]>;
export type FieldsLike = Record<string, TensorLike | Data | string | readonly string[]>;

export interface Sent {
  name: string;
  dtype: DType;
  shape: number[];
  bytes: Uint8Array;
  /** Whether it is rows of UTF-8, filled up with zeros. */
  text: boolean;
}

/** `floats` names the type that a field of floats is rounded or widened to. @internal */
export function toSent(fields: FieldsLike, floats?: (name: string) => string | undefined): Sent[] {
  return Object.entries(fields).map(([name, value]): Sent => {
    if (typeof value === "string") return sentTexts(name, [value], []);
    if (isTexts(value)) return sentTexts(name, value, [value.length]);
    const given = (ArrayBuffer.isView(value) ? { data: value } : value) as TensorLike | undefined;
    let data = given?.data;
    const isOwn = (dtype: DType): boolean =>
      Object.hasOwn(ARRAYS, dtype) && data instanceof ARRAYS[dtype];
    let dtype = given?.dtype ?? (Object.keys(ARRAYS) as DType[]).find(isOwn);
    const shape = given?.shape ?? [data?.length ?? 0];
    if (!data || !dtype || !isOwn(dtype) || !shape.every((it) => Number.isInteger(it) && it >= 0)) {
      throw new TensormillError(
        `field '${name}' must be text, a typed array, or { data, shape } with data of its dtype`,
      );
    }
    const wanted = floats?.(name);
    const isFloat = (it?: string): it is "float32" | "float64" =>
      it === "float32" || it === "float64";
    if (isFloat(dtype) && isFloat(wanted)) {
      [dtype, data] = [
        wanted,
        wanted === "float32"
          ? new Float32Array(data as Float64Array)
          : new Float64Array(data as Float32Array),
      ];
    }
    // A copy, since the job may wait in a queue while its caller fills the array anew.
    const bytes = new Uint8Array(data.buffer, data.byteOffset, data.byteLength).slice();
    return { name, dtype, shape: [...shape], bytes, text: false };
  });
}

function isTexts(value: unknown): value is readonly string[] {
  return Array.isArray(value) && value.every((it) => typeof it === "string");
}

function sentTexts(name: string, texts: readonly string[], leading: number[]): Sent {
  const rows = texts.map((text) => new TextEncoder().encode(text));
  const width = rows.reduce((most, row) => Math.max(most, row.length), 0);
  const bytes = new Uint8Array(rows.length * width);
  rows.forEach((row, at) => bytes.set(row, at * width));
  return { name, dtype: "uint8", shape: [...leading, width], bytes, text: true };
}

/** @internal */
export function fromSent(fields: Sent[]): Fields {
  const value = ({ dtype, shape, bytes, text }: Sent): Fields[string] => {
    if (!text) return { dtype, shape, data: new ARRAYS[dtype](bytes.buffer as ArrayBuffer) };
    const width = shape.at(-1) ?? 0;
    const row = (at: number): string => {
      const padded = bytes.subarray(at * width, (at + 1) * width);
      const own = padded.subarray(0, padded.findLastIndex((byte) => byte !== 0) + 1);
      return new TextDecoder("utf-8", { ignoreBOM: true }).decode(own);
    };
    return shape.length === 1 ? row(0) : Array.from({ length: shape[0] ?? 0 }, (_, at) => row(at));
  };
  return Object.fromEntries(fields.map((field) => [field.name, value(field)]));
}
