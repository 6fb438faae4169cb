// The engine's host, and loading the components that its jobs ask for.

import { Host } from "#engine";

import { node } from "../node.js";
import type { Terms } from "../protocol.js";
import { type Caps, loadBuiltin, loadPlugin } from "./load.js";
import { listener } from "./notices.js";
import { request } from "./requests.js";

/** The build puts in the names of the built-ins that a recipe may use as steps. */
declare const STEPS: string[];
const MOST_FILE_BYTES = 128e6;

/** What the engine asks of its worker. */
interface Surroundings {
  file(path: string): Uint8Array;
  plugin(name: string): Uint8Array | undefined;
  builtins(): string[];
}

export class Components {
  readonly host: Host;
  /** The plugins that recipes may use, by name. */
  readonly plugins: Map<string, Uint8Array>;

  constructor({ base, limits = {}, plugins = new Map(), files }: Partial<Terms> = {}) {
    this.plugins = plugins;
    const surroundings: Surroundings = {
      file: (path) => files?.get(path) ?? read(path, base),
      plugin: (name) => plugins.get(name),
      builtins: () => STEPS,
    };
    this.host = new Host(JSON.stringify(limits), listener, surroundings);
  }

  /** Runs a job of the engine, and again whenever it has lacked a component. */
  async run<T>(job: () => T): Promise<T> {
    for (;;) {
      try {
        const outcome = job();
        if (!this.host.wanted()) return outcome;
      } catch (error) {
        if (typeof error !== "string" || !this.host.wanted()) throw error;
      }
      await this.supply();
    }
  }

  private async supply(): Promise<void> {
    const { name, bytes } = this.host.wanted() as { name: string; bytes?: Uint8Array };
    const caps = this.host.caps() as Caps;
    try {
      const loaded = bytes
        ? { bytes, guest: await loadPlugin(name, bytes, caps) }
        : await loadBuiltin(name, caps);
      this.host.supply(loaded.bytes, loaded.guest);
    } finally {
      this.host.supply(new Uint8Array(), undefined);
    }
  }
}

/** A recipe from a server gets only files from that server's origin, and never from the disk. */
function read(path: string, base?: string): Uint8Array {
  if (base === undefined) throw new Error("there are no files here");
  if (node && base.startsWith("file:")) {
    const file = node.path.resolve(node.url.fileURLToPath(new URL(".", base)), path);
    const facts = node.fs.statSync(file);
    if (!facts.isFile() || facts.size > MOST_FILE_BYTES)
      throw new Error("it is no file, or has over 128 MB");
    return node.fs.readFileSync(file);
  }
  const url = new URL(path, base);
  if (url.origin !== new URL(base).origin) {
    throw new Error("it lies on another server; give it among the option `files`");
  }
  const { status, bytes } = request("GET", url);
  if (status !== 200) throw new Error(`the server answered HTTP ${status}`);
  return bytes;
}
