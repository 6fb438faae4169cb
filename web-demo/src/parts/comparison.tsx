// One field of a sample in two states, side by side.

import type { JSX } from "preact";
import { useMemo } from "preact/hooks";

import { cells, channelNames, imageLayout } from "../fields";
import { grouped, printable, rounded, typeOf } from "../format";
import type { Info, Sample, SampleField } from "../worker/protocol";
import { Picture } from "./picture";
import { Key, Plot } from "./plot";

const MOST_CHANNELS = 24;
export const MOST_PICTURES = 8;
const MOST_ROWS = 64;
export const PAD_SUFFIX = "_is_pad";

export function fieldOf(sample: Sample, name: string): SampleField | undefined {
  return sample.fields.find((field) => field.name === name);
}

/** For each step of a field, whether it is padding. */
export function paddingOf(sample: Sample, field: SampleField): boolean[] {
  const mask = fieldOf(sample, field.name + PAD_SUFFIX)?.values;
  return Array.from(
    { length: field.offsets?.length ?? field.steps ?? 1 },
    (_, step) => mask?.[step] === 1,
  );
}

export function Comparison(props: {
  info: Info;
  name: string;
  note?: string;
  sides: [title: string, sample: Sample][];
}): JSX.Element {
  const { info, name, note, sides } = props;
  return (
    <section class="card" aria-label={name}>
      <h2>
        {printable(name)} {note !== undefined && <small>{note}</small>}
      </h2>
      <div class="sides">
        {sides.map(([title, sample]) => {
          const field = fieldOf(sample, name);
          const spoilt =
            field?.values.reduce((sum, it) => sum + Number(!Number.isFinite(it)), 0) ?? 0;
          const shape = field && [
            "B",
            ...(field.steps === undefined ? [] : [field.steps]),
            ...field.shape,
          ];
          return (
            <div key={title} role="group" aria-label={title}>
              <h3>
                {title} <code>{field && shape ? typeOf({ ...field, shape }) : "absent"}</code>
                {field && !imageLayout(field) && cells(field) > MOST_CHANNELS && (
                  <small>the first {MOST_CHANNELS} channels</small>
                )}
                {spoilt > 0 && <mark>{grouped(spoilt)} NaN or infinite</mark>}
              </h3>
              {field && <Values info={info} field={field} padding={paddingOf(sample, field)} />}
            </div>
          );
        })}
      </div>
    </section>
  );
}

/** At most `most` items with their indexes, evenly spaced from the first to the last. */
export function spread<T>(items: T[], most: number): [number, T][] {
  const stride = Math.max((items.length - 1) / (most - 1), 1);
  return [...items.entries()].filter(([at]) => at === Math.round(Math.round(at / stride) * stride));
}

interface ValuesProps {
  info: Info;
  field: SampleField;
  padding: boolean[];
}

function Values({ info, field, padding }: ValuesProps): JSX.Element {
  const [size, layout, anchor] = [cells(field), imageLayout(field), field.anchor ?? 0];
  const names = channelNames(info, field, MOST_CHANNELS);
  const offsets = useMemo(() => field.offsets ?? padding.map((_, step) => step - anchor), [field]);
  const lines = useMemo(
    () => names.map((_, cell) => padding.map((_, step) => field.values[step * size + cell] ?? NaN)),
    [field],
  );
  if (layout) {
    return (
      <div class="pictures">
        {spread(offsets, MOST_PICTURES).map(([step, offset]) => (
          <figure key={step} class={padding[step] ? "padded" : ""}>
            <Picture
              label={`${field.name} at offset ${offset}`}
              layout={layout}
              dtype={field.dtype}
              values={field.values.subarray(step * size, (step + 1) * size)}
            />
            <figcaption>
              offset {offset}
              {padding[step] && ", padded"}
            </figcaption>
          </figure>
        ))}
      </div>
    );
  }
  if (offsets.length === 1) {
    return (
      <dl class="facts">
        {names.map((name, cell) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{rounded(field.values[cell])}</dd>
          </div>
        ))}
      </dl>
    );
  }
  const pads = offsets.filter((_, step) => padding[step]);
  const runs = [pads.filter((offset) => offset < 0), pads.filter((offset) => offset >= 0)];
  const marks = runs
    .filter((run) => run.length > 0)
    .map((run) => ({
      from: (run[0] ?? 0) - 0.5,
      to: (run.at(-1) ?? 0) + 0.5,
      class: "padded",
      label: "padded",
    }));
  const range: [number, number] = [-anchor - 0.5, offsets.length - anchor - 0.5];
  const kind = offsets.length > MOST_ROWS ? "lines" : "points";
  return (
    <>
      <Plot
        label={`${field.name} by offset`}
        {...{ x: offsets, lines, range, marks, kind }}
        height={150}
      />
      <div class="legend">
        {names.map((name, at) => (
          <Key key={name} at={at}>
            {name}
          </Key>
        ))}
      </div>
      <details>
        <summary>Values</summary>
        <table>
          <thead>
            <tr>
              <th>offset</th>
              {names.map((name) => (
                <th key={name}>{name}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {spread(offsets, MOST_ROWS).map(([step, offset]) => (
              <tr key={offset} class={padding[step] ? "padded" : ""}>
                <th>{offset}</th>
                {lines.map((line, at) => (
                  <td key={at}>{rounded(line[step])}</td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </details>
    </>
  );
}
