// Numbers and shapes, for reading.

const grouping = new Intl.NumberFormat("en");

export function grouped(count: number): string {
  return grouping.format(count);
}

export function counted(count: number, one: string, many = `${one}s`): string {
  return `${grouped(count)} ${count === 1 ? one : many}`;
}

export function bytes(count: number): string {
  const power = Math.min(Math.floor(Math.log10(Math.max(count, 1)) / 3), 4);
  return `${Number((count / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** To four digits, but a whole number in full. */
export function rounded(value: number | undefined): string {
  if (value === undefined) return "";
  const size = Math.abs(value);
  if (size < 1e7 && (Number.isInteger(value) || size >= 1000)) return value.toFixed(0);
  return size < 1e-3 || size >= 1e7 ? value.toExponential(2) : value.toPrecision(4);
}

export function typeOf({ dtype, shape }: { dtype: string; shape: (number | string)[] }): string {
  return `${dtype} [${shape.join(", ")}]`;
}
