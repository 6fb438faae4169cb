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

export function duration(seconds: number): string {
  const [count, unit] =
    seconds < 90
      ? [seconds, "second"]
      : seconds < 5400
        ? [seconds / 60, "minute"]
        : [seconds / 3600, "hour"];
  return counted(Math.max(Number(count.toPrecision(count < 10 ? 1 : 2)), 1), unit);
}

export { printable } from "tensormill/toolkit";

/** To four digits, or to whole numbers where those are more. */
export function rounded(value: number | undefined): string {
  if (value === undefined) return "";
  const size = Math.abs(value);
  if (size < 1e19 && (Number.isInteger(value) || size >= 1000)) return value.toFixed(0);
  return size < 1e-3 || size >= 1e19 ? value.toExponential(2) : value.toPrecision(4);
}

/** An axis's labels, with just the digits that tell them apart. */
export function tickLabels(ticks: number[], step: number): string[] {
  const largest = Math.max(...ticks.map(Math.abs), step);
  const digits = Math.min(Math.floor(Math.log10(largest)) - Math.floor(Math.log10(step)) + 2, 17);
  return ticks.map((tick) => {
    const value = Math.abs(tick) < step / 1000 ? 0 : Number(tick.toPrecision(digits));
    const [plain, scientific] = [String(value), value.toExponential()];
    return plain.length > 7 && scientific.length < plain.length ? scientific : plain;
  });
}

export function typeOf({ dtype, shape }: { dtype: string; shape: (number | string)[] }): string {
  return `${dtype} [${shape.join(", ")}]`;
}
