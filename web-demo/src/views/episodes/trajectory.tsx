// One channel against another.

import type { JSX } from "preact";
import { useMemo } from "preact/hooks";

import type { Dataset } from "../../dataset";
import { cells, channelNames, plottable } from "../../fields";
import { rounded } from "../../format";
import { Choice } from "../../parts/controls";
import { Failure } from "../../parts/status";
import { keep } from "../../state";
import type { Field } from "../../worker/protocol";
import { type Point, useAhead, usePath } from "./path";

const MOST_CHANNELS = 64;
const [WIDTH, HEIGHT, MARGIN] = [560, 240, 14];

const chosen = keep("path", "");
const [across, up] = [keep("x", 0), keep("y", 1)];

export function Trajectory({ dataset }: { dataset: Dataset }): JSX.Element | null {
  const fields = plottable(dataset.info).filter((field) => cells(field) > 1);
  const field = fields.find((field) => field.name === chosen.value) ?? fields[0];
  if (!field) return null;
  const names = channelNames(dataset.info, field, MOST_CHANNELS);
  const options = names.map((name, at): [string, string] => [String(at), name]);
  const channels: Point = [
    across.value < names.length ? across.value : 0,
    up.value < names.length ? up.value : 1,
  ];
  return (
    <section class="card trajectory" aria-label="Trajectory">
      <div class="stack">
        <h2>Trajectory</h2>
        <Choice
          label="Field"
          value={field.name}
          options={fields.map((it) => it.name)}
          onChange={(it) => (chosen.value = it)}
        />
        <Choice
          label="Across"
          value={String(channels[0])}
          options={options}
          onChange={(it) => (across.value = Number(it))}
        />
        <Choice
          label="Up"
          value={String(channels[1])}
          options={options}
          onChange={(it) => (up.value = Number(it))}
        />
      </div>
      <Path dataset={dataset} field={field} channels={channels} />
    </section>
  );
}

function Path({
  dataset,
  field,
  channels,
}: {
  dataset: Dataset;
  field: Field;
  channels: Point;
}): JSX.Element {
  const { value: path, error } = usePath(dataset, field.name, channels);
  const now = useAhead(dataset, field.name, 1, Math.max(...channels) + 1);
  const { place, points, bounds } = useMemo(() => fitted(path ?? []), [path]);
  if (error !== undefined) return <Failure message={error} />;
  const [x, y] = place([now?.[channels[0]] ?? NaN, now?.[channels[1]] ?? NaN]);
  return (
    <figure>
      <svg
        viewBox={`0 0 ${WIDTH} ${HEIGHT}`}
        role="img"
        aria-label={`Two channels of ${field.name}`}
      >
        <polyline points={points} />
        {Number.isFinite(x + y) && <circle cx={x} cy={y} r={5} />}
      </svg>
      <figcaption>{points && `Across ${bounds[0]} · up ${bounds[1]}`}</figcaption>
    </figure>
  );
}

/** Each axis gets its own scale, since the two channels may have different units. */
function fitted(path: Point[]): {
  place: (point: Point) => Point;
  points: string;
  bounds: string[];
} {
  const ranges = ([0, 1] as const).map((axis): Point => {
    const values = path.map((point) => point[axis]);
    return [Math.min(...values), Math.max(...values)];
  });
  const along = (value: number, [least, most]: Point, size: number): number =>
    MARGIN + (size - 2 * MARGIN) * (most > least ? (value - least) / (most - least) : 0.5);
  const [xs, ys] = ranges as [Point, Point];
  const place = ([x, y]: Point): Point => [along(x, xs, WIDTH), HEIGHT - along(y, ys, HEIGHT)];
  return {
    place,
    points: path.map(place).join(" "),
    bounds: ranges.map((it) => it.map(rounded).join(" to ")),
  };
}
