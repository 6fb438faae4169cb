// Measured points, and the estimate with its band. Both axes are logarithmic where they can be.

import type { JSX } from "preact";

import type { Estimate } from "../../worker/protocol";

const [WIDTH, HEIGHT] = [860, 480];
const [LEFT, RIGHT, TOP, BOTTOM] = [64, WIDTH - 24, 12, HEIGHT - 42];

export interface Curve {
  axis: string;
  x: number[];
  estimates: Estimate[];
  measured: [x: number, latency: number][];
}

interface Scale {
  at: (value: number) => number;
  ticks: number[];
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

function scale(values: number[], from: number, to: number): Scale {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const map = least > 0 ? Math.log10 : (value: number): number => value;
  const span = map(most) - map(least) || 1;
  const decades = Array.from(
    { length: least > 0 ? Math.ceil(span) + 2 : 0 },
    (_, at) => 10 ** (Math.floor(map(least)) + at),
  );
  const round = decades.flatMap((decade) =>
    span > 4 ? [decade] : [decade, 2 * decade, 5 * decade],
  );
  const ticks = round.filter((tick) => tick >= least && tick <= most);
  return {
    at: (value) => from + ((to - from) * (map(value) - map(least))) / span,
    ticks: ticks.length > 1 ? ticks : [least, (least + most) / 2, most],
  };
}

export function Chart({ axis, x, estimates, measured }: Curve): JSX.Element {
  const across = scale(x, LEFT, RIGHT);
  const ends = estimates.flatMap(({ lowUs, latencyUs, highUs }) => [lowUs || latencyUs, highUs]);
  const up = scale([...ends, ...measured.map(([, latency]) => latency)], BOTTOM, TOP);
  const line = (of: (estimate: Estimate) => number): string[] =>
    estimates.map(
      (estimate, at) => `${across.at(x[at] ?? 0)},${Math.min(up.at(of(estimate)), BOTTOM)}`,
    );
  const band = [...line((it) => it.highUs), ...line((it) => it.lowUs).reverse()];
  return (
    <svg
      class="latency"
      viewBox={`0 0 ${WIDTH} ${HEIGHT}`}
      role="img"
      aria-label={`Latency over ${axis}`}
    >
      {across.ticks.map((tick) => (
        <g key={tick} transform={`translate(${across.at(tick)})`}>
          <line y1={TOP} y2={BOTTOM} />
          <text y={BOTTOM + 16} text-anchor="middle">
            {compact.format(tick)}
          </text>
        </g>
      ))}
      {up.ticks.map((tick) => (
        <g key={tick} transform={`translate(0 ${up.at(tick)})`}>
          <line x1={LEFT} x2={RIGHT} />
          <text x={LEFT - 8} y={4} text-anchor="end">
            {compact.format(tick)}
          </text>
        </g>
      ))}
      <text x={(LEFT + RIGHT) / 2} y={HEIGHT - 4} text-anchor="middle">
        {axis}
      </text>
      <text y={(TOP + BOTTOM) / 2}>µs</text>
      <polygon points={band.join(" ")} />
      <polyline points={line((it) => it.latencyUs).join(" ")} />
      {measured.map(([value, latency]) => (
        <circle key={value} cx={across.at(value)} cy={up.at(latency)} r={3}>
          <title>{`${axis} = ${value}: ${latency} µs`}</title>
        </circle>
      ))}
    </svg>
  );
}
