// HTTP requests that block, as the engine needs them.

import { node } from "../node.js";

const TIMEOUT_MS = 120_000;

export interface Response {
  status: number;
  /** With names in lower case. */
  headers: Map<string, string>;
  bytes: Uint8Array;
}

/** It throws if no whole reply comes. */
export function request(method: string, url: URL, range?: string): Response {
  if (node) return (helper ??= startHelper())([method, url.href, range]);
  const sent = new XMLHttpRequest();
  sent.open(method, url, false);
  [sent.responseType, sent.timeout] = ["arraybuffer", TIMEOUT_MS];
  if (range) sent.setRequestHeader("Range", range);
  sent.send();
  // Asking for a header that another origin has not exposed would log an error.
  const lines = sent.getAllResponseHeaders().matchAll(/^([^:]+): *(.*?)\r?$/gm);
  const headers = new Map(
    Array.from(lines, ([, name = "", value = ""]) => [name.trim().toLowerCase(), value]),
  );
  return {
    status: sent.status,
    headers,
    bytes: new Uint8Array((sent.response as ArrayBuffer | null) ?? new ArrayBuffer()),
  };
}

/** The same without blocking. A helper thread runs its text, so it may use nothing from outside. */
export async function requestAhead(method: string, url: string, range?: string): Promise<Response> {
  const options = { method, headers: range ? { Range: range } : undefined };
  const reply = await fetch(url, { ...options, signal: AbortSignal.timeout(120_000) });
  const bytes = new Uint8Array(await reply.arrayBuffer());
  return { status: reply.status, headers: new Map(reply.headers), bytes };
}

let helper: ((given: unknown[]) => Response) | undefined;

/** Node has no request that blocks, so another thread makes it while this one waits. */
function startHelper(): (given: unknown[]) => Response {
  const { MessageChannel, Worker, receiveMessageOnPort } = (node as NonNullable<typeof node>)
    .threads;
  const [{ port1, port2: port }, done] = [
    new MessageChannel(),
    new Int32Array(new SharedArrayBuffer(4)),
  ];
  const source = `const { port, done } = require("node:worker_threads").workerData;
    port.on("message", async (given) => {
      port.postMessage(await (${String(requestAhead)})(...given).catch(() => undefined));
      Atomics.store(done, 0, 1);
      Atomics.notify(done, 0);
    });`;
  new Worker(source, {
    eval: true,
    execArgv: [],
    workerData: { port, done },
    transferList: [port],
  }).unref();
  return (given) => {
    Atomics.store(done, 0, 0);
    port1.postMessage(given);
    // A late reply would pass for the next request's.
    if (Atomics.wait(done, 0, 0, 2 * TIMEOUT_MS) === "timed-out") helper = undefined;
    const reply = receiveMessageOnPort(port1)?.message as Response | undefined;
    if (!reply) throw new Error("the request failed");
    return reply;
  };
}
