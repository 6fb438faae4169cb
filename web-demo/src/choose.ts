// The ways in which a user names a dataset.

import type { Choice } from "./connection";
import type { Edit } from "./worker/protocol";

export const DEMO = "demo";
const DROPPED = "dropped:";
/** The files that say nothing without the rest of their dataset. */
const PARTS =
  /^((info|stats|modality|zarr)\.json|(episodes|episodes_stats|tasks)\.(jsonl|parquet)|(episode_|file-)\d+\.(parquet|mp4)|\.z(array|attrs|group|metadata)|graph\.toml)$/;

/** Stands for files in the page's address. Others of the same name get another. */
export function addressOfFiles({ name, origin }: Choice): string {
  const files = origin.kind === "files" ? [...origin.files.values()] : [];
  const sum = (of: (file: File) => number): string =>
    files.reduce((sum, file) => (sum + of(file)) % 2 ** 48, 0).toString(36);
  return `${DROPPED}${sum((it) => it.size)}-${sum((it) => it.lastModified)}:${name}`;
}

/** What must be dropped again, if the page's address stands for files. */
export function droppedName(source: string): string | undefined {
  return source.startsWith(DROPPED) ? source.replace(/^dropped:([\w-]+:)?/, "") : undefined;
}

/** Why a choice did not open. One file of a dataset is read as something else, which misleads. */
export function explained({ name }: Choice, cause: string): string {
  if (PARTS.test(name)) return `${name} is one file of a dataset; pick that dataset's folder`;
  const hint = "; if it is one file of a dataset, pick that dataset's folder";
  return /\.(json|parquet)$/i.test(name) ? cause + hint : cause;
}

/** The choice that the page's address makes, or else the one that `tensormill view` has made. */
export function fromAddress(source: string): Choice | undefined {
  if (source === DEMO)
    return { name: "Synthetic demo", path: "", edits: [], origin: { kind: "demo" } };
  if (source.startsWith(DROPPED)) return undefined;
  if (source !== "") {
    const url = URL.parse(source, location.href);
    const name = decoded(url?.pathname.split("/").findLast(Boolean) ?? source);
    const path = url?.href ?? source;
    return { name, path, edits: [], origin: { kind: "url", url: path } };
  }
  const tag = document.querySelector<HTMLMetaElement>("meta[name=dataset]");
  const served = new URLSearchParams(tag?.content);
  const name = served.get("name");
  if (name === null) return undefined;
  const url = new URL(`dataset/${encodeURIComponent(name)}`, location.href).href;
  const edits = JSON.parse(served.get("edits") ?? "[]") as Edit[];
  return { name, path: served.get("path") ?? name, edits, origin: { kind: "url", url } };
}

function decoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

export function fromPicker(files: File[]): Choice {
  return fromFiles(files.map((file) => [file.webkitRelativePath || file.name, file]));
}

/** Call it during the drop event, after which the browser withdraws the items. */
export async function fromDrop(
  transfer: DataTransfer,
  onFile: (count: number) => void,
): Promise<Choice> {
  const entries = [...transfer.items].flatMap((item) => item.webkitGetAsEntry() ?? []);
  if (entries.length === 0) return fromPicker([...transfer.files]);
  const files: [string, File][] = [];
  const collect = async (entry: FileSystemEntry): Promise<void> => {
    if (entry.isFile) {
      const file = await new Promise<File>((...settle) =>
        (entry as FileSystemFileEntry).file(...settle),
      );
      return onFile(files.push([entry.fullPath.slice(1), file]));
    }
    const reader = (entry as FileSystemDirectoryEntry).createReader();
    for (;;) {
      const some = await new Promise<FileSystemEntry[]>((...settle) =>
        reader.readEntries(...settle),
      );
      if (some.length === 0) return;
      await Promise.all(some.map(collect));
    }
  };
  await Promise.all(entries.map(collect));
  return fromFiles(files);
}

/** One file or one folder is the dataset. Several are taken for a folder's contents. */
function fromFiles(files: [string, File][]): Choice {
  const [top, ...others] = new Set(files.map(([path]) => path.split("/")[0]));
  const name = top !== undefined && others.length === 0 ? top : undefined;
  const keyed = files.map(
    ([path, file]) => [name ? path.slice(name.length + 1) : path, file] as const,
  );
  return {
    name: name ?? "files",
    path: name ?? ".",
    edits: [],
    origin: { kind: "files", files: new Map(keyed) },
  };
}
