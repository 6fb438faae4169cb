// A worker: one source, and one job at a time.

import initialize, { kindOf } from "../../engine/pkg/engine";
import { datasetJobs } from "./dataset";
import { FileSource } from "./files";
import { graphJobs } from "./graph";
import { HttpSource } from "./http";
import { listener, notify, startJob } from "./notices";
import { profileJobs } from "./profile";
import type { Handlers, Jobs, Kind, Request } from "./protocol";
import { CachedSource } from "./source";

const jobs: Partial<Handlers<Jobs>> = {
  async open({ name, origin, edits }) {
    await initialize();
    const store =
      origin.kind === "url"
        ? new HttpSource(origin.url, listener)
        : origin.kind === "files" && new FileSource(origin.files);
    const source = store ? new CachedSource(store) : undefined;
    const kind = source ? (kindOf(name, source) as Kind) : "dataset";
    const start = { dataset: datasetJobs, graph: graphJobs, profile: profileJobs }[kind];
    Object.assign(
      jobs,
      { kind: () => kind },
      source ? await start(name, source, edits) : datasetJobs(name, undefined, edits),
    );
  },
};

onmessage = async ({ data: { name, argument } }: MessageEvent<Request>) => {
  startJob();
  try {
    notify({ kind: "done", outcome: await jobs[name]?.(argument as never) });
  } catch (error) {
    // The engine throws what it has foreseen as a string.
    const isFatal = typeof error !== "string";
    let message = error instanceof Error ? error.message : String(error);
    if (error instanceof WebAssembly.RuntimeError) {
      message = `the browser has probably run out of memory (${message}); use fewer episodes or fields`;
    }
    notify({ kind: "failed", message, isFatal });
  }
};
