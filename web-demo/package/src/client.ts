// A program's end of a worker: a queue of jobs, and the means to stop one.

import { node } from "./node.js";
import type { ArgumentOf, Notice, OutcomeOf, Request } from "./protocol.js";
import { printable } from "./text.js";

/** A job that nobody waits for may run this long, since a new worker must read everything anew. */
const GRACE_MS = 1000;

/** Whatever Tensormill refuses or cannot do. The message names the cause. */
export class TensormillError extends Error {
  override name = "TensormillError";
}

/** A plugin has not returned, or has not compiled, in time. To try again would only take as long. */
export class TimeLimitError extends TensormillError {
  override name = "TimeLimitError";
}

export interface Progress {
  task: string;
  fraction: number;
}

export interface ClientOptions<Jobs> {
  /** The worker's script. */
  script: string | URL;
  /** The argument of the job `open`, with which each new worker starts. */
  opening: unknown;
  warn(message: string): void;
  /** It gets nothing once a job is over. */
  showProgress?(progress?: Progress): void;
  /** The jobs that are worth a new worker, once nobody waits for them. */
  slowJobs?: (keyof Jobs)[];
}

interface Job extends Request {
  resolve(outcome: unknown): void;
  reject(error: Error): void;
}

interface Thread {
  postMessage(request: Request): void;
  terminate(): unknown;
  /** In Node, these say whether it keeps the process alive. */
  ref?(): void;
  unref?(): void;
}

function spawn(
  script: string | URL,
  hear: (it: Notice) => void,
  fail: (why: string) => void,
): Thread {
  if (node) {
    // The program's own flags, such as --input-type, may not suit a worker.
    const worker = new node.threads.Worker(new URL(script), { execArgv: [] });
    return worker.on("message", hear).on("error", (error) => fail(String(error)));
  }
  const worker = new Worker(script, { type: "module" });
  worker.onmessage = ({ data }: MessageEvent<Notice>) => hear(data);
  worker.onerror = () => fail(`the worker ${String(script)} did not start`);
  return worker;
}

export class Client<Jobs> {
  private worker?: Thread;
  private queue: Job[] = [];
  private running?: Job;
  private watchdog?: ReturnType<typeof setTimeout>;

  constructor(private readonly options: ClientOptions<Jobs>) {}

  /** If `abort` fires in time, the job is dropped and its promise never settles. */
  run<Name extends keyof Jobs & string>(
    name: Name,
    argument: ArgumentOf<Jobs[Name]>,
    abort?: AbortSignal,
  ): Promise<OutcomeOf<Jobs[Name]>> {
    return new Promise((resolve, reject) => {
      if (abort?.aborted) return;
      const job: Job = { name, argument, resolve, reject };
      abort?.addEventListener("abort", () => this.drop(job));
      this.queue.push(job);
      this.advance();
    });
  }

  /** Fails every job. A later one starts a new worker. */
  stop(reason: string, Kind: new (message: string) => Error = TensormillError): void {
    const jobs = [this.running, ...this.queue.splice(0)];
    this.endWorker();
    jobs.forEach((job) => job?.reject(new Kind(reason)));
  }

  private drop(job: Job): void {
    this.queue = this.queue.filter((other) => other !== job);
    if (this.running !== job || !this.options.slowJobs?.includes(job.name as keyof Jobs)) return;
    setTimeout(() => {
      if (this.running !== job) return;
      this.endWorker();
      this.advance();
    }, GRACE_MS);
  }

  private endWorker(): void {
    clearTimeout(this.watchdog);
    this.worker?.terminate();
    this.worker = this.running = undefined;
    this.options.showProgress?.();
  }

  private advance(): void {
    if (this.running) return;
    if (this.queue.length === 0) return this.worker?.unref?.();
    if (!this.worker) {
      // A worker that has been ended may still have messages on their way.
      const worker: Thread = spawn(
        this.options.script,
        (notice) => void (this.worker === worker && this.hear(notice)),
        (cause) => void (this.worker === worker && this.stop(cause)),
      );
      this.worker = worker;
      const reject = (error: Error): void => this.stop(error.message);
      this.queue.unshift({ name: "open", argument: this.options.opening, resolve() {}, reject });
    }

    const { name, argument } = (this.running = this.queue.shift() as Job);
    this.worker.ref?.();
    this.worker.postMessage({ name, argument });
  }

  private hear(notice: Notice): void {
    if (notice.kind === "progress") {
      this.options.showProgress?.(notice);
    } else if (notice.kind === "warning") {
      this.options.warn(printable(notice.message));
    } else if (notice.kind === "deadline") {
      // A transpiled component has no fuel, so only ending its worker can stop it.
      const stop = (): void => this.stop(printable(notice.message), TimeLimitError);
      this.watchdog = setTimeout(stop, Math.min(notice.seconds * 1000, 2 ** 31 - 1));
    } else if (notice.kind === "in time") {
      clearTimeout(this.watchdog);
    } else {
      const job = this.running;
      this.running = undefined;
      this.options.showProgress?.();
      if (notice.kind === "done") {
        job?.resolve(notice.outcome);
      } else {
        if (notice.isFatal) this.endWorker();
        job?.reject(new TensormillError(printable(notice.message)));
      }
      this.advance();
    }
  }
}
