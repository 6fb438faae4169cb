// Calling a component that jco has transpiled. `engine/src/guest.rs` is the other side.

import type { Grant } from "../../engine/pkg/engine";
import { Breach, Capability } from "./device";

type Methods = Record<string, ((...values: unknown[]) => unknown) | undefined>;

export type Instantiate = (
  core: (file: string) => WebAssembly.Module | undefined,
  imports: object,
) => Record<string, Record<string, unknown> | undefined>;

/** The resource that each role exports. */
const RESOURCES: Record<string, string> = {
  sampler: "Planner",
  "graph-sampler": "Sampler",
  "perf-lookup": "Source",
  statistics: "Accumulator",
  transform: "Transformer",
  "device-transform": "Transformer",
};
const MOST_MESSAGES = 100;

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
    readonly create: Instantiate,
    readonly modules: Map<string, WebAssembly.Module>,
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

  constructor(
    private readonly guest: Guest,
    private readonly role: string,
  ) {
    const log = {
      write: (message: string) => {
        if (this.messages++ < MOST_MESSAGES) console.info("%s", message);
      },
      panicking: (message: string) => (this.panic = message),
    };
    const imports = {
      "tensormill:data/log": log,
      "tensormill:data/device": { Buffer: this.capability.Buffer },
    };
    const all = this.guarded(() => guest.create((file) => guest.modules.get(file), imports));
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
    return new Failure(
      error instanceof Breach ? "breach" : "trap",
      message.replace(/^wasm trap: /, ""),
    );
  }
}
