// Push-T's table, drawn from the state.

import type { JSX } from "preact";
import { useMemo } from "preact/hooks";

import type { Dataset } from "../../dataset";
import { horizon } from "../../recipe";
import { pointsOf, useAhead, usePath } from "./path";

const SIDE = 512;
const AGENT_RADIUS = 15;
const BLOCK = "M-60 0H60V30H15V120H-15V30H-60Z";
const GOAL = [256, 256, Math.PI / 4];

function pose([x = 0, y = 0, angle = 0]: Iterable<number>): string {
  return `translate(${x} ${y}) rotate(${(angle * 180) / Math.PI})`;
}

export function Scene({ dataset }: { dataset: Dataset }): JSX.Element {
  const trail = usePath(dataset, "state", [0, 1]).value;
  const state = useAhead(dataset, "state", 1, 5);
  const chunk = pointsOf(
    useAhead(dataset, "action", horizon.value, 2) ?? new Float64Array(),
    2,
    [0, 1],
  );
  return (
    <section class="card" aria-label="Scene">
      <h2>
        Scene <small>with the next {horizon.value} actions</small>
      </h2>
      <svg
        class="scene"
        viewBox={`0 0 ${SIDE} ${SIDE}`}
        role="img"
        aria-label="The table, from above"
      >
        <path class="goal" d={BLOCK} transform={pose(GOAL)} />
        <polyline class="trail" points={useMemo(() => trail?.join(" "), [trail])} />
        {state?.every(Number.isFinite) && (
          <>
            <path class="block" d={BLOCK} transform={pose(state.subarray(2))} />
            <circle class="agent" cx={state[0]} cy={state[1]} r={AGENT_RADIUS} />
          </>
        )}
        <g class="chunk">
          <polyline points={chunk.join(" ")} />
          {chunk.map(([x, y], step) => (
            <circle key={step} cx={x} cy={y} r={4.5} opacity={1 - (0.7 * step) / chunk.length} />
          ))}
        </g>
      </svg>
    </section>
  );
}
