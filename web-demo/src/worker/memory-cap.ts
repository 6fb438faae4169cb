// A browser lets each memory grow to 4 GiB, and kills the whole tab if that is too much.

const MEMORY_SECTION = 5;
const HEADER_BYTES = 8;
/** 1 GiB. */
const MOST_PAGES = 1 << 14;

/** A core module whose memories cannot grow past `MOST_PAGES` together. */
export function capMemories(module: Uint8Array): Uint8Array<ArrayBuffer> {
  let at = HEADER_BYTES;
  const number = (): number => {
    for (let value = 0, scale = 1; ; scale *= 128) {
      const byte = module[at++] ?? 0;
      value += (byte % 128) * scale;
      if (byte < 128) return value;
    }
  };
  while (at < module.length) {
    const [start, id, size] = [at, number(), number()];
    const end = at + size;
    if (id === MEMORY_SECTION) {
      const count = number();
      const body = encode(count);
      for (let memory = 0; memory < count; memory++) {
        const [flags, least] = [number(), number()];
        const most = Math.min(flags === 1 ? number() : Infinity, Math.floor(MOST_PAGES / count));
        if (flags > 1) throw new Error("it has a shared or 64-bit memory");
        if (least > most) throw new Error("it starts with more than 1 GiB of memory");
        body.push(1, ...encode(least), ...encode(most));
      }
      const section = [MEMORY_SECTION, ...encode(body.length), ...body];
      const capped = new Uint8Array(start + section.length + module.length - end);
      capped.set(module.subarray(0, start));
      capped.set(section, start);
      capped.set(module.subarray(end), start + section.length);
      return capped;
    }
    at = end;
  }
  return module.slice();
}

/** As LEB128. */
function encode(value: number): number[] {
  return value < 128 ? [value] : [(value % 128) + 128, ...encode(Math.floor(value / 128))];
}
