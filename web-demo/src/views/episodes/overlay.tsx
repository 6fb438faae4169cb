// One channel of all episodes in use, with the shown episode over them.

import type { JSX } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";

import type { Dataset } from "../../dataset";
import { counted } from "../../format";
import { Plot } from "../../parts/plot";
import { Failure } from "../../parts/status";
import { isDark } from "../../theme";
import { useJob } from "../../use-job";
import type { Overlay as Drawing } from "../../worker/protocol";

const POINTS = 1440;
/** A click takes the nearest episode within this many pixels. */
const REACH = 10;
/** An episode that goes its own way must show, however many go together. */
const FAINTEST = 0.5;

interface Props {
  dataset: Dataset;
  field: string;
  cell: number;
}

export function Overlay({ dataset, field, cell }: Props): JSX.Element {
  const [{ cleaning, info }, { start, episode }] = [dataset, dataset.place.value];
  const {
    value: drawing,
    error,
    isPending,
    retry,
  } = useJob(
    (abort) => {
      const episodes = [...info.ends.keys()].filter((episode) => cleaning.marks.value[episode]);
      const kept = episodes.map((it) => [it, info.ends[it - 1] ?? 0, ...cleaning.boundsOf(it)]);
      return dataset.computer.run("overlay", { field, cell, kept }, abort);
    },
    [field, cell, cleaning.edits.value],
  );
  const [from, to] = cleaning.boundsOf(episode);
  const span = {
    field,
    start: start + from,
    stop: start + to,
    skip: cell,
    columns: 1,
    points: POINTS,
  };
  const own = useJob((abort) => dataset.reader.run("curves", span, abort), span).value;
  const lines = useMemo(() => own?.columns ?? [[]], [own]);
  const x = useMemo(() => own?.frames.map((frame) => frame + from) ?? [], [own]);
  const pick = (frame: number, value: number): void => {
    const episode = drawing && nearest(drawing, frame, value);
    if (episode !== undefined) dataset.show(episode, Math.max(Math.round(frame), 0));
  };
  return (
    <figure aria-busy={isPending} data-stale={isPending}>
      <Failure message={error} retry={retry} />
      {drawing && (
        <Plot
          label={`${field} in all episodes`}
          x={x}
          lines={lines}
          range={[0, drawing.last]}
          levels={drawing.range}
          height={270}
          color={cell}
          onSeek={pick}
        >
          <Lines drawing={drawing} />
        </Plot>
      )}
      <figcaption>
        {counted(cleaning.episodes.value, "episode")}, as trimmed, with this one in colour. Click
        one to show it.
      </figcaption>
    </figure>
  );
}

function nearest(drawing: Drawing, frame: number, value: number): number | undefined {
  const {
    width,
    height,
    last,
    range: [bottom, top],
    episodes,
  } = drawing;
  const [x, y] = [(frame / last) * (width - 1), ((top - value) / (top - bottom)) * (height - 1)];
  let [best, least] = [undefined as number | undefined, REACH];
  episodes.forEach((episode, at) => {
    const distance = episode < 0 ? REACH : Math.hypot((at % width) - x, Math.floor(at / width) - y);
    if (distance < least) [best, least] = [episode, distance];
  });
  return best;
}

function Lines({ drawing }: { drawing: Drawing }): JSX.Element {
  const [canvas, { width, height, counts }] = [useRef<HTMLCanvasElement>(null), drawing];
  useLayoutEffect(() => {
    const image = new ImageData(width, height);
    const most = Math.log(counts.reduce((most, count) => Math.max(most, count), 2));
    image.data.fill(isDark.value ? 150 : 130);
    counts.forEach((count, at) => {
      image.data[4 * at + 3] =
        count && 255 * (FAINTEST + ((1 - FAINTEST) * Math.log(count)) / most);
    });
    canvas.current?.getContext("2d")?.putImageData(image, 0, 0);
  }, [drawing, isDark.value]);
  return <canvas ref={canvas} width={width} height={height} />;
}
