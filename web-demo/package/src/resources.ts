// Where files are, and the settings that workers start with.

import { Client, type Progress, TensormillError } from "./client.js";
import { node } from "./node.js";
import type { Jobs, Located, Opening, Terms } from "./protocol.js";

/** A path in Node, an address, or a file's bytes. */
export type Resource = string | URL | Uint8Array | ArrayBuffer | Blob;

export interface HostOptions {
  /** Changes to the limits on plugins, such as `{ time: "30s", memory: "1GB" }`. */
  limits?: Partial<Record<"time" | "memory" | "file" | "compile-time", string | number>>;
  /** Plugins that recipes may use by these names. */
  plugins?: Record<string, Resource>;
  /** What stands in for the paths that a recipe or a configuration names. */
  files?: Record<string, Resource>;
  /** By default, warnings go to the console. */
  onWarning?: (message: string) => void;
  onProgress?: (progress: Progress) => void;
}

let assets = import.meta.url;

/** Says where the package's `dist` folder is served. Only a bundled page needs this. */
export function setAssets(folder: string | URL): void {
  assets = urlOf(String(folder).replace(/\/?$/, "/")).href;
}

/** @internal */
export function urlOf(place: string | URL): URL {
  if (place instanceof URL || /^(https?|file):/.test(place)) return new URL(place);
  if (/^\w\w+:\/\//.test(place)) {
    throw new TensormillError(
      `JavaScript reads paths and http(s) addresses, not ${place.split(":")[0]}://`,
    );
  }
  return node ? node.url.pathToFileURL(place) : new URL(place, location.href);
}

/** An address as messages show it, without a password or a query. @internal */
export function nameOf(url: URL): string {
  return node && url.protocol === "file:" ? node.url.fileURLToPath(url) : url.origin + url.pathname;
}

/** Reads a file now, so that a later worker finds the same bytes. @internal */
export async function located(file: Resource, name: string): Promise<Located> {
  if (file instanceof Uint8Array || file instanceof ArrayBuffer)
    return { name, bytes: new Uint8Array(file.slice(0)) };
  if (file instanceof Blob) {
    return {
      name: file instanceof File ? file.name : name,
      bytes: new Uint8Array(await file.arrayBuffer()),
    };
  }
  if (typeof file !== "string" && !(file instanceof URL)) {
    throw new TensormillError(`${name} must be a path, an address or bytes`);
  }
  const url = urlOf(file);
  try {
    return { name: nameOf(url), url: url.href, bytes: await download(url) };
  } catch (cause) {
    const why = cause instanceof Error ? cause.message : String(cause);
    throw new TensormillError(`${nameOf(url)}: ${why}`, { cause });
  }
}

/** @internal */
export async function download(url: URL): Promise<Uint8Array<ArrayBuffer>> {
  if (node && url.protocol === "file:") return new Uint8Array(await node.fs.promises.readFile(url));
  const response = await fetch(url);
  if (!response.ok) throw new Error(`the server answered HTTP ${response.status}`);
  return new Uint8Array(await response.arrayBuffer());
}

async function allOf(files: Record<string, Resource> = {}): Promise<Map<string, Uint8Array>> {
  const read = async ([name, file]: [string, Resource]): Promise<[string, Uint8Array]> => [
    name,
    (await located(file, name)).bytes,
  ];
  return new Map(await Promise.all(Object.entries(files).map(read)));
}

/** Ends the workers of objects that were dropped without being closed. */
const forgotten = new FinalizationRegistry((client: Client<Jobs>) => client.stop("it was dropped"));

/** Something that has a worker of its own. */
export abstract class Working {
  /** @internal */
  protected constructor(private readonly client: Client<Jobs>) {
    forgotten.register(this, client);
  }

  /** `this` stays alive until the job is over. @internal */
  protected run: Client<Jobs>["run"] = (name, argument) =>
    this.client.run(name, argument).finally(() => this);

  /** Ends its worker and frees its memory. Any later call starts a new worker. */
  close(): void {
    this.client.stop("it was closed");
  }
}

/** Starts a worker with a first job. Paths in a recipe start from `base`. @internal */
export async function start<Name extends keyof Jobs>(
  first: Name,
  opening: Omit<Opening, "terms">,
  options: HostOptions,
  base = urlOf("./").href,
): Promise<[Client<Jobs>, ReturnType<Jobs[Name]>]> {
  const limits = Object.entries(options.limits ?? {}).map(
    ([name, it]) => [name, String(it)] as const,
  );
  const [plugins, files] = await Promise.all([allOf(options.plugins), allOf(options.files)]);
  const terms: Terms = { base, limits: Object.fromEntries(limits), plugins, files };
  const client = new Client<Jobs>({
    script: new URL("worker.js", assets),
    opening: { ...opening, terms },
    warn: options.onWarning ?? ((message) => console.warn("tensormill: %s", message)),
    showProgress: (progress) => progress && options.onProgress?.(progress),
  });
  try {
    return [client, (await client.run(first, {} as never)) as ReturnType<Jobs[Name]>];
  } catch (error) {
    client.stop("it failed");
    throw error;
  }
}

/** @internal */
export function wholeNumber(name: string, value: number): number {
  if (Number.isSafeInteger(value) && value >= 0) return value;
  throw new TensormillError(`${name} must be a whole number from 0 up, not ${value}`);
}

/** Refuses a misspelt option, which would otherwise mean its default. @internal */
export function checkOptions(options: object, more: string[] = []): void {
  const known = [...more, "limits", "plugins", "files", "onWarning", "onProgress"];
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown)
    throw new TensormillError(`there is no option '${unknown}'; choose from ${known.join(", ")}`);
}

/** `JSON.stringify` alone would make NaN and infinity null, which reads as a setting left out. */
export function toJson(settings: unknown): string {
  return JSON.stringify(settings, (key, value: unknown) => {
    const isExact = typeof value === "bigint" && Number.isSafeInteger(Number(value));
    if (isExact) return Number(value);
    if (typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value)))
      throw new TensormillError(`'${key}' is ${value}, which a setting cannot be`);
    return value;
  });
}
