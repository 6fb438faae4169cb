// Datasets by address, from servers that behave in every way, and the server of `tensormill view`.

import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import { text } from "node:stream/consumers";

import {
  ARRAYS,
  MAIN_JOB,
  button,
  digest,
  expect,
  python,
  staticFiles,
  tensormill,
  test,
} from "./support.js";

const CHUNK = "/d.zarr/data/state/1.0";
const answer = (status, type, body) => (_, response) =>
  response.writeHead(status, { "Content-Type": type }).end(body);

/** Opens a dataset from another origin, which exposes no header, and goes to its batches. */
async function open({ page, site, serve, opened }, name, handler) {
  const origin = await serve((request, response) => {
    response.setHeader("Access-Control-Allow-Origin", "*");
    handler(request, response);
  });
  opened.push(origin);
  await page.goto("about:blank");
  await page.goto(`${site}#view=batch`);
  await page.getByLabel("Dataset address").fill(`${origin}/${name}`);
  await button(page, "Open address").click();
}

test("index pages, consolidated metadata and servers without ranges all work", async ({
  page,
  site,
  serve,
  opened,
  folder,
}) => {
  python(
    `${ARRAYS}
store("d.zarr"); np.savez("d.npz", unused=np.zeros(99_000), state=state, action=action, episode_ends=ends)
for version in (2, 3):
    store(f"v{version}.zarr", version); zarr.consolidate_metadata(f"v{version}.zarr")`,
    folder,
  );
  const expected = tensormill("batches", `${folder}/d.zarr`, ...MAIN_JOB).digest;
  const [plain, listing] = [staticFiles(folder), staticFiles(folder, { lists: true })];
  const withoutRanges = (request, response) =>
    delete request.headers.range && listing(request, response);
  const cases = [
    ["d.zarr", listing],
    ["d.zarr/", withoutRanges],
    ["d.npz", plain],
    ["d.npz", withoutRanges],
    ["v2.zarr", plain],
    ["v3.zarr", plain],
  ];
  for (const [name, handler] of cases) {
    await open({ page, site, serve, opened }, name, handler);
    await expect(digest(page), name).toHaveText(expected);
  }
  await open({ page, site, serve, opened }, "d.zarr", plain);
  await expect(page.getByRole("alert")).toContainText("does not list folders");
});

test("only 404 means that a chunk is absent", async ({ page, site, serve, opened, folder }) => {
  python(`${ARRAYS}\nstore("d.zarr")`, folder);
  const [files, bytes] = [staticFiles(folder, { lists: true }), fs.readFileSync(folder + CHUNK)];
  const short = (isHonest) => (_, response) => {
    const length = isHonest ? 100 : bytes.length;
    response.setHeader("Access-Control-Expose-Headers", "*");
    response.writeHead(206, {
      "Content-Range": `bytes 0-${length - 1}/${bytes.length}`,
      "Content-Length": length,
    });
    response.write(bytes.subarray(0, 100), () => response.socket.end());
  };
  for (const [handler, cause] of [
    [
      answer(403, "text/plain", "expired"),
      "the server answered HTTP 403 (expired); only 404 means",
    ],
    [answer(500, "text/html", "<p>"), "the server answered HTTP 500; only 404 means"],
    [answer(200, "text/html", "<p>Log in"), "the server sent a web page in place of the file"],
    [short(true), "the server sent 100 bytes from 0 on"],
    [short(false), "the request failed or was cut short"],
  ]) {
    const broken = (request, response) =>
      (request.url === CHUNK ? handler : files)(request, response);
    await open({ page, site, serve, opened }, "d.zarr", broken);
    await expect(page.getByRole("alert").first()).toContainText(`chunk data/state/1.0: ${cause}`);
  }

  fs.rmSync(folder + CHUNK);
  await open({ page, site, serve, opened }, "d.zarr", files);
  await expect(page.getByText("field 'state': 1 of 9 chunks are absent")).toBeVisible();
  await expect(digest(page)).toHaveText(
    tensormill("batches", `${folder}/d.zarr`, ...MAIN_JOB).digest,
  );
});

test("a server that forbids other origins is named as the cause", async ({
  page,
  site,
  serve,
  opened,
  folder,
}) => {
  opened.push(await serve(staticFiles(folder)));
  await page.goto(`${site}#data=${opened[0]}/d.npz`);
  await expect(page.getByRole("alert")).toContainText("allows other origins (CORS)");
});

test("tensormill view serves its dataset, and nothing else to nobody else", async ({
  folder,
  view,
}) => {
  python(`${ARRAYS}\nstore("d.zarr")`, folder);
  fs.writeFileSync(`${folder}/secret`, "secret");
  fs.symlinkSync(`${folder}/secret`, `${folder}/d.zarr/.link`);
  const [address, following] = [
    await view(`${folder}/d.zarr`),
    await view(`${folder}/d.zarr`, "--follow-links"),
  ];
  const get = async (path, options = {}, { hostname, port, pathname } = new URL(address)) => {
    const [response] = await once(
      http.request({ hostname, port, path: pathname + path.slice(1), ...options }).end(),
      "response",
    );
    return [response.statusCode, await text(response)];
  };
  expect(address).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/[0-9a-f]{32}\/$/);
  const [token, other] = [address, following].map((it) => new URL(it).pathname);
  for (const start of ["/", other, `${token.slice(0, -2)}/`, `/x${token}`]) {
    for (const path of ["", "page.js", "dataset/d.zarr/", "dataset/d.zarr/.zgroup"]) {
      const [status, body] = await get("/", { path: start + path });
      expect([status, body.includes("d.zarr")], start + path).toEqual([403, false]);
    }
  }

  const [key, group] = [
    "/dataset/d.zarr/.zgroup",
    fs.readFileSync(`${folder}/d.zarr/.zgroup`, "utf8"),
  ];
  expect(await get(key, { headers: { Host: "localhost:1" } })).toEqual([200, group]);
  for (const [Range, expected] of [
    ["bytes=2-5", [206, group.slice(2, 6)]],
    ["bytes=-3", [206, group.slice(-3)]],
    ["bytes=4-", [206, group.slice(4)]],
    ["bytes=999-", [416, ""]],
  ]) {
    expect(await get(key, { headers: { Range } })).toEqual(expected);
  }

  const inside = ["../secret", "%2e%2e/secret", "..%2fsecret", `${folder}/secret`, "%00"];
  for (const path of [
    "/secret",
    "/dataset/secret",
    "/dataset/",
    ...inside.map((it) => `/dataset/d.zarr/${it}`),
  ]) {
    expect((await get(path))[0], path).toBe(404);
  }
  for (const Host of ["example.com", "localhost.example.com:80", "127.0.0.1.example.com"]) {
    expect([
      (await get(key, { headers: { Host } }))[0],
      (await get("/", { headers: { Host } }))[0],
    ]).toEqual([403, 403]);
  }
  expect((await get(key, { method: "DELETE" }))[0]).toBe(405);
  expect((await get("/dataset/d.zarr/.link"))[0]).toBe(403);
  expect(await get("/dataset/d.zarr/.link", {}, new URL(following))).toEqual([200, "secret"]);
});
