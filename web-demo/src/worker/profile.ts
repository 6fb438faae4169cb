// The jobs on a latency profile. A table is fitted when it is first asked about.

import { readProfile } from "../../engine/pkg/engine";
import { loadBuiltin } from "./load";
import { listener } from "./notices";
import type { Answer, Handlers, ProfileJobs } from "./protocol";
import type { Source } from "./source";

export async function profileJobs(name: string, source: Source): Promise<Handlers<ProfileJobs>> {
  const profile = readProfile(name, source, listener) as unknown[];
  const instance = (await loadBuiltin("perf-lookup")).guest.instantiate("perf-lookup");
  instance.call("create", profile);
  return {
    tables: () => instance.call("tables", []),
    estimate: ({ table, points }) => instance.call("estimate", [table, points]),
    lookup: (call) => (instance.call("lookup", [[call]]) as Answer[])[0],
  };
}
