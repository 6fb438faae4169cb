// The jobs on a latency profile. A table is fitted when it is first asked about.

import {
  type Source,
  listener,
  loadBuiltin,
  parseCall,
  planModel,
  readProfile,
  splitWords,
} from "tensormill/toolkit/worker";

import type { Answer, Call, Entry, Handlers, ProfileJobs, Table } from "./protocol";

type Planned = [module: string, operator: string, count: number, call: Call];

function keysOf(line: string): [string, string][] {
  return splitWords(line).map((word) => {
    const [, name, value] = /^(.+?)=(.+)$/.exec(word) ?? [];
    // As a string, so that the worker lives on.
    // eslint-disable-next-line @typescript-eslint/only-throw-error
    if (!name || !value) throw `'${word}' is not KEY=VALUE`;
    return [name, value];
  });
}

export async function profileJobs(name: string, source: Source): Promise<Handlers<ProfileJobs>> {
  const profile = readProfile(name, source, listener) as unknown[];
  const instance = (await loadBuiltin("perf-lookup")).guest.instantiate("perf-lookup");
  instance.call("create", profile);
  const lookup = (call: Call): Answer | undefined =>
    (instance.call("lookup", [[call]]) as Answer[])[0];
  return {
    tables: () => instance.call("tables", []),
    estimate: ({ table, points }) => instance.call("estimate", [table, points]),
    lookup: ({ line }) => lookup(parseCall(line) as Call),
    model: ({ name, config, step, keys }) => {
      const tables = (instance.call("tables", []) as Table[]).map((it) => [
        it.operator,
        it.keys,
        it.axes,
      ]);
      const plan = planModel(
        name,
        config,
        JSON.stringify([step, tables, keysOf(keys)]),
      ) as Planned[];
      return plan.map(([module, operator, count, call]): Entry => {
        const { estimate, parts = [] } = lookup(call) ?? {};
        const note = (parts.find((part) => !part.estimate) ?? parts[0])?.note ?? "";
        const priced = estimate && {
          latency_us: count * estimate.latencyUs,
          low_us: count * estimate.lowUs,
          high_us: count * estimate.highUs,
          source: estimate.source,
        };
        return { module, operator, calls: count, note, ...priced };
      });
    },
  };
}
