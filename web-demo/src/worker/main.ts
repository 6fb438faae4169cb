// A worker: one source, and one job at a time.

import { kindOf, serve, sourceOf, start } from "tensormill/toolkit/worker";

import { datasetJobs } from "./dataset";
import { graphJobs } from "./graph";
import { profileJobs } from "./profile";
import type { Handlers, Jobs, Kind } from "./protocol";

const jobs: Partial<Handlers<Jobs>> = {
  async open({ name, origin, edits }) {
    await start();
    const source = sourceOf(origin);
    const kind = source ? (kindOf(name, source) as Kind) : "dataset";
    const jobsOf = { dataset: datasetJobs, graph: graphJobs, profile: profileJobs }[kind];
    Object.assign(
      jobs,
      { kind: () => kind },
      source ? await jobsOf(name, source, edits) : datasetJobs(name, undefined, edits),
    );
  },
};
serve(jobs);
