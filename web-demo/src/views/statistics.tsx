// How values and episode lengths are spread, over the episodes in use.

import { useSignal } from "@preact/signals";
import type { JSX } from "preact";
import { useMemo } from "preact/hooks";

import type { Dataset } from "../dataset";
import { formatEpisodes } from "../episode-ranges";
import { cells, channelNames, imageLayout, plottable } from "../fields";
import { bytes, counted, grouped, rounded, typeOf } from "../format";
import { type Mark, Plot } from "../parts/plot";
import { Failure } from "../parts/status";
import { QUICK_BYTES } from "../recipe";
import { keep } from "../state";
import { useJob } from "../use-job";
import type { Column, Field } from "../worker/protocol";

const MOST_COLUMNS = 32;
const LENGTH_BINS = 60;
/** A stored value that is off by this share of the range is marked. */
const NOTABLE_SHARE = 0.01;

type Facts = Record<string, number>;

const chosen = keep("field", "");

export function StatisticsView({ dataset }: { dataset: Dataset }): JSX.Element {
  const fields = [...plottable(dataset.info), ...dataset.info.fields.filter(imageLayout)];
  const field = fields.find(({ name }) => name === chosen.value) ?? fields[0];
  return (
    <div class="stack">
      <div class="row many" role="group" aria-label="Field">
        {fields.map(({ name }) => (
          <button
            key={name}
            class="chip"
            aria-pressed={name === field?.name}
            onClick={() => (chosen.value = name)}
          >
            {name}
          </button>
        ))}
      </div>
      {field && <Distribution key={field.name} dataset={dataset} field={field} />}
      <Lengths dataset={dataset} />
    </div>
  );
}

function Distribution({ dataset, field }: { dataset: Dataset; field: Field }): JSX.Element {
  const [size, asked] = [dataset.bytesInUse([field.name]), useSignal(false)];
  const isWanted = size <= QUICK_BYTES || asked.value;
  const job = {
    field: field.name,
    episodes: formatEpisodes(dataset.marks.value),
    columns: MOST_COLUMNS,
  };
  const { value, error, isPending, retry } = useJob(
    async (abort) => (isWanted ? dataset.computer.run("distribution", job, abort) : undefined),
    [job, isWanted],
  );
  const stored = useJob(
    (abort) => dataset.reader.run("stored", { field: field.name }, abort),
    field.name,
  );
  // LeRobot stores those of images over values from 0 to 1.
  const scale = field.shape.length >= 3 && field.dtype === "uint8" ? 255 : 1;
  const storedAt = (column: number): Facts => {
    const measures = [...(stored.value ?? [])];
    return Object.fromEntries(
      measures.map(([name, all]) => [
        name === "q50" ? "median" : name,
        (all[column] ?? NaN) * scale,
      ]),
    );
  };
  const names =
    value?.total === cells(field)
      ? channelNames(dataset.info, field, MOST_COLUMNS)
      : value?.columns.map((_, at) => `channel ${at}`);
  return (
    <section class="card" aria-label={field.name} aria-busy={isPending}>
      <h2>
        {field.name} <code>{typeOf(field)}</code>
        <small>
          {counted(dataset.framesInUse.value, "frame")}
          {value &&
            value.total > MOST_COLUMNS &&
            ` · the first ${MOST_COLUMNS} of ${grouped(value.total)} columns`}
          {value && isPending && " · computing anew…"}
        </small>
      </h2>
      <Failure message={error} retry={retry} />
      <Failure message={stored.error} />
      {!isWanted && (
        <p class="placeholder">
          <button onClick={() => (asked.value = true)}>Compute over {bytes(size)}</button>
        </p>
      )}
      {isWanted && isPending && !value && <p class="placeholder">Computing…</p>}
      <div class="histograms" data-stale={isPending}>
        {value?.columns.map((column, at) => (
          <Histogram
            key={at}
            name={names?.[at] ?? ""}
            column={column}
            stored={storedAt(at)}
            color={at}
          />
        ))}
      </div>
    </section>
  );
}

