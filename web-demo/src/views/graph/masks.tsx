// Which of a step's inputs are hidden: for each mask a row for every day, and a column for every node.

import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

import { colors } from "../../theme";
import type { GraphStep } from "../../worker/protocol";

/** More columns would be narrower than a pixel. */
const MOST_NODES = 512;

export function Masks({ step }: { step: GraphStep }): JSX.Element {
  const nodes = step.nodes.length;
  return (
    <section class="card" aria-label="Masks">
      <h2>
        Masks
        <small>days down, and {nodes > MOST_NODES && `the first ${MOST_NODES}`} nodes across</small>
      </h2>
      {step.masks.map(([name, values]) => (
        <div key={name} role="group" aria-label={name}>
          <h3>
            {name}{" "}
            <small>
              {((100 * values.reduce((sum, it) => sum + it, 0)) / values.length).toFixed(1)}% hidden
            </small>
          </h3>
          <Cells name={name} values={values} nodes={nodes} />
        </div>
      ))}
    </section>
  );
}

function Cells({
  name,
  values,
  nodes,
}: {
  name: string;
  values: Float64Array;
  nodes: number;
}): JSX.Element {
  const [canvas, color] = [useRef<HTMLCanvasElement>(null), colors.value.series(1)];
  useLayoutEffect(() => {
    const pen = canvas.current?.getContext("2d");
    if (!pen) return;
    pen.reset();
    pen.fillStyle = color;
    values.forEach(
      (isHidden, at) => isHidden && pen.fillRect(at % nodes, Math.floor(at / nodes), 1, 1),
    );
  }, [values, color]);
  return (
    <canvas
      class="picture mask"
      ref={canvas}
      role="img"
      aria-label={`Mask of ${name}`}
      width={Math.min(nodes, MOST_NODES)}
      height={values.length / nodes}
    />
  );
}
