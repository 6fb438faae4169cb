// Nodes at their places, coloured by a value, with a step's subgraph over them.

import type { JSX } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";

import { rounded } from "../../format";
import { colors } from "../../theme";
import type { Channel, GraphInfo, GraphStep } from "../../worker/protocol";

const [WIDTH, HEIGHT, MARGIN] = [1400, 1100, 40];
/** More of the whole graph's edges would only make a grey sheet. */
const MOST_EDGES = 5000;
const SHADES = 32;

const UNITS: Record<string, string> = {
  none: "in its stored units",
  "mean-std": "in standard deviations from its mean",
  "min-max": "from -1 at its least to 1 at its most",
  quantile: "from -1 at its q01 to 1 at its q99",
  quantile10: "from -1 at its q10 to 1 at its q90",
};

type Point = [x: number, y: number];

interface Props {
  graph: GraphInfo;
  places: Float64Array;
  channel?: Channel;
  values?: Float64Array;
  step?: GraphStep;
}

/** From dark blue to yellow, growing lighter all the way. */
const shade = (level: number): string => `oklch(${0.38 + 0.52 * level} 0.14 ${285 - 185 * level})`;

function bounds(values: Iterable<number>): [number, number] {
  let [least, most] = [Infinity, -Infinity];
  for (const value of values) {
    if (Number.isFinite(value)) [least, most] = [Math.min(least, value), Math.max(most, value)];
  }
  return [least, most];
}

/** Both axes get one scale, and y points up. */
function fitted(places: Float64Array): Point[] {
  const [xs, ys] = [0, 1].map((axis) => places.filter((_, at) => at % 2 === axis)) as [
    Float64Array,
    Float64Array,
  ];
  const [[left, right], [bottom, top]] = [bounds(xs), bounds(ys)];
  const scale = Math.min(
    (WIDTH - 2 * MARGIN) / (right - left || 1),
    (HEIGHT - 2 * MARGIN) / (top - bottom || 1),
  );
  return Array.from(xs, (x, at) => [
    WIDTH / 2 + (x - (left + right) / 2) * scale,
    HEIGHT / 2 - ((ys[at] ?? 0) - (bottom + top) / 2) * scale,
  ]);
}

function lines(points: (Point | undefined)[], ends: Float64Array): Path2D {
  const [path, half] = [new Path2D(), ends.length / 2];
  ends.subarray(0, half).forEach((source, at) => {
    const [from, to] = [points[source], points[ends[half + at] ?? 0]];
    if (from && to) path.moveTo(...from);
    if (from && to) path.lineTo(...to);
  });
  return path;
}

function addCircle(path: Path2D | undefined, [x, y]: Point, radius: number): void {
  path?.moveTo(x + radius, y);
  path?.arc(x, y, radius, 0, 2 * Math.PI);
}

export function NodeMap({ graph, places, channel, values, step }: Props): JSX.Element {
  const canvas = useRef<HTMLCanvasElement>(null);
  const points = useMemo(() => fitted(places), [places]);
  const [least, most] = useMemo(() => bounds(values ?? []), [values]);
  const [pointed, point] = useState<number>();
  const { text, grid, series } = colors.value;

  useLayoutEffect(() => {
    const pen = canvas.current?.getContext("2d");
    if (!pen) return;
    const radius = Math.min(Math.max(330 / Math.sqrt(points.length), 1.5), 18);
    const stroke = (path: Path2D, color: string, width: number): void => {
      [pen.strokeStyle, pen.lineWidth] = [color, width];
      pen.stroke(path);
    };
    const drawn = Array.from(step?.nodes ?? [], (node) => points[node]);
    pen.clearRect(0, 0, WIDTH, HEIGHT);
    if (graph.edges.length <= 2 * MOST_EDGES) stroke(lines(points, graph.edges), grid, 2);

    const paths = Array.from({ length: SHADES + 1 }, () => new Path2D());
    points.forEach((place, node) => {
      const level = ((values?.[node] ?? NaN) - least) / (most - least || 1);
      addCircle(
        paths[Number.isFinite(level) ? Math.round(level * (SHADES - 1)) : SHADES],
        place,
        radius,
      );
    });
    if (step) stroke(lines(drawn, step.edges), series(1), Math.min(radius / 2, 3));
    paths.forEach((path, at) => {
      pen.fillStyle = at < SHADES ? shade(at / (SHADES - 1)) : text;
      pen.fill(path);
    });
    const rings = new Path2D();
    drawn.forEach((place) => place && addCircle(rings, place, radius + 3));
    stroke(rings, series(1), Math.max(radius / 5, 2));
  }, [points, values, step, text]);

  const pointAt = (event: MouseEvent): void => {
    const scale = WIDTH / (canvas.current?.clientWidth ?? WIDTH);
    const distances = points.map(([x, y]) =>
      Math.hypot(x - event.offsetX * scale, y - event.offsetY * scale),
    );
    const [nearest] = bounds(distances);
    point(nearest < MARGIN ? distances.indexOf(nearest) : undefined);
  };
  const stops = [0, 0.25, 0.5, 0.75, 1].map(shade).join(", ");
  return (
    <>
      <canvas
        class="map"
        ref={canvas}
        role="img"
        aria-label="Nodes by their value"
        width={WIDTH}
        height={HEIGHT}
        onMouseMove={pointAt}
        onMouseLeave={() => point(undefined)}
      />
      <div class="row">
        {least <= most && (
          <span class="scale" aria-label="Range of values">
            {rounded(least)} <i style={{ background: `linear-gradient(to right, ${stops})` }} />{" "}
            {rounded(most)}
          </span>
        )}
        {channel && (
          <span class="muted" aria-label="Units">
            <code>{channel.name}</code> {UNITS[channel.normalize]}
          </span>
        )}
        {values?.some((value) => !Number.isFinite(value)) && (
          <span class="scale">
            <i class="gap" style={{ background: text }} /> NaN or a gap
          </span>
        )}
        {pointed !== undefined && (
          <span>
            node {pointed}: <b>{rounded(values?.[pointed])}</b>
          </span>
        )}
      </div>
    </>
  );
}
