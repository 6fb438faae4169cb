// A latency profile: one line through one of its tables, a box for queries, and a model's price.

import type { JSX } from "preact";
import { useMemo } from "preact/hooks";

import type { Client } from "../../client";
import type { Connection } from "../../connection";
import { quoted } from "../../exports";
import { counted } from "../../format";
import { Choice } from "../../parts/controls";
import { Failure } from "../../parts/status";
import { keep } from "../../state";
import { useJob } from "../../use-job";
import type { Table } from "../../worker/protocol";
import { Chart, type Curve } from "./chart";
import { Model } from "./model";
import { Query } from "./query";
import { curveOver, fullestLine, lineOf, rowsOf, valuesOf } from "./slice";

const chosenTable = keep("table", 0);
const chosenAxis = keep("axis", "");
/** A value for each axis. Empty stands for the line with the most rows. */
const chosenPoint = keep("point", "");

const pairs = (all: [string, string | number][]): string[] =>
  all.map(([name, value]) => `${name}=${value}`);
const titleOf = ({ operator, keys }: Table): string => [operator, ...pairs(keys)].join(" ");

export function LatencyView({
  connection,
  tables,
}: {
  connection: Connection;
  tables: Table[];
}): JSX.Element {
  const number = Math.min(chosenTable.value, tables.length - 1);
  const table = tables[number];
  if (!table) return <Query reader={connection.reader} example="" />;
  const choose = (at: string): void => {
    [chosenTable.value, chosenAxis.value, chosenPoint.value] = [Number(at), "", ""];
  };
  const options = tables.map((it, at): [string, string] => [
    String(at),
    `${titleOf(it)} (${counted(it.latenciesUs.length, "point")})`,
  ]);
  return (
    <div class="stack">
      <Line key={number} reader={connection.reader} table={table} number={number}>
        <Choice label="Table" value={String(number)} options={options} onChange={choose} />
      </Line>
      <Model reader={connection.reader} />
    </div>
  );
}

function Line(props: {
  reader: Client;
  table: Table;
  number: number;
  children: JSX.Element;
}): JSX.Element {
  const { reader, table, number } = props;
  const values = useMemo(() => table.axes.map((_, axis) => valuesOf(table, axis)), [table]);
  const richest = values.findIndex((own) => values.every((other) => other.length <= own.length));
  const axis = table.axes.includes(chosenAxis.value)
    ? table.axes.indexOf(chosenAxis.value)
    : richest;
  const usual = useMemo(() => fullestLine(table, axis), [table, axis]);
  const chosen = chosenPoint.value.split(",").map(Number);
  const isMeasured = values.every((own, at) => own.includes(chosen[at] ?? NaN));
  const point = chosenPoint.value !== "" && isMeasured ? chosen : usual;

  const { value, error, isPending } = useJob(
    async (abort): Promise<Curve> => {
      const rows = rowsOf(table).filter((row) => lineOf(row.point, axis) === lineOf(point, axis));
      const measured = rows.map((row): [number, number] => [row.point[axis] ?? 0, row.latency]);
      const x = curveOver(
        values[axis] ?? [],
        measured.map(([at]) => at),
      );
      const points = Float64Array.from(x.flatMap((at) => point.with(axis, at)));
      const estimates = await reader.run("estimate", { table: number, points }, abort);
      return { axis: table.axes[axis] ?? "", x, estimates, measured };
    },
    [axis, point],
  );
  const sizes = table.axes.map((name, at): [string, number] => [name, point[at] ?? 0]);
  const example = [table.operator, ...pairs([...table.keys, ...sizes])].map(quoted).join(" ");

  return (
    <div class="stack">
      <div class="row card">
        {props.children}
        <Choice
          label="Along"
          value={table.axes[axis] ?? ""}
          options={table.axes}
          onChange={(name) => ([chosenAxis.value, chosenPoint.value] = [name, ""])}
        />
        {table.axes.map(
          (name, at) =>
            at !== axis && (
              <Choice
                key={name}
                label={name}
                value={String(point[at])}
                options={values[at]?.map(String) ?? []}
                onChange={(held) => (chosenPoint.value = String(point.with(at, Number(held))))}
              />
            ),
        )}
      </div>
      <div class="halves">
        <section class="card" aria-label="Curve" aria-busy={isPending}>
          <h2>
            Latency
            {value && (
              <small>
                {counted(value.measured.length, "measured point")}, and the estimate with its 90%
                interval
              </small>
            )}
          </h2>
          <Failure message={error} />
          {value ? <Chart {...value} /> : isPending && <p class="placeholder">Fitting…</p>}
        </section>
        <Query reader={reader} example={example} />
      </div>
    </div>
  );
}
