// The npm package, packed and installed outside the checkout, in Node and in a page.

import { execFile, execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import process from "node:process";
import { promisify } from "node:util";

import {
  MAIN_JOB,
  PUSHT,
  component,
  expect,
  needsRealData,
  python,
  staticFiles,
  tensormill,
  test,
} from "./support.js";

const PINNED = path.resolve("../tests/compatibility");
const MAIN_RECIPE = { fields: { state: {}, action: { window: "0:16" } }, normalize: "mean-std" };
let app;

test.beforeAll(() => {
  app = fs.mkdtempSync(path.join(os.tmpdir(), "app-"));
  const npm = (...words) =>
    String(execFileSync("npm", [...words, "--silent"], { cwd: app })).trim();
  fs.writeFileSync(`${app}/package.json`, '{ "type": "module" }');
  npm("install", "--offline", "--no-audit", npm("pack", path.resolve("package")));
  for (const name of ["0.1", "frozen-4", "frozen-5", "frozen-6"])
    fs.symlinkSync(`${PINNED}/${name}`, `${app}/${name}`);
  for (const name of ["clip", "misbehaving", "misbehaving-packed"])
    fs.copyFileSync(component(name), `${app}/${name}.wasm`);
  fs.writeFileSync(`${app}/index.html`, "<!doctype html>");
});
test.afterAll(() => fs.rmSync(app, { recursive: true }));

/** Runs a module in the application's folder, which must then end by itself. */
async function node(source, ...flags) {
  const words = [...flags, "--input-type=module", "--eval", source];
  const options = { cwd: app, timeout: 80_000, env: { ...process.env, FORCE_COLOR: "0" } };
  return (await promisify(execFile)(process.execPath, words, options)).stdout;
}

/** Each runs a function of the package and one argument, and gives its result as JSON would. */
const PLACES = {
  Node: async (_, job, given) =>
    JSON.parse(
      await node(
        `import * as tm from "tensormill"; console.log(JSON.stringify(await (${job})(tm, ${JSON.stringify(given)})))`,
      ),
    ),
  "a page": async ({ page, serve }, job, given) => {
    await page.goto(`${await serve(staticFiles(app, { lists: true }))}/index.html`);
    const module = 'await import("./node_modules/tensormill/dist/index.js")';
    return page.evaluate(`(async () => (${job})(${module}, ${JSON.stringify(given)}))()`);
  },
};

const reports = (folder) => JSON.parse(fs.readFileSync(`${PINNED}/${folder}/reports.json`));
const recorded = (folder, ending) =>
  reports(folder).find((it) => it.command.endsWith(ending)).report.digest;

for (const [place, run] of Object.entries(PLACES)) {
  test(`in ${place}, recipes and frozen recipes give the command's digests`, async ({
    page,
    serve,
  }) => {
    const job = async (tm, recipe) => {
      const [old, words] = await Promise.all(
        ["0.1/episodes.npz", "frozen-6/robot"].map((it) => tm.open(it)),
      );
      const loaders = [
        (await tm.demoDataset()).loader(recipe),
        old.loader("0.1/recipe.toml"),
        old.loader("0.1/policy.frozen"),
        words.loader("frozen-6/words.toml"),
        words.loader(await tm.FrozenRecipe.load("frozen-6/words.frozen")),
      ];
      const share = await old.loader("0.1/recipe.toml", { rank: 1, worldSize: 3 });
      return Promise.all([...loaders.map(async (it) => (await it).digest()), share.digest(2)]);
    };
    expect(await run({ page, serve }, job, MAIN_RECIPE)).toEqual([
      tensormill("demo").digest,
      recorded("0.1", "recipe.toml"),
      recorded("0.1", "policy.frozen"),
      recorded("frozen-6", "words.toml"),
      recorded("frozen-6", "words.frozen"),
      recorded("0.1", "--world-size 3"),
    ]);
  });

  test(`in ${place}, a frozen recipe and a step map a program's own tensors`, async ({
    page,
    serve,
  }) => {
    const job = async (tm) => {
      const frozen = await tm.FrozenRecipe.load("frozen-6/words.frozen");
      const fed = await frozen.normalize({
        task: "lift the cup",
        action: new Float64Array([3, 30]),
      });
      const raw = await frozen.denormalize({ action: fed.action });
      const delta = await tm.Step.load("delta-actions", {}, { timed: ["action"] });
      const state = { data: new Float32Array([10, 20]), shape: [1, 2] };
      const moved = await delta.forward({
        state,
        action: { data: new Float32Array([11, 22, 13, 24]), shape: [1, 2, 2] },
      });
      const packed = await (
        await tm.Step.load("misbehaving-packed.wasm")
      ).forward({ action: state, note: ["放"] });
      const tensors = [
        fed.task_ids,
        fed.action,
        raw.action,
        moved.action,
        (await delta.inverse(moved)).action,
        packed.ids,
      ];
      return [
        fed.task,
        packed.text,
        packed.note,
        ...tensors.map((it) => Array.from(it.data, Number)),
      ];
    };
    // The actions run from (1, 10) to (5, 50), and the tokenizer numbers its words from 2 on.
    expect(await run({ page, serve }, job)).toEqual([
      "lift the cup",
      ["é"],
      ["放"],
      [2, 3, 4, 0],
      [0, 0],
      [3, 30],
      [1, 2, 3, 4],
      [11, 22, 13, 24],
      [7, 0],
    ]);
  });

  test(`in ${place}, a plugin that misbehaves is stopped`, async ({ page, serve }) => {
    const job = async (tm) => {
      const dataset = await tm.demoDataset();
      const said = async (limits, ...configs) => {
        const transform = configs.map((config) => ({ use: "misbehaving.wasm", config }));
        const loader = dataset.loader({ fields: { action: {} }, transform }, { limits });
        return loader.then((it) => it.epoch(0).next()).then(() => "fine", String);
      };
      const [memory, greedy] = [{ memory: "100MB" }, { fault: "allocate", amount: 30e6 }];
      return [
        await said({ time: "1s" }, { fault: "loop" }),
        await said({ "compile-time": "1ms" }, {}),
        await said(memory, greedy, greedy, greedy),
        await said(memory, greedy, greedy, greedy, greedy),
        await said(memory, { fault: "allocate", amount: 101e6 }),
        await said({}, { fault: "large-output", amount: 2e8 }),
        await said({ fuel: 5 }, {}),
        await said({}, { amount: NaN }),
      ];
    };
    const patterns = [
      /^TimeLimitError.*took over 1 s/,
      /compile-time limit/,
      /^fine$/,
      /counts all plugins/,
      /memory limit/,
      /counts all plugins/,
      /no limit 'fuel'/,
      /'amount' is NaN/,
    ];
    expect(await run({ page, serve }, job)).toEqual(
      patterns.map((it) => expect.stringMatching(it)),
    );
  });
}

test("batches hold the stored values, and a recipe frozen here runs in the command", async () => {
  const job = async (tm) => {
    const dataset = await tm.open("0.1/episodes.npz");
    const loader = await dataset.loader({ fields: { state: {} }, shuffle: false, batch_size: 50 });
    const values = [];
    for await (const { state } of loader.epoch(0, 1)) values.push(...state.data);
    const fitted = await dataset.loader("0.1/recipe.toml");
    process.getBuiltinModule("fs").writeFileSync("js.frozen", (await fitted.freeze()).toBytes());
    return [loader.batches, dataset.episodeEnds.length, values];
  };
  const stored = python(
    "import numpy; print(numpy.load('0.1/episodes.npz')['state'][50:].ravel().tolist())",
    app,
  );
  expect(await PLACES.Node({}, job)).toEqual([3, 5, JSON.parse(stored)]);
  const report = tensormill("batches", `${app}/0.1/episodes.npz`, `--recipe=${app}/js.frozen`);
  expect(report.digest).toBe(recorded("0.1", "recipe.toml"));
});

test("a plugin in Python runs in a page and in Node", async ({ page, serve }) => {
  test.setTimeout(300_000);
  for (const words of ["new scale --language=python", "build scale"]) {
    const command = ["-m", "tensormill", "plugin", ...words.split(" ")];
    execFileSync(process.env.TENSORMILL_PYTHON, command, { cwd: app, stdio: "pipe" });
  }
  const job = async (tm) => {
    const step = await tm.Step.load("scale/scale.wasm", { factor: 3 });
    const given = { action: { data: new Float32Array([1, -2]), shape: [1, 2] } };
    return [...(await step.forward(given)).action.data];
  };
  expect(await PLACES["a page"]({ page, serve }, job)).toEqual([3, -6]);
  const source = `import * as tm from "tensormill"; console.log(String(await (${job})(tm)))`;
  const flags = process.version.startsWith("v20") ? ["--experimental-wasm-extended-const"] : [];
  if (flags.length) await expect(node(source)).rejects.toThrow("needs Node.js 22");
  expect(await node(source, ...flags)).toBe("3,-6\n");
});

test("Node reads Push-T from the disk and from a server", async ({ serve }) => {
  needsRealData();
  const places = [PUSHT, await serve(staticFiles(PUSHT, { lists: true }))];
  const job = (tm, [places, recipe]) =>
    Promise.all(places.map(async (it) => (await (await tm.open(it)).loader(recipe)).digest()));
  const { digest } = tensormill("batches", PUSHT, ...MAIN_JOB);
  expect(await PLACES.Node({}, job, [places, MAIN_RECIPE])).toEqual([digest, digest]);
});

test("the manual's examples run, and their types check", async () => {
  fs.symlinkSync(path.resolve("../components"), `${app}/components`);
  fs.symlinkSync(`${app}/0.1/episodes.npz`, `${app}/episodes.npz`);
  const sources = ["javascript", "hosting"].map((page) => {
    const blocks = fs.readFileSync(`../docs/${page}.md`, "utf8").matchAll(/^```js\n(.*?)^```/gms);
    return Array.from(blocks, ([, block]) => block).join("");
  });
  for (const source of sources) {
    const shown = Array.from(source.matchAll(/console\.log.*\/\/ (.*)/g), ([, line]) => line);
    const pattern = shown
      .join("\n")
      .replace(/[$()*+.?[\\\]^{|}]/g, "\\$&")
      .replaceAll("…", ".*");
    expect((await node(source)).trim()).toMatch(new RegExp(`^${pattern}$`));
  }
  fs.writeFileSync(
    `${app}/typed.ts`,
    `import * as tm from "tensormill";
    const recipe = { normalize: "mean-std" };
    const loader = await (await tm.open("d.npz")).loader(recipe, { rank: 0 });
    for await (const it of loader.epoch<{ action: tm.Tensor<Float32Array> }>(0)) it.action.data[0]?.toFixed();
    // @ts-expect-error
    await (await loader.freeze()).normalize({ state: 5 });`,
  );
  const flags = "--noEmit --strict --module nodenext --target es2023 typed.ts".split(" ");
  execFileSync(process.execPath, [path.resolve("node_modules/typescript/bin/tsc"), ...flags], {
    cwd: app,
    stdio: "inherit",
  });
});
