// Files that were dropped or picked.

import { type Entry, type Part, type Probed, type Store, Tree } from "./source.js";

export class FileSource implements Store {
  private readonly tree: Tree;

  constructor(private readonly files: Map<string, Blob>) {
    if (typeof FileReaderSync === "undefined")
      throw new Error("in Node, open a dataset by its path");
    this.tree = new Tree(files.keys());
  }

  probe(key: string): Probed | undefined {
    return this.files.get(key);
  }

  fetch(key: string, start: number, stop: number): Part {
    try {
      const slice = this.files.get(key)?.slice(start, stop) ?? new Blob();
      return { start, bytes: new Uint8Array(new FileReaderSync().readAsArrayBuffer(slice)) };
    } catch (cause) {
      throw new Error("it has changed or gone since it was opened; open it again", { cause });
    }
  }

  list(folder: string): Entry[] {
    return this.tree.list(folder);
  }
}
