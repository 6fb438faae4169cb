// The `device` capability: handles for the buffers that the engine holds during one call.

import type { Grant } from "#engine";

interface Range {
  source: bigint;
  target: bigint;
  length: bigint;
}

/** The guest has broken a rule of the capability. */
export class Breach extends Error {}

/** One instance's access to the device. */
export class Capability {
  private grant?: Grant;
  /** The handles of this call, and no others. */
  private ids = new Map<object, number>();
  readonly Buffer = bufferClass(this);

  /** Makes a call whose columns, given and returned, have buffers' ids as their data. */
  lend(grant: Grant, [columns, keys]: unknown[], call: (values: unknown[]) => unknown): unknown {
    this.grant = grant;
    try {
      const lent = (columns as { data: number }[]).map((column) => {
        const data = Object.create(this.Buffer.prototype) as object;
        return { ...column, data: this.adopt(data, column.data) };
      });
      const returned = call([lent, keys]) as { data: object }[];
      return returned.map((column) => ({ ...column, data: this.idOf(column.data) }));
    } finally {
      [this.grant, this.ids] = [undefined, new Map<object, number>()];
      grant.free();
    }
  }

  adopt(handle: object, id: number): object {
    this.ids.set(handle, id);
    return handle;
  }

  idOf(handle: object): number {
    const id = this.ids.get(handle);
    if (id === undefined) throw new Breach("it used a buffer from an earlier call");
    return id;
  }

  use<T>(request: (grant: Grant) => T): T {
    if (!this.grant) throw new Breach("it used the device outside `forward` and `inverse`");
    try {
      return request(this.grant);
    } catch (error) {
      throw typeof error === "string" ? new Breach(error) : error;
    }
  }
}

function bufferClass(device: Capability): { new (size: bigint): object; prototype: object } {
  return class Buffer {
    constructor(size: bigint) {
      device.adopt(
        this,
        device.use((grant) => grant.allocate(size)),
      );
    }

    size(): bigint {
      return device.use((grant) => grant.size(device.idOf(this)));
    }

    write(offset: bigint, data: Uint8Array): void {
      device.use((grant) => grant.write(device.idOf(this), offset, data));
    }

    copyFrom(from: object, ranges: Range[]): void {
      const flat = new BigUint64Array(ranges.length * 3);
      ranges.forEach(({ source, target, length }, at) =>
        flat.set([source, target, length], at * 3),
      );
      device.use((grant) => grant.copy(device.idOf(from), device.idOf(this), flat));
    }
  };
}
