// A line through a table: one axis varies, and the others are held.

import type { Table } from "../../worker/protocol";

const CURVE_POINTS = 240;
/** How far the curve goes on beyond the table, as factors. */
const [BELOW, ABOVE] = [2, 8];

export function rowsOf({
  axes,
  points,
  latenciesUs,
}: Table): { point: number[]; latency: number }[] {
  return Array.from(latenciesUs, (latency, row) => ({
    point: [...points.subarray(row * axes.length, (row + 1) * axes.length)],
    latency,
  }));
}

export function valuesOf({ axes, points }: Table, axis: number): number[] {
  return [...new Set(points.filter((_, at) => at % axes.length === axis))].sort((a, b) => a - b);
}

/** The same for all points that differ only on `axis`. */
export const lineOf = (point: number[], axis: number): string => String(point.with(axis, 0));

/** A point on one of the lines along `axis` that have the most rows. */
export function fullestLine(table: Table, axis: number): number[] {
  const lines = [...Map.groupBy(rowsOf(table), ({ point }) => lineOf(point, axis)).values()];
  const most = lines.reduce((most, rows) => Math.max(most, rows.length), 0);
  const fullest = lines.filter((rows) => rows.length === most);
  return fullest[Math.floor(fullest.length / 2)]?.[0]?.point ?? [];
}

/** Where to draw a curve through values that rise. They are among them, and sizes stay whole. */
export function curveOver(all: number[], measured: number[]): number[] {
  const [least = 1, most = 1] = [all[0], all.at(-1)];
  const spread = Array.from({ length: CURVE_POINTS }, (_, at) => {
    const share = at / (CURVE_POINTS - 1);
    return least > 0
      ? (least / BELOW) * ((most * ABOVE * BELOW) / least) ** share
      : least + (most - least || 1) * 2 * share;
  });
  const values = all.every(Number.isInteger) ? spread.map(Math.ceil) : spread;
  return [...new Set([...values, ...measured])].sort((a, b) => a - b);
}
