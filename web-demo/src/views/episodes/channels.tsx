// A field's channels over time.

import { useSignal } from "@preact/signals";
import type { JSX } from "preact";
import { useMemo } from "preact/hooks";

import type { Dataset } from "../../dataset";
import { cells, channelNames } from "../../fields";
import { rounded, typeOf } from "../../format";
import { Choice, Tick } from "../../parts/controls";
import { Key, Plot } from "../../parts/plot";
import { Failure } from "../../parts/status";
import { keep, singleOut, singledOut, zoom } from "../../state";
import { useJob } from "../../use-job";
import type { Field } from "../../worker/protocol";
import { Overlay } from "./overlay";

const MOST_CHANNELS = 32;
/** For all of a plot's lines together. Drawing more would hold up the page. */
const MOST_POINTS = 8000;
const MOST_CHOICES = 1024;
const FEWEST_FRAMES = 4;

/** Whether the channel that is singled out is shown for all episodes. */
const overlays = keep("overlay", 0);

function visible(dataset: Dataset): [number, number] {
  const { episode, length } = dataset.place.value;
  const [of, first = NaN, last = NaN] = zoom.value.split(":").map(Number);
  const fits =
    of === episode &&
    [first, last].every(Number.isInteger) &&
    first >= 0 &&
    first < last &&
    last < length;
  return fits ? [first, last] : [0, length - 1];
}

function zoomTo(dataset: Dataset, range?: [number, number]): void {
  const { episode, length } = dataset.place.value;
  const width = range ? Math.max(Math.round(range[1] - range[0]), FEWEST_FRAMES) : length;
  const first = Math.max(Math.min(Math.round(range?.[0] ?? 0), length - 1 - width), 0);
  zoom.value = width < length - 1 ? `${episode}:${first}:${first + width}` : "";
}

export function Zoom({ dataset }: { dataset: Dataset }): JSX.Element {
  const [first, last] = visible(dataset);
  const isWhole = last - first === dataset.place.value.length - 1;
  const scale = (factor: number): void => {
    const [frame, half] = [dataset.frame.peek(), ((last - first) * factor) / 2];
    zoomTo(dataset, [frame - half, frame + half]);
  };
  return (
    <div
      class="row"
      role="group"
      aria-label="Zoom"
      title="Or drag across a plot. A double click shows all"
    >
      <button disabled={last - first <= FEWEST_FRAMES} onClick={() => scale(0.5)}>
        Zoom in
      </button>
      <button disabled={isWhole} onClick={() => scale(2)}>
        Zoom out
      </button>
    </div>
  );
}

export function Channels({ dataset, field }: { dataset: Dataset; field: Field }): JSX.Element {
  const hidden = useSignal<number[]>([]);
  const all = useMemo(() => channelNames(dataset.info, field, MOST_CHOICES), [field]);
  const wanted = singledOut(field.name);
  const single = wanted !== undefined && wanted < all.length ? wanted : undefined;
  const skip = single ?? 0;
  const names = all.slice(skip, skip + (single === undefined ? MOST_CHANNELS : 1));
  const isOverlaid = single !== undefined && overlays.value > 0;
  const [{ episode, start, length }, frame, [first, last]] = [
    dataset.place.value,
    dataset.frame.value,
    visible(dataset),
  ];
  const span = (from: number, to: number) =>
    ({
      field: field.name,
      start: start + from,
      stop: start + to + 1,
      skip,
      columns: names.length,
    }) as const;
  const points = Math.min(Math.floor(MOST_POINTS / names.length), 2000);

  const curves = useJob(
    async (abort) => ({
      first,
      last,
      skip,
      ...(await dataset.reader.run("curves", { ...span(first, last), points }, abort)),
    }),
    span(first, last),
  );
  const atCursor = useJob(
    (abort) => dataset.reader.run("rows", span(frame, frame), abort),
    span(frame, frame),
  );
  const drawn = curves.value;
  const x = useMemo(() => drawn?.frames.map((frame) => frame + drawn.first) ?? [], [drawn]);
  const toggle = (at: number): void => {
    hidden.value = hidden.value.includes(at)
      ? hidden.value.filter((it) => it !== at)
      : [...hidden.value, at];
  };

  const [keptFrom, keptTo] = dataset.cleaning.boundsOf(episode);
  const cuts = [
    { from: 0, to: keptFrom },
    { from: keptTo - 1, to: length - 1 },
  ].flatMap((cut) => (cut.to > cut.from ? [{ ...cut, class: "cut", label: "cut" }] : []));
  const overlay = (isOn: boolean): void => {
    overlays.value = Number(isOn);
    singleOut(field.name, skip);
  };

  return (
    <section class="card" aria-label={field.name} aria-busy={curves.isPending}>
      <h2>
        {field.name} <code>{typeOf(field)}</code>
        {single === undefined && names.length < cells(field) && (
          <small>the first {names.length} channels</small>
        )}
        <span class="row options">
          {all.length > 1 && (
            <Choice
              label="Channel"
              value={String(single ?? "")}
              options={[
                ["", "all"],
                ...all.map((name, at): [string, string] => [String(at), name]),
              ]}
              onChange={(at) => singleOut(field.name, at === "" ? undefined : Number(at))}
            />
          )}
          <Tick label="All episodes" isOn={isOverlaid} onChange={overlay} />
        </span>
      </h2>
      <Failure message={curves.error} />
      {!drawn && curves.isPending && <p class="placeholder">Reading…</p>}
      {isOverlaid && <Overlay dataset={dataset} field={field.name} cell={skip} />}
      {drawn && (
        <Plot
          label={`${field.name} over frames ${drawn.first} to ${drawn.last}`}
          x={x}
          lines={drawn.columns}
          range={[drawn.first, Math.max(drawn.last, drawn.first + 1)]}
          height={190}
          color={drawn.skip}
          hidden={single === undefined ? hidden.value : []}
          marks={[...cuts, { from: frame, class: "cursor" }]}
          onSeek={(to) => dataset.seek(to)}
          onZoom={(range) => zoomTo(dataset, range)}
        />
      )}
      <div class="legend">
        {names.map((name, at) => (
          <button
            key={name}
            disabled={single !== undefined}
            aria-pressed={single !== undefined || !hidden.value.includes(at)}
            onClick={() => toggle(at)}
          >
            <Key at={skip + at}>{name}</Key> <b>{rounded(atCursor.value?.[at])}</b>
          </button>
        ))}
      </div>
    </section>
  );
}
