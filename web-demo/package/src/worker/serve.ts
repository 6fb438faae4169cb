// A worker's life: one job at a time.

import initialize from "#engine";

import { node } from "../node.js";
import type { Origin, Request } from "../protocol.js";
import { download } from "../resources.js";
import { DiskSource } from "./disk.js";
import { FileSource } from "./files.js";
import { HttpSource } from "./http.js";
import { listener, notify, startJob } from "./notices.js";
import { CachedSource } from "./source.js";

/** Starts the engine. */
export async function start(): Promise<void> {
  const file = new URL("engine_bg.wasm", import.meta.url);
  await initialize({ module_or_path: node ? download(file) : file });
}

/** Nothing, for the demo. */
export function sourceOf(origin: Origin): CachedSource | undefined {
  if (origin.kind === "demo") return undefined;
  if (origin.kind === "url") return new CachedSource(new HttpSource(origin.url, listener));
  return new CachedSource(
    origin.kind === "disk" ? new DiskSource(origin.path) : new FileSource(origin.files),
  );
}

/** Answers each request with the job of its name. A job may add others. */
export function serve(jobs: Record<string, ((job: never) => unknown) | undefined>): void {
  const answer = async ({ name, argument }: Request): Promise<void> => {
    startJob();
    try {
      notify({ kind: "done", outcome: await jobs[name]?.(argument as never) });
    } catch (error) {
      // The engine throws what it has foreseen as a string.
      const isFatal = typeof error !== "string";
      let message = error instanceof Error ? error.message : String(error);
      if (error instanceof WebAssembly.RuntimeError) {
        message = `the ${node ? "worker" : "browser"} has probably run out of memory (${message}); use fewer episodes or fields`;
      }
      notify({ kind: "failed", message, isFatal });
    }
  };
  if (node) node.threads.parentPort?.on("message", (request: Request) => void answer(request));
  else onmessage = ({ data }: MessageEvent<Request>) => answer(data);
}