function Histogram({
  name,
  column,
  stored,
  color,
}: {
  name: string;
  column: Column;
  stored: Facts;
  color: number;
}): JSX.Element {
  const { min, max, q01, median, q99, mean, std, count, nonFinite } = column;
  const marks = Object.entries({ q01, median, q99 }).map(([label, from]): Mark => ({
    from,
    class: "quantile",
    label,
  }));
  return (
    <div role="group" aria-label={name}>
      <h3>
        {name}
        {nonFinite > 0 && <mark>{grouped(nonFinite)} NaN or infinite</mark>}
      </h3>
      {max > min ? (
        <Bars
          label={`Histogram of ${name}`}
          bins={column.bins}
          range={[min, max]}
          marks={marks}
          color={color}
        />
      ) : (
        <p class="placeholder">{count === 0 ? "No finite value" : `Always ${rounded(min)}`}</p>
      )}
      <FactList
        facts={{ mean, std, min, max, q01, median, q99 }}
        stored={stored}
        tolerance={(max - min) * NOTABLE_SHARE}
      />
    </div>
  );
}

function Lengths({ dataset }: { dataset: Dataset }): JSX.Element {
  const marks = dataset.marks.value;
  const { bins, range, facts } = useMemo(() => {
    const lengths = dataset.info.ends
      .map((_, at) => dataset.lengthOf(at))
      .filter((_, at) => marks[at])
      .sort();
    const [shortest = 0, longest = 0, middle] = [
      lengths[0],
      lengths.at(-1),
      (lengths.length - 1) / 2,
    ];
    const width = Math.ceil((longest - shortest + 1) / LENGTH_BINS);
    const bins = new Array<number>(Math.floor((longest - shortest) / width) + 1).fill(0);
    for (const length of lengths) {
      const bin = Math.floor((length - shortest) / width);
      bins[bin] = (bins[bin] ?? 0) + 1;
    }
    const median = ((lengths[Math.floor(middle)] ?? 0) + (lengths[Math.ceil(middle)] ?? 0)) / 2;
    const range: [number, number] = [shortest - 0.5, shortest - 0.5 + width * bins.length];
    const mean = dataset.framesInUse.value / lengths.length;
    return { bins, range, facts: { episodes: lengths.length, shortest, median, mean, longest } };
  }, [marks]);
  const median = [{ from: facts.median, class: "quantile", label: "median" }];
  return (
    <section class="card" aria-label="Episode lengths">
      <h2>
        Episode lengths <small>in frames</small>
      </h2>
      {bins.length > 1 && (
        <Bars
          label="Histogram of episode lengths"
          bins={bins}
          range={range}
          marks={median}
          color={0}
        />
      )}
      <FactList facts={facts} />
    </section>
  );
}

function Bars(props: {
  label: string;
  bins: number[];
  range: [number, number];
  marks: Mark[];
  color: number;
}): JSX.Element {
  const { bins, range } = props;
  const { x, lines } = useMemo(() => {
    const x = bins.map((_, bin) => range[0] + ((bin + 0.5) * (range[1] - range[0])) / bins.length);
    return { x, lines: [bins] };
  }, [bins]);
  return <Plot {...props} x={x} lines={lines} kind="bars" height={140} />;
}

function FactList(props: { facts: Facts; stored?: Facts; tolerance?: number }): JSX.Element {
  const { facts, stored = {}, tolerance = 0 } = props;
  const hasStored = Object.keys(stored).length > 0;
  return (
    <dl class="facts">
      {hasStored && (
        <div class="muted">
          <dt>&nbsp;</dt>
          <dd>data</dd>
          <dd>stored</dd>
        </div>
      )}
      {Object.entries(facts).map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{rounded(value)}</dd>
          {hasStored && (
            <dd
              aria-label={`stored ${name}`}
              data-differs={Math.abs((stored[name] ?? value) - value) > tolerance + 1e-6}
            >
              {rounded(stored[name]) || "–"}
            </dd>
          )}
        </div>
      ))}
    </dl>
  );
}
