// What a source turns out to hold.

import type { Connection } from "./connection";
import { Dataset } from "./dataset";
import { bytes, counted } from "./format";
import type { GraphInfo, Table } from "./worker/protocol";

export type Subject = { connection: Connection; totals: string[] } & (
  | { kind: "dataset"; dataset: Dataset }
  | { kind: "graph"; graph: GraphInfo }
  | { kind: "profile"; tables: Table[] }
);

export async function subjectOf(connection: Connection): Promise<Subject> {
  const { reader } = connection;
  const kind = await reader.run("kind", {});
  if (kind === "graph") {
    const graph = await reader.run("graph", {});
    const totals = [
      counted(graph.days, "day"),
      counted(graph.nodes, "node"),
      counted(graph.edges.length / 2, "edge"),
      bytes(graph.residentBytes),
    ];
    return { kind, connection, totals, graph };
  }
  if (kind === "profile") {
    const tables = await reader.run("tables", {});
    const points = tables.reduce((sum, table) => sum + table.latenciesUs.length, 0);
    return {
      kind,
      connection,
      totals: [counted(tables.length, "table"), counted(points, "point")],
      tables,
    };
  }
  const dataset = new Dataset(connection, await reader.run("info", {}));
  const { frames, fields } = dataset.info;
  const totals = [
    counted(dataset.episodes, "episode"),
    counted(frames, "frame"),
    counted(fields.length, "field"),
    bytes(fields.reduce((sum, field) => sum + field.bytes, 0)),
  ];
  return { kind, connection, totals, dataset };
}
