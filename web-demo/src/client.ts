// The page's end of a worker: a queue of jobs, and the means to stop one.

import { signal } from "@preact/signals";

import { printable } from "./format";
import type { Argument, Jobs, Notice, Outcome, Request } from "./worker/protocol";

/** A transpiled component has no fuel, so only ending its worker can stop it. */
const PLUGIN_SECONDS = 10;
/** A job that nobody waits for may run this long, since a new worker must read everything anew. */
const GRACE_MS = 1000;

interface Job extends Request {
  resolve(outcome: unknown): void;
  reject(error: Error): void;
}

const SLOW_JOBS = ["distribution", "epoch", "missingVideos", "overlay", "steps"];
const isSlow = ({ name }: Job): boolean => SLOW_JOBS.includes(name);

/** A plugin has not returned. To call it again would only take as long. */
export class Overdue extends Error {}

export class Client {
  readonly progress = signal<{ task: string; fraction: number }>();
  private worker?: Worker;
  private queue: Job[] = [];
  private running?: Job;
  private watchdog?: ReturnType<typeof setTimeout>;

  constructor(
    private readonly dataset: Argument<"open">,
    private readonly warn: (message: string) => void,
  ) {}

  /** If `abort` fires in time, the job is dropped and its promise never settles. */
  run<Name extends keyof Jobs>(
    name: Name,
    argument: Argument<Name>,
    abort?: AbortSignal,
  ): Promise<Outcome<Name>> {
    return new Promise((resolve, reject) => {
      if (abort?.aborted) return;
      const job: Job = { name, argument, resolve, reject };
      abort?.addEventListener("abort", () => this.drop(job));
      this.queue.push(job);
      this.advance();
    });
  }

  /** Fails every job. A later one starts a new worker. */
  stop(reason: string, Kind: new (message: string) => Error = Error): void {
    const jobs = [this.running, ...this.queue.splice(0)];
    this.endWorker();
    jobs.forEach((job) => job?.reject(new Kind(reason)));
  }

  private drop(job: Job): void {
    this.queue = this.queue.filter((other) => other !== job);
    if (this.running !== job || !isSlow(job)) return;
    setTimeout(() => {
      if (this.running !== job) return;
      this.endWorker();
      this.advance();
    }, GRACE_MS);
  }

  private endWorker(): void {
    clearTimeout(this.watchdog);
    this.worker?.terminate();
    this.worker = this.running = this.progress.value = undefined;
  }

  private advance(): void {
    if (this.running || this.queue.length === 0) return;
    if (!this.worker) {
      this.worker = new Worker("worker.js", { type: "module" });
      this.worker.onmessage = ({ data }: MessageEvent<Notice>) => this.hear(data);
      this.worker.onerror = () => this.stop("the viewer's worker did not start; reload the page");
      const reject = (error: Error): void => this.stop(error.message);
      this.queue.unshift({ name: "open", argument: this.dataset, resolve() {}, reject });
    }

    const { name, argument } = (this.running = this.queue.shift() as Job);
    this.worker.postMessage({ name, argument } satisfies Request);
  }

  private hear(notice: Notice): void {
    if (notice.kind === "progress") {
      this.progress.value = notice;
    } else if (notice.kind === "warning") {
      this.warn(printable(notice.message));
    } else if (notice.kind === "calling") {
      clearTimeout(this.watchdog);
      if (notice.plugin === undefined) return;
      const message = `plugin '${printable(notice.plugin)}' was stopped: one call took over ${PLUGIN_SECONDS} s`;
      this.watchdog = setTimeout(() => this.stop(message, Overdue), PLUGIN_SECONDS * 1000);
    } else {
      const job = this.running;
      this.running = this.progress.value = undefined;
      if (notice.kind === "done") {
        job?.resolve(notice.outcome);
      } else {
        if (notice.isFatal) this.endWorker();
        job?.reject(new Error(printable(notice.message)));
      }
      this.advance();
    }
  }
}
