// The command, Python, servers, and a page that must stay on its origin and throw nothing.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import process from "node:process";
import { createInterface } from "node:readline";

import { test as base, expect } from "@playwright/test";

export { expect };

const { TENSORMILL_COMMAND, TENSORMILL_FIXTURES, TENSORMILL_PYTHON } = process.env;
export const PUSHT = `${TENSORMILL_FIXTURES}/data/episodes/pusht_cchi_v7_replay.zarr`;
export const MAIN_JOB = ["--window=state=0", "--window=action=0:16", "--normalize=mean-std"];

export function needsRealData() {
  base.skip(!TENSORMILL_FIXTURES, "needs TENSORMILL_FIXTURES");
}

export function component(name) {
  const folder = name.startsWith("misbehaving") ? "tests/plugins" : "components";
  return path.resolve(`../${folder}/built/${name}.wasm`);
}

export function tensormill(...words) {
  return JSON.parse(execFileSync(TENSORMILL_COMMAND, [...words, "--json"], { stdio: "pipe" }));
}

/** Runs a line that the page has shown, as a shell would. */
export function shell(line, cwd) {
  const PATH = `${path.dirname(TENSORMILL_COMMAND)}${path.delimiter}${process.env.PATH}`;
  const options = { cwd, stdio: "pipe", env: { ...process.env, PATH } };
  return JSON.parse(execFileSync("sh", ["-c", `${line} --json`], options));
}

export function python(source, cwd) {
  return String(execFileSync(TENSORMILL_PYTHON, ["-c", source], { cwd }));
}

/** Answers as a plain static host does, with ranges and, if asked, index pages. */
export function staticFiles(root, { lists = false } = {}) {
  const types = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
    ".wasm": "application/wasm",
  };
  return (request, response) => {
    const file = path.join(root, decodeURIComponent(request.url));
    const stats = fs.statSync(file, { throwIfNoEntry: false });
    if (stats?.isDirectory() && lists) {
      const link = (it) =>
        `<li><a href="${encodeURIComponent(it.name)}${it.isDirectory() ? "/" : ""}">x</a>`;
      const links = fs.readdirSync(file, { withFileTypes: true }).map(link);
      response.writeHead(200, { "Content-Type": "text/html" });
      return response.end(`<a href="../">up</a><a href="?C=N">sort</a>${links.join("\n")}`);
    }
    if (!stats?.isFile())
      return response.writeHead(404, { "Content-Type": "text/html" }).end("<h1>Not found");
    const bytes = fs.readFileSync(file);
    const [, first, last] = /bytes=(\d+)-(\d+)/.exec(request.headers.range) ?? [];
    response.setHeader("Content-Type", types[path.extname(file)] ?? "application/octet-stream");
    if (first === undefined) return response.setHeader("Content-Length", bytes.length).end(bytes);
    const part = bytes.subarray(+first, +last + 1);
    const range = `bytes ${first}-${+first + part.length - 1}/${bytes.length}`;
    response.writeHead(206, { "Content-Range": range, "Content-Length": part.length }).end(part);
  };
}

export const test = base.extend({
  /** The origins that the page may reach besides its own. */
  // eslint-disable-next-line no-empty-pattern
  opened: ({}, use) => use([]),

  page: async ({ page, context, opened }, use) => {
    const [origins, errors] = [new Set(), []];
    context.on("request", (request) => origins.add(new URL(request.url()).origin));
    page.on("pageerror", (error) => errors.push(error));
    page.on("dialog", (dialog) => errors.push(dialog.message()));
    await use(page);
    expect(errors).toEqual([]);
    for (const origin of opened) origins.delete(origin);
    expect(origins.size).toBeLessThanOrEqual(1);
  },

  // eslint-disable-next-line no-empty-pattern
  folder: async ({}, use, info) => {
    fs.mkdirSync(info.outputPath(), { recursive: true });
    await use(info.outputPath());
  },

  /** Starts `tensormill view`, and returns the address that it prints. */
  // eslint-disable-next-line no-empty-pattern
  view: async ({}, use) => {
    const children = [];
    await use(async (...words) => {
      const child = spawn(TENSORMILL_COMMAND, ["view", "--no-open", ...words], {
        stdio: ["ignore", "pipe", "inherit"],
      });
      children.push(child);
      return (await once(createInterface(child.stdout), "line"))[0];
    });
    children.forEach((child) => child.kill());
  },

  /** Starts a server on loopback, and returns its origin. */
  // eslint-disable-next-line no-empty-pattern
  serve: async ({}, use) => {
    const servers = [];
    await use(async (handler) => {
      const server = http.createServer(handler).listen(0, "127.0.0.1");
      servers.push(server);
      await once(server, "listening");
      return `http://127.0.0.1:${server.address().port}`;
    });
    servers.forEach((server) => server.close().closeAllConnections());
  },

  /** The built folder, on a plain static host and below its root. */
  site: async ({ serve }, use) => {
    const { dir, base } = path.parse(path.resolve(process.env.TENSORMILL_SITE ?? "dist"));
    await use(`${await serve(staticFiles(dir))}/${base}/index.html`);
  },
});

export const button = (page, name) => page.getByRole("button", { name, exact: true });
export const card = (page, name) => page.getByRole("region", { name, exact: true });
export const digest = (page) => page.getByLabel("Digest");

export async function pick(page, label, files) {
  const chooser = page.waitForEvent("filechooser");
  await button(page, label).click();
  await (await chooser).setFiles(files);
}

/** Drops real files or folders, as a file manager does. */
export async function drop(page, ...files) {
  const session = await page.context().newCDPSession(page);
  const data = { items: [], files, dragOperationsMask: 1 };
  for (const type of ["dragEnter", "dragOver", "drop"]) {
    await session.send("Input.dispatchDragEvent", { type, x: 600, y: 400, data });
  }
}

/** Python that leaves `state`, `action` and `ends` of three episodes, and a way to store them. */
export const ARRAYS = `
import numpy as np, zarr, shutil, os, warnings
warnings.simplefilter("ignore")
rng = np.random.default_rng(0)
state, action = rng.normal(3, 2, (203, 7)), rng.integers(-99, 99, (203, 3)).astype("i2")
ends = np.array([70, 75, 203])
def store(name, version=2, **options):
    root = zarr.open_group(name, mode="w", zarr_format=version)
    for key, values in {"state": state, "action": action}.items():
        root.create_array(f"data/{key}", data=values, chunks=(23, values.shape[1]), **options)
    root.create_array("meta/episode_ends", data=ends)
`;
