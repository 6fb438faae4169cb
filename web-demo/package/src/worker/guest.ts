// Calling a component that jco has transpiled. `engine/src/guest.rs` is the other side.

import type { Grant } from "#engine";
import { printable } from "../text.js";
import { Breach, Capability } from "./device.js";

type Methods = Record<string, ((...values: unknown[]) => unknown) | undefined>;

export type Instantiate = (
  core: (file: string) => WebAssembly.Module | undefined,
  imports: object,
  instantiateCore: (
    module: WebAssembly.Module,
    imports: WebAssembly.Imports,
  ) => WebAssembly.Instance,
) => Record<string, Record<string, unknown> | undefined>;

export interface Core {
  module: WebAssembly.Module;
  memories: number;
  tables: number;
}

/** The resource that each role exports. */
const RESOURCES: Record<string, string> = {
  sampler: "Planner",
  "graph-sampler": "Sampler",
  "perf-lookup": "Source",
  statistics: "Accumulator",
  transform: "Transformer",
  "packed-transform": "Transformer",
  "device-transform": "Transformer",
};
const MOST_MESSAGES = 100;
const MOST_MESSAGE_LENGTH = 2000;
/** Of the tables and the core instances in one instance. Toolchains emit a handful. */
const MOST_TABLES = 8;
const MOST_CORES = 100;

class Failure extends Error {
  constructor(
    readonly kind: "refusal" | "panic" | "trap" | "breach",
    message: string,
    readonly field?: string,
  ) {
    super(message);
  }
}

export class Guest {
  constructor(
    readonly name: string,
    readonly create: Instantiate,
    readonly cores: Map<string, Core>,
    readonly watch?: (isCalling: boolean) => void,
  ) {}

  instantiate(role: string): Instance {
    return new Instance(this, role);
  }
}

class Instance {
  private readonly capability = new Capability();
  private readonly exports: Record<string, unknown>;
  private resource?: unknown;
  private panic?: string;
  private messages = 0;
  private memory?: WebAssembly.Memory;
  private countedBytes = 0;
  private readonly parts = { cores: 0, memories: 0, tables: 0 };

  constructor(
    private readonly guest: Guest,
    private readonly role: string,
  ) {
    const log = {
      write: (message: string) => {
        if (this.messages++ >= MOST_MESSAGES) return;
        const line = `[${guest.name}] ${message.slice(0, MOST_MESSAGE_LENGTH)}`;
        console.warn("%s", printable(line).replaceAll("\n", " "));
      },
      panicking: (message: string) => (this.panic = message),
    };
    const imports = {
      "tensormill:data/log": log,
      "tensormill:data/device": { Buffer: this.capability.Buffer },
    };
    const all = this.guarded(() =>
      guest.create(
        (file) => guest.cores.get(file)?.module,
        imports,
        (module, given) => this.start(module, given),
      ),
    );
    const name = Object.keys(all).find((name) => name.startsWith(`tensormill:data/${role}@`));
    this.exports = all[name ?? ""] ?? {};
  }

  /** `create` makes the role's resource, which has every method but `describe`. */
  call(name: string, values: unknown[], grant?: Grant): unknown {
    const type = this.exports[RESOURCES[this.role] ?? ""];
    const owner = name === "describe" ? this.exports : name === "create" ? type : this.resource;
    const method = (owner as Methods | undefined)?.[name];
    if (!method) throw new Failure("breach", `its ${this.role} interface lacks '${name}'`);
    const call = (given: unknown[]): unknown => method.apply(owner, given);
    const result = this.guarded(() =>
      grant ? this.capability.lend(grant, values, call) : call(values),
    );
    if (name !== "create") return result;
    this.resource = result;
  }

  /** The bytes that its memory has grown by since this was last asked. */
  growth(): number {
    const earlier = this.countedBytes;
    this.countedBytes = this.memory?.buffer.byteLength ?? 0;
    return this.countedBytes - earlier;
  }

  /** Only a memory that is exported can be measured. */
  private start(module: WebAssembly.Module, imports: WebAssembly.Imports): WebAssembly.Instance {
    const [{ parts }, core] = [
      this,
      [...this.guest.cores.values()].find((it) => it.module === module),
    ];
    parts.memories += core?.memories ?? 0;
    parts.tables += core?.tables ?? 0;
    if (++parts.cores > MOST_CORES || parts.memories > 1 || parts.tables > MOST_TABLES) {
      throw new Breach(
        `in JavaScript it may have one memory, ${MOST_TABLES} tables and ${MOST_CORES} modules`,
      );
    }
    const instance = new WebAssembly.Instance(module, imports);
    this.memory ??= Object.values(instance.exports).find((it) => it instanceof WebAssembly.Memory);
    if (parts.memories > 0 && !this.memory) throw new Breach("it does not export its memory");
    return instance;
  }

  private guarded<T>(work: () => T): T {
    this.guest.watch?.(true);
    try {
      return work();
    } catch (error) {
      throw this.explain(error);
    } finally {
      this.guest.watch?.(false);
    }
  }

  private explain(error: unknown): Failure {
    const { payload } = error as { payload?: { message: string; field?: string } };
    if (payload) return new Failure("refusal", payload.message, payload.field);
    if (this.panic !== undefined) return new Failure("panic", this.panic);
    const message = error instanceof Error ? error.message : String(error);
    if (error instanceof Breach) return new Failure("breach", message);
    const hint = message.includes("unreachable") ? ", as it also does at its memory limit" : "";
    return new Failure("trap", message.replace(/^wasm trap: /, "") + hint);
  }
}
