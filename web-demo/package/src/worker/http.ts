// Files on a web server, read with range requests.

import { node } from "../node.js";
import type { Listener } from "./notices.js";
import { type Response, request, requestAhead } from "./requests.js";
import {
  BLOCK_BYTES,
  type Entry,
  NoListing,
  type Part,
  type Probed,
  type Store,
  Tree,
} from "./source.js";

const FIRST_BLOCK = `bytes=0-${BLOCK_BYTES - 1}`;
const CHUNK_KEY = /(^|\/)\d+(\.\d+)*$/;

class Reply {
  readonly status: number;
  readonly bytes: Uint8Array;

  constructor(private readonly response: Response) {
    [this.status, this.bytes] = [response.status, response.bytes];
  }

  get isPage(): boolean {
    return this.header("Content-Type")?.startsWith("text/html") ?? false;
  }

  get text(): string {
    return new TextDecoder().decode(this.bytes);
  }

  header(name: string): string | undefined {
    return this.response.headers.get(name.toLowerCase());
  }
}

export class HttpSource implements Store {
  private readonly root: URL;
  /** What consolidated metadata says of the folders, once the server has refused to list one. */
  private described?: { tree: Tree; groups: Set<string> };

  constructor(
    url: string,
    private readonly listener: Listener,
  ) {
    this.root = new URL(url);
  }

  probe(key: string): Probed | undefined {
    const reply = this.request("GET", key, FIRST_BLOCK);
    // Servers answer for a folder in many ways. What is wrong shows once its files are asked for.
    if (key === "" && (reply.isPage || reply.status === 403)) return undefined;
    if (reply.status === 416) return { size: 0 };
    if (reply.status === 404) {
      if (this.described && CHUNK_KEY.test(key)) {
        this.listener.warn("some chunks are absent (HTTP 404), and read as the fill value");
      }
      return undefined;
    }
    return this.probed(key, reply);
  }

  async probeAhead(key: string): Promise<Probed | undefined> {
    try {
      return this.probed(
        key,
        new Reply(await requestAhead("GET", this.urlOf(key).href, FIRST_BLOCK)),
      );
    } catch {
      return undefined;
    }
  }

  fetch(key: string, start: number, stop: number): Part {
    return partOf(this.request("GET", key, `bytes=${start}-${stop - 1}`), start, stop);
  }

  list(folder: string): Entry[] {
    if (!this.described) {
      const key = folder === "" ? "/" : `${folder}/`;
      const reply = this.request("GET", key);
      const entries =
        reply.status === 200 && reply.isPage ? linksIn(reply.text, this.urlOf(key)) : [];
      // Below the root, a folder may well be empty.
      if (entries.length > 0 || (reply.status === 200 && folder !== "")) return entries;
      this.described = this.consolidated();
    }
    if (this.described.groups.has(folder)) return this.described.tree.list(folder);
    throw new NoListing(
      "the server has no such file, or does not list folders; check the address, or give it a " +
        "zipped store or one with consolidated metadata",
    );
  }

  private consolidated(): { tree: Tree; groups: Set<string> } {
    const read = (key: string): unknown => {
      const reply = this.request("GET", key);
      return reply.status === 200 && !reply.isPage ? JSON.parse(reply.text) : undefined;
    };
    type Listed = { metadata?: object } | undefined;
    const v2 = (read(".zmetadata") as Listed)?.metadata;
    const v3 = v2
      ? undefined
      : (read("zarr.json") as { consolidated_metadata: Listed } | undefined);
    const nodes = Object.keys(v3?.consolidated_metadata?.metadata ?? {});
    const keys = v2 ? Object.keys(v2) : nodes.map((node) => `${node}/zarr.json`);
    // Only a group has nodes below it.
    const parents = keys.flatMap((key) => {
      const names = key.split("/").slice(0, -1);
      return names.map((_, depth) => names.slice(0, depth).join("/"));
    });
    const emptyGroups = keys.flatMap((key) => /^(.*)\/\.zgroup$/.exec(key)?.[1] ?? []);
    return { tree: new Tree(keys), groups: new Set([...parents, ...emptyGroups]) };
  }

  private probed(key: string, reply: Reply): Probed {
    const size = reply.status === 206 ? this.sizeOf(key, reply) : reply.bytes.length;
    return { size, first: partOf(reply, 0, Math.min(size, BLOCK_BYTES)) };
  }

  private sizeOf(key: string, reply: Reply): number {
    const total = /\/(\d+)$/.exec(reply.header("Content-Range") ?? "")?.[1];
    const size = total ?? this.request("HEAD", key).header("Content-Length");
    if (size === undefined) throw new Error("the server does not say how long the file is");
    return Number(size);
  }

  private urlOf(key: string): URL {
    const url = new URL(this.root);
    const path = key.replace(/^\//, "").split("/").map(encodeURIComponent).join("/");
    if (key !== "") url.pathname = `${url.pathname.replace(/\/$/, "")}/${path}`;
    return url;
  }

  private request(method: string, key: string, range?: string): Reply {
    try {
      return new Reply(request(method, this.urlOf(key), range));
    } catch (cause) {
      const isForeign = !node && this.root.origin !== location.origin;
      const hint = isForeign ? "and that it allows other origins (CORS)" : "and open it again";
      const message = `the request failed or was cut short; check that the server is up, ${hint}`;
      throw new Error(message, { cause });
    }
  }
}

function partOf(reply: Reply, start: number, stop: number): Part {
  const { status, bytes } = reply;
  if (status !== 200 && status !== 206) {
    const isPlain = reply.header("Content-Type")?.startsWith("text/plain");
    const said = isPlain && bytes.length > 0 ? ` (${reply.text.slice(0, 200).trim()})` : "";
    throw new Error(
      `the server answered HTTP ${status}${said}; only 404 means that a file is absent`,
    );
  }
  if (reply.isPage) {
    throw new Error("the server sent a web page in place of the file; does it want a login?");
  }
  const claimed = /^bytes (\d+)-/.exec(reply.header("Content-Range") ?? "")?.[1];
  const first = status === 200 ? 0 : Number(claimed ?? start);
  if (first > start || first + bytes.length < stop) {
    throw new Error(
      `the server sent ${bytes.length} bytes from ${first} on, for ${start} to ${stop}`,
    );
  }
  return { start: first, bytes };
}

/** The entries of a server's index page. */
function linksIn(page: string, folder: URL): Entry[] {
  const entries = new Map<string, boolean>();
  for (const [, href = ""] of page.matchAll(/<a\s[^>]*?href=["']([^"']*)["']/gi)) {
    const url = URL.parse(href.replaceAll("&amp;", "&"), folder.href);
    if (url?.origin !== folder.origin || !url.pathname.startsWith(folder.pathname)) continue;
    const [, name, slash] = /^([^/]+)(\/?)$/.exec(url.pathname.slice(folder.pathname.length)) ?? [];
    if (name !== undefined) entries.set(decodeURIComponent(name), slash === "/");
  }
  return Array.from(entries, ([name, isFolder]) => ({ name, isFolder }));
}
