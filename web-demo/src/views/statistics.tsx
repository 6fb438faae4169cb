// How values and episode lengths are spread, over the episodes in use.

import { useSignal } from "@preact/signals";
import type { JSX } from "preact";
import { useEffect, useMemo, useRef } from "preact/hooks";

import type { Dataset } from "../dataset";
import { cells, channelNames, imageLayout, plottable } from "../fields";
import { counted, grouped, rounded, typeOf } from "../format";
import { Cost } from "../parts/cost";
import { type Mark, Plot } from "../parts/plot";
import { Failure } from "../parts/status";
import { QUICK_BYTES } from "../recipe";
import { singledOut, summarized } from "../state";
import { useJob } from "../use-job";
import type { Column, Edit, Field } from "../worker/protocol";

const MOST_COLUMNS = 32;
/** For the moments, the quantiles and the histograms. */
const PASSES = 3;
const MEASURES = ["mean", "std", "min", "q01", "q10", "median", "q90", "q99", "max"] as const;
const LENGTH_BINS = 60;
/** A stored value that is off by this share of the range is marked. */
const NOTABLE_SHARE = 0.01;

type Facts = Record<string, number>;

export function StatisticsView({ dataset }: { dataset: Dataset }): JSX.Element {
  const fields = [...plottable(dataset.info), ...dataset.info.fields.filter(imageLayout)];
  const field = fields.find(({ name }) => name === summarized.value) ?? fields[0];
  return (
    <div class="stack">
      <div class="row many" role="group" aria-label="Field">
        {fields.map(({ name }) => (
          <button
            key={name}
            class="chip"
            aria-pressed={name === field?.name}
            onClick={() => (summarized.value = name)}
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

/** Episodes in use from all over the dataset, few enough to be read at once. */
function someEpisodes(dataset: Dataset, field: Field): number[] {
  const marks = dataset.cleaning.marks.value;
  const stride = Math.ceil(dataset.bytesInUse([field.name]) / QUICK_BYTES);
  return [...marks.keys()].filter((it) => marks[it]).filter((_, at) => at % stride === 0);
}

function Distribution({ dataset, field }: { dataset: Dataset; field: Field }): JSX.Element {
  const [{ cleaning }, asked] = [dataset, useSignal<"all" | "some">()];
  const isWanted = dataset.bytesInUse([field.name]) <= QUICK_BYTES || asked.value !== undefined;
  const some = asked.value === "some" ? someEpisodes(dataset, field) : undefined;
  const edits = some ? [...cleaning.trimming.value, { select: some }] : cleaning.edits.value;
  const stored = useJob(
    (abort) => dataset.reader.run("stored", { field: field.name }, abort),
    field.name,
  );
  const useColumns = (edits: Edit[], isWanted: boolean) => {
    const job = { field: field.name, edits, columns: MOST_COLUMNS };
    return useJob(
      async (abort) => (isWanted ? dataset.computer.run("distribution", job, abort) : undefined),
      [job, isWanted],
    );
  };
  const own = useColumns(edits, isWanted);
  const { value, error, isPending, retry } = own;
  // Stored statistics describe the whole recording, so only its own can show them to be wrong.
  const isQuick = dataset.info.fields.some((it) => it === field && it.bytes <= QUICK_BYTES);
  const unedited = useColumns([], edits.length > 0 && isQuick && stored.value !== undefined);
  const whole = edits.length > 0 ? unedited : own;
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
    <section
      class="card"
      aria-label={field.name}
      aria-busy={isPending || whole.isPending || stored.isPending}
    >
      <h2>
        {field.name} <code>{typeOf(field)}</code>
        <small>
          {some
            ? `only ${counted(some.length, "episode")}`
            : counted(cleaning.frames.value, "frame")}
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
          <Cost dataset={dataset} fields={[field.name]} work={PASSES}>
            <button onClick={() => (asked.value = "all")}>Compute</button>
            <button onClick={() => (asked.value = "some")}>
              Compute for {counted(someEpisodes(dataset, field).length, "episode")}
            </button>
          </Cost>
        </p>
      )}
      {isWanted && isPending && !value && <p class="placeholder">Computing…</p>}
      <div class="histograms" data-stale={isPending}>
        {value?.columns.map((column, at) => (
          <Histogram
            key={at}
            name={names?.[at] ?? ""}
            column={column}
            whole={whole.isPending ? undefined : whole.value?.columns[at]}
            stored={storedAt(at)}
            isSingled={singledOut(field.name) === at}
            color={at}
          />
        ))}
      </div>
    </section>
  );
}

interface HistogramProps {
  name: string;
  column: Column;
  /** The same column of the whole recording, if that is known. */
  whole?: Column;
  stored: Facts;
  isSingled: boolean;
  color: number;
}

function Histogram(props: HistogramProps): JSX.Element {
  const { name, column, isSingled, color } = props;
  const { min, max, q01, median, q99, count, nonFinite } = column;
  const group = useRef<HTMLDivElement>(null);
  useEffect(
    () => void (isSingled && group.current?.scrollIntoView({ block: "center" })),
    [isSingled],
  );
  const marks = Object.entries({ q01, median, q99 }).map(([label, from]): Mark => ({
    from,
    class: "quantile",
    label,
  }));
  return (
    <div role="group" ref={group} aria-label={name} aria-current={isSingled}>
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
      <Measures {...props} />
    </div>
  );
}

function Measures({ column, whole, stored }: HistogramProps): JSX.Element {
  const hasStored = Object.keys(stored).length > 0;
  const hasWhole = hasStored && whole !== undefined && whole !== column;
  const differs = (name: (typeof MEASURES)[number]): boolean =>
    whole !== undefined &&
    Math.abs((stored[name] ?? NaN) - whole[name]) > (whole.max - whole.min) * NOTABLE_SHARE + 1e-6;
  return (
    <table class="measures">
      {hasStored && (
        <thead>
          <tr>
            <td />
            <th>{whole === column ? "data" : "in use"}</th>
            {hasWhole && <th>all</th>}
            <th>stored</th>
          </tr>
        </thead>
      )}
      <tbody>
        {MEASURES.map((name) => (
          <tr key={name}>
            <th scope="row">{name}</th>
            <td>{rounded(column[name])}</td>
            {hasWhole && <td>{rounded(whole[name])}</td>}
            {hasStored && (
              <td aria-label={`stored ${name}`} data-differs={differs(name)}>
                {rounded(stored[name]) || "–"}
              </td>
            )}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function Lengths({ dataset }: { dataset: Dataset }): JSX.Element {
  const { cleaning } = dataset;
  const [marks, trims] = [cleaning.marks.value, cleaning.trims.value];
  const { bins, range, facts } = useMemo(() => {
    const lengths = dataset.info.ends
      .map((_, at) => cleaning.lengthOf(at))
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
    const mean = cleaning.frames.value / lengths.length;
    return { bins, range, facts: { episodes: lengths.length, shortest, median, mean, longest } };
  }, [marks, trims]);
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
      <dl class="facts">
        {Object.entries(facts).map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{rounded(value)}</dd>
          </div>
        ))}
      </dl>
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
