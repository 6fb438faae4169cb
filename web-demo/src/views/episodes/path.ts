// Two of a field's channels as a path through the plane.

import type { Dataset } from "../../dataset";
import { type JobState, useJob } from "../../use-job";

export type Point = [number, number];

const MOST_POINTS = 3000;

export function pointsOf(rows: Float64Array, columns: number, [x, y]: Point): Point[] {
  const point = (_: unknown, row: number): Point => [
    rows[row * columns + x] ?? NaN,
    rows[row * columns + y] ?? NaN,
  ];
  return Array.from({ length: rows.length / columns }, point).filter((it) =>
    it.every(Number.isFinite),
  );
}

/** The whole episode's path, thinned out if it is long. */
export function usePath(dataset: Dataset, field: string, channels: Point): JobState<Point[]> {
  const { start, length } = dataset.place.value;
  const [stride, columns] = [Math.ceil(length / MOST_POINTS), Math.max(...channels) + 1];
  const span = { field, start, stop: start + length, stride, columns };
  return useJob(
    async (abort) => pointsOf(await dataset.reader.run("rows", span, abort), columns, channels),
    [span, channels],
  );
}

/** A field's first cells, from the cursor on. */
export function useAhead(
  dataset: Dataset,
  field: string,
  frames: number,
  columns: number,
): Float64Array | undefined {
  const [{ start, length }, frame] = [dataset.place.value, dataset.frame.value];
  const span = {
    field,
    start: start + frame,
    stop: start + Math.min(frame + frames, length),
    columns,
  };
  return useJob((abort) => dataset.reader.run("rows", span, abort), span).value;
}
