// Sums over a model's calls. The ends of intervals add up, since one table's errors do not cancel.

import type { Entry } from "../../worker/protocol";

export interface Group {
  name: string;
  calls: number;
  latencyUs: number;
  lowUs: number;
  highUs: number;
  /** How many calls are not in the latency, or only in part. */
  missed: number;
  /** Why the first of those is not. */
  note: string;
}

export function totalOf(name: string, entries: Entry[]): Group {
  const sum = (some: Entry[], field: "calls" | "latency_us" | "low_us" | "high_us"): number =>
    some.reduce((total, entry) => total + (entry[field] ?? 0), 0);
  const missed = entries.filter((it) => it.latency_us === undefined || it.source === "partial");
  return {
    name,
    calls: sum(entries, "calls"),
    latencyUs: sum(entries, "latency_us"),
    lowUs: sum(entries, "low_us"),
    highUs: sum(entries, "high_us"),
    missed: sum(missed, "calls"),
    note: missed[0]?.note ?? "",
  };
}

/** The dearest first. Numbered layers are one group, as in `h.*.mlp`. */
export function groupsOf(entries: Entry[], by: "module" | "operator"): Group[] {
  const groups = new Map<string, Entry[]>();
  for (const entry of entries) {
    const name = entry[by].replace(/(^|\.)\d+(?=\.|$)/g, "$1*");
    groups
      .set(name, groups.get(name) ?? [])
      .get(name)
      ?.push(entry);
  }
  const totals = [...groups].map(([name, some]) => totalOf(name, some));
  return totals.sort((a, b) => b.latencyUs - a.latencyUs);
}

/** The entries of a saved price, or nothing for any other file. */
export function savedEntries(text: string): Entry[] | undefined {
  let entries: unknown;
  try {
    entries = (JSON.parse(text) as { entries?: unknown }).entries;
  } catch {
    return undefined;
  }
  if (!Array.isArray(entries)) return undefined;
  const isEntry = (it: Partial<Entry> | null): boolean =>
    [it?.module, it?.operator, it?.note].every((field) => typeof field === "string") &&
    [it?.calls, it?.latency_us ?? 0, it?.low_us ?? 0, it?.high_us ?? 0].every(Number.isFinite);
  if (!entries.every(isEntry)) throw new Error("the saved price is damaged");
  return entries as Entry[];
}
