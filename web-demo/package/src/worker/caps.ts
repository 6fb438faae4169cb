// JavaScript has no limit on what a module allocates, so the module is rewritten to have one.

const [TYPES, TABLES, MEMORIES] = [1, 4, 5];
const FUNCTION_TYPE = 0x60;
/** These start the types of references that are longer than a byte. */
const LONG_TYPES = [0x63, 0x64, 0x40];
const HEADER_BYTES = 8;
const PAGE_BYTES = 65_536;
const MOST_PAGES = 65_536;
const MOST_TABLE_ENTRIES = 100_000;

export interface Capped {
  module: Uint8Array<ArrayBuffer>;
  /** How many of each it defines. */
  memories: number;
  tables: number;
}

/** A core module whose memories cannot grow past `memory` bytes each, nor its tables without end. */
export function capped(module: Uint8Array, memory: number): Capped {
  let at = HEADER_BYTES;
  const number = (): number => {
    for (let value = 0, scale = 1; ; scale *= 128) {
      const byte = module[at++] ?? 0;
      value += (byte % 128) * scale;
      if (byte < 128) return value;
    }
  };
  const plainType = (): number => {
    const type = module[at++];
    if (type === undefined || LONG_TYPES.includes(type))
      throw new Error("it uses typed references");
    return type;
  };
  const limits = (most: number, what: string): number[] => {
    const [flags, least] = [number(), number()];
    if (flags > 1) throw new Error(`it has a shared or 64-bit ${what}`);
    if (least > most) throw new Error(`it starts with a ${what} beyond its limit`);
    return [1, ...encode(least), ...encode(Math.min(flags === 1 ? number() : most, most))];
  };
  const pages = Math.min(Math.floor(memory / PAGE_BYTES), MOST_PAGES);
  const [parts, counts] = [[module.subarray(0, at)], new Map<number, number>()];
  while (at < module.length) {
    const [start, id, size] = [at, number(), number()];
    const [end, count] = [at + size, [TYPES, TABLES, MEMORIES].includes(id) ? number() : 0];
    const body = encode(count);
    for (let item = 0; item < count; item++) {
      if (id === MEMORIES) body.push(...limits(pages, "memory"));
      else if (id === TABLES) body.push(plainType(), ...limits(MOST_TABLE_ENTRIES, "table"));
      // Structs and arrays would lie on JavaScript's own heap.
      else if (module[at++] !== FUNCTION_TYPE) throw new Error("it uses garbage collection");
      else
        for (let lists = 2; lists > 0; lists--)
          for (let left = number(); left > 0; left--) plainType();
    }
    counts.set(id, count);
    const isChanged = id === TABLES || id === MEMORIES;
    parts.push(
      isChanged
        ? Uint8Array.from([id, ...encode(body.length), ...body])
        : module.subarray(start, end),
    );
    at = end;
  }
  const joined = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  parts.reduce((offset, part) => (joined.set(part, offset), offset + part.length), 0);
  return { module: joined, memories: counts.get(MEMORIES) ?? 0, tables: counts.get(TABLES) ?? 0 };
}

/** As LEB128. */
function encode(value: number): number[] {
  return value < 128 ? [value] : [(value % 128) + 128, ...encode(Math.floor(value / 128))];
}
