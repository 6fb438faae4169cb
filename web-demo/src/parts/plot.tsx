// Lines or bars, drawn by uPlot. No text of a dataset's goes to it: legends are the page's own.

import type { CSSProperties, ComponentChildren, JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";

import { tickLabels } from "../format";
import { colors, dashOf, isDark } from "../theme";
import { useTurn } from "../use-turn";

/** A stretch of the x axis to shade, or without `to` a place on it to mark. */
export interface Mark {
  from: number;
  to?: number;
  class: string;
  label?: string;
}

interface Props {
  label: string;
  x: ArrayLike<number>;
  lines: ArrayLike<number>[];
  /** The x axis. */
  range: [number, number];
  height: number;
  kind?: "lines" | "points" | "bars";
  /** Lines that are not drawn, by their index. */
  hidden?: number[];
  /** The y axis, if it is not to fit the lines. */
  levels?: [number, number];
  /** What lies behind the lines, and fills the axes. */
  children?: ComponentChildren;
  /** The palette's index for the first line. */
  color?: number;
  marks?: Mark[];
  onSeek?: (x: number, y: number) => void;
  /** Without a range, it is to zoom out fully. */
  onZoom?: (range?: [number, number]) => void;
}

const WHOLE_STEPS = Array.from({ length: 12 }, (_, power) =>
  [1, 2, 5].map((it) => it * 10 ** power),
).flat();
const SMALLEST_DRAG_PIXELS = 5;

const widthOf = (labels: string[]): number =>
  14 + 7 * Math.max(0, ...labels.map((it) => it.length));

export function Plot(props: Props): JSX.Element {
  return useTurn() ? <Drawn {...props} /> : <div style={{ height: `${props.height}px` }} />;
}

function Drawn(props: Props): JSX.Element {
  const { x, lines, range, height, kind = "lines", hidden = [], marks = [] } = props;
  const [box, plot, latest] = [useRef<HTMLDivElement>(null), useRef<uPlot>(null), useRef(props)];
  const [area, setArea] = useState<CSSProperties>();
  latest.current = props;

  useLayoutEffect(() => {
    const element = box.current as HTMLDivElement;
    const made = new uPlot(options(latest, element.clientWidth, setArea), [[]], element);
    plot.current = made;
    // uPlot swallows the click that ends a drag.
    made.over.onclick = (event) =>
      latest.current.onSeek?.(made.posToVal(event.offsetX, "x"), made.posToVal(event.offsetY, "y"));
    made.over.ondblclick = () => latest.current.onZoom?.();
    const sizes = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height }));
    sizes.observe(element);
    return () => {
      sizes.disconnect();
      made.destroy();
    };
  }, [lines.length, props.color, kind, height, isDark.value]);

  useLayoutEffect(() => {
    const gaps = (line: ArrayLike<number>, at: number): (number | null)[] =>
      Array.from(line, (value) => (Number.isFinite(value) && !hidden.includes(at) ? value : null));
    plot.current?.setData([Array.from(x), ...lines.map(gaps)]);
  }, [x, lines, String([range, props.levels, hidden]), props.color, kind, height, isDark.value]);

  const percent = (value: number): number => (100 * (value - range[0])) / (range[1] - range[0]);
  return (
    <div
      class="plot"
      ref={box}
      role="img"
      aria-label={props.label}
      style={{ height: `${height}px` }}
    >
      {props.children && (
        <div class="backdrop" style={area}>
          {props.children}
        </div>
      )}
      <div class="marks" style={area}>
        {marks.map(({ from, to = from, label, ...mark }, at) => (
          <span
            key={at}
            class={mark.class}
            style={{ left: `${percent(from)}%`, right: `${100 - percent(to)}%` }}
          >
            {label}
          </span>
        ))}
      </div>
    </div>
  );
}

function options(
  latest: { current: Props },
  width: number,
  setArea: (area: CSSProperties) => void,
): uPlot.Options {
  const { lines, height, kind = "lines", color = 0, levels, onZoom } = latest.current;
  const { series, text, grid } = colors.peek();
  const axis: uPlot.Axis = {
    stroke: text,
    font: "11px system-ui, sans-serif",
    grid: { stroke: grid, width: 1 },
    ticks: { show: false },
    values: (_, ticks, __, ___, step) => tickLabels(ticks, step),
  };
  const line = (_: unknown, at: number): uPlot.Series =>
    kind === "bars"
      ? {
          fill: series(color + at),
          width: 0,
          points: { show: false },
          paths: uPlot.paths.bars?.({ size: [0.9, Infinity] }),
        }
      : {
          stroke: series(color + at),
          width: 1.5,
          dash: dashOf(color + at),
          points: kind === "points" ? { show: true, size: 5, fill: series(color + at) } : {},
        };
  return {
    width,
    height,
    padding: [8, 12, 0, 0],
    legend: { show: false },
    series: [{}, ...lines.map(line)],
    scales: {
      x: { time: false, range: () => latest.current.range },
      y:
        kind === "bars"
          ? { range: (_, __, most) => [0, (most || 1) * 1.15] }
          : levels
            ? { range: () => latest.current.levels ?? levels }
            : {},
    },
    axes: [
      {
        ...axis,
        size: 26,
        space: (_, __, least, most) =>
          Math.max(50, widthOf(tickLabels([least, most], (most - least) / 8 || 1))),
        incrs: kind === "bars" ? undefined : WHOLE_STEPS,
      },
      {
        ...axis,
        size: (_, labels: string[] | null) => Math.max(52, widthOf(labels ?? [])),
        space: 28,
        incrs: kind === "bars" ? WHOLE_STEPS : undefined,
      },
    ],
    cursor: {
      show: onZoom !== undefined,
      y: false,
      points: { show: false },
      drag: { x: true, setScale: false, dist: SMALLEST_DRAG_PIXELS },
      bind: { dblclick: () => null },
    },
    hooks: {
      draw: [
        ({ over: { style } }) =>
          setArea({ left: style.left, top: style.top, width: style.width, height: style.height }),
      ],
      setSelect: [
        (plot) => {
          const { left, width } = plot.select;
          if (width < SMALLEST_DRAG_PIXELS) return;
          plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
          latest.current.onZoom?.([plot.posToVal(left, "x"), plot.posToVal(left + width, "x")]);
        },
      ],
    },
  };
}

export function Key({ at, children }: { at: number; children: ComponentChildren }): JSX.Element {
  return (
    <span class="key">
      <svg viewBox="0 0 18 8" aria-hidden>
        <path
          d="M0 4H18"
          stroke={colors.value.series(at)}
          stroke-dasharray={dashOf(at).join(" ")}
        />
      </svg>
      {children}
    </span>
  );
}
