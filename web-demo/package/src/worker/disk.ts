// Files on the disk, in Node.

import { node } from "../node.js";
import type { Entry, Part, Probed, Store } from "./source.js";

export class DiskSource implements Store {
  private readonly node = node as NonNullable<typeof node>;
  /** What each file was like when it was first seen. */
  private readonly versions = new Map<string, string>();

  constructor(private readonly root: string) {
    if (!this.node.fs.existsSync(root)) throw new Error(`${root}: there is no such file or folder`);
  }

  probe(key: string): Probed | undefined {
    try {
      const facts = this.node.fs.statSync(this.pathOf(key));
      this.versions.set(key, `${facts.size} ${facts.mtimeMs}`);
      return facts.isFile() ? { size: facts.size } : undefined;
    } catch (error) {
      const isAbsent = ["ENOENT", "ENOTDIR"].includes((error as { code?: string }).code ?? "");
      if (isAbsent && !this.isLink(key)) return undefined;
      throw error;
    }
  }

  fetch(key: string, start: number, stop: number): Part {
    const { fs } = this.node;
    const [file, bytes] = [fs.openSync(this.pathOf(key), "r"), new Uint8Array(stop - start)];
    try {
      const [count, facts] = [fs.readSync(file, bytes, 0, bytes.length, start), fs.fstatSync(file)];
      if (this.versions.get(key) !== `${facts.size} ${facts.mtimeMs}`) {
        throw new Error("it has changed since it was opened; open it again");
      }
      return { start, bytes: bytes.subarray(0, count) };
    } finally {
      fs.closeSync(file);
    }
  }

  list(folder: string): Entry[] {
    const { fs } = this.node;
    const isFolder = (key: string): boolean => {
      try {
        return fs.statSync(this.pathOf(key)).isDirectory();
      } catch {
        return false;
      }
    };
    const names = isFolder(folder) ? fs.readdirSync(this.pathOf(folder)) : [];
    return names.map((name) => ({ name, isFolder: isFolder(folder ? `${folder}/${name}` : name) }));
  }

  /** A link that leads nowhere is a lost file, and not an absent chunk. */
  private isLink(key: string): boolean {
    try {
      return this.node.fs.lstatSync(this.pathOf(key)).isSymbolicLink();
    } catch {
      return false;
    }
  }

  /** A dataset's own files name keys, so one may try to lead out of the folder. */
  private pathOf(key: string): string {
    if (key.split(/[/\\]/).includes("..")) throw new Error(`'${key}' leads out of the dataset`);
    return this.node.path.join(this.root, key);
  }
}
