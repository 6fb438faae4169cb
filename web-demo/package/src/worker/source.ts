// A tree of files for the engine to read. Everything here is synchronous, as only a worker may be.

export interface Entry {
  name: string;
  isFolder: boolean;
}

export interface Source {
  /** Nothing, if the key is absent or a folder. */
  size(key: string): number | undefined;
  read(key: string, offset: number, into: Uint8Array): void;
  list(folder: string): Entry[];
}

/** The engine knows this by its name. */
export class NoListing extends Error {
  override name = "NoListing";
}

/** A range of a file. It may reach further than was asked for. */
export interface Part {
  start: number;
  bytes: Uint8Array;
}

/** A file's size and, if that came along, its beginning. */
export interface Probed {
  size: number;
  first?: Part;
}

/** Files that are slow to reach. */
export interface Store {
  probe(key: string): Probed | undefined;
  /** Like `probe`, but without blocking. It gives nothing if anything is amiss. */
  probeAhead?(key: string): Promise<Probed | undefined>;
  fetch(key: string, start: number, stop: number): Part;
  list(folder: string): Entry[];
}

export const BLOCK_BYTES = 64 << 10;
const CACHE_BYTES = 16 << 20;
const CACHED_PARTS = 4096;
const MOST_FILES_AHEAD = 1024;
const REQUESTS_AT_ONCE = 6;

/** Readers make dozens of tiny reads, so this reads whole blocks and keeps the latest. */
export class CachedSource implements Source {
  private readonly sizes = new Map<string, number | undefined>();
  /** The latest last. */
  private readonly parts: (Part & { key: string })[] = [];
  private cachedBytes = 0;
  private readonly fieldsRead = new Set<string>();

  constructor(private readonly store: Store) {}

  size(key: string): number | undefined {
    if (!this.sizes.has(key)) this.note(key, this.store.probe(key));
    return this.sizes.get(key);
  }

  /**
   * Fetches a small Zarr array's chunks side by side. The engine would ask for one at a time, and
   * wait for each. It also reports whatever goes wrong, so this does not.
   */
  async readAhead(field: string, onProgress: (fraction: number) => void): Promise<void> {
    const isArray = (key: string): boolean =>
      this.sizes.get(`${key}/.zarray`) !== undefined ||
      this.sizes.get(`${key}/zarr.json`) !== undefined;
    const folder = [field, `data/${field}`].find(isArray);
    if (folder === undefined || !this.store.probeAhead || this.fieldsRead.has(field)) return;
    this.fieldsRead.add(field);
    let keys: string[];
    try {
      const chunks = this.list(folder).filter((it) => !it.isFolder && /^\d/.test(it.name));
      keys = chunks.map(({ name }) => `${folder}/${name}`).slice(0, MOST_FILES_AHEAD);
    } catch {
      return;
    }
    const total = keys.length;
    const work = async (): Promise<void> => {
      for (let key; (key = keys.shift()) !== undefined;) {
        const file = await this.store.probeAhead?.(key);
        if (file) this.note(key, file);
        onProgress(1 - keys.length / total);
      }
    };
    await Promise.all(Array.from({ length: REQUESTS_AT_ONCE }, work));
  }

  read(key: string, offset: number, into: Uint8Array): void {
    const end = offset + into.length;
    for (let at = offset; at < end;) {
      const { start, bytes } = this.cached(key, at) ?? this.fetch(key, at, end);
      const piece = bytes.subarray(at - start, end - start);
      if (piece.length === 0) throw new Error(`it ends at byte ${at}, and should have ${end}`);
      into.set(piece, at - offset);
      at += piece.length;
    }
  }

  list(folder: string): Entry[] {
    return this.store.list(folder);
  }

  private note(key: string, file: Probed | undefined): void {
    this.sizes.set(key, file?.size);
    if (file?.first) this.keep(key, file.first);
  }

  private cached(key: string, at: number): Part | undefined {
    return this.parts.findLast(
      (part) => part.key === key && part.start <= at && at < part.start + part.bytes.length,
    );
  }

  private fetch(key: string, from: number, to: number): Part {
    const stop = Math.min(Math.ceil(to / BLOCK_BYTES) * BLOCK_BYTES, this.size(key) ?? 0);
    return this.keep(key, this.store.fetch(key, from - (from % BLOCK_BYTES), stop));
  }

  private keep(key: string, part: Part): Part {
    // Before adding, so that a whole file from a server that ignores ranges stays for a while.
    while (this.cachedBytes > CACHE_BYTES || this.parts.length >= CACHED_PARTS) {
      this.cachedBytes -= this.parts.shift()?.bytes.length ?? 0;
    }
    this.parts.push({ key, ...part });
    this.cachedBytes += part.bytes.length;
    return part;
  }
}

/** The folders that a set of keys spells out. */
export class Tree {
  private readonly folders = new Map<string, Map<string, boolean>>();

  constructor(keys: Iterable<string>) {
    for (const key of keys) {
      const names = key.split("/");
      names.forEach((name, depth) => {
        const folder = names.slice(0, depth).join("/");
        const entries = this.folders.get(folder) ?? new Map<string, boolean>();
        this.folders.set(folder, entries.set(name, depth < names.length - 1));
      });
    }
  }

  list(folder: string): Entry[] {
    return Array.from(this.folders.get(folder) ?? [], ([name, isFolder]) => ({ name, isFolder }));
  }
}
