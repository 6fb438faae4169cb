// Builds the package into package/dist, and then the site over it into dist. Each is one flat folder.
// `cargo xtask site` builds the engine first.

import { Buffer } from "node:buffer";
import { execFileSync } from "node:child_process";
import { copyFile, mkdir, readFile, readdir, rm, writeFile } from "node:fs/promises";
import { basename } from "node:path";
import process from "node:process";

import { $init, generate } from "@bytecodealliance/jco-transpile/component";
import { build, transform } from "esbuild";

const UNUSED = ["kv-merge", "mixer", "user-state"];
const BUILTINS = (await readFile("../components/builtins.txt", "utf8"))
  .split(/\s+/)
  .filter((name) => name && !UNUSED.includes(name));
const NO_STEPS = ["chunk-sampler", "graph-sampler", "perf-lookup"];
const JCO = "node_modules/@bytecodealliance/jco-transpile/vendor";

/** @typedef {Map<string, string | Uint8Array>} Files */

/**
 * @param {import("esbuild").BuildOptions} options
 * @returns {Promise<Files>}
 */
async function bundle(options) {
  const { outputFiles = [] } = await build({
    outdir: "dist",
    write: false,
    bundle: true,
    splitting: true,
    format: "esm",
    target: "es2023",
    external: ["node:*"],
    legalComments: "linked",
    ...options,
  });
  return new Map(outputFiles.map(({ path, contents }) => [basename(path), contents]));
}

/**
 * Only changed files are written, since Cargo rebuilds the command and the wheel after any write.
 * @param {string} folder
 * @param {Files} files
 */
async function write(folder, files) {
  await mkdir(folder, { recursive: true });
  for (const name of await readdir(folder)) if (!files.has(name)) await rm(`${folder}/${name}`);
  for (const [name, contents] of files) {
    const earlier = await readFile(`${folder}/${name}`).catch(() => undefined);
    if (!earlier?.equals(Buffer.from(contents))) await writeFile(`${folder}/${name}`, contents);
  }
}

/** The engine, jco's own modules and the built-ins. Those are transpiled here, so that only a plugin needs jco. */
async function assets() {
  /** @type {Files} */
  const files = new Map([["engine_bg.wasm", await readFile("package/engine/engine_bg.wasm")]]);
  for (const name of await readdir(JCO)) {
    if (/^js-component-bindgen.*\.wasm$/.test(name))
      files.set(name, await readFile(`${JCO}/${name}`));
  }
  const options = JSON.parse(await readFile("package/src/worker/jco-options.json", "utf8"));
  await $init;
  for (const name of BUILTINS) {
    const component = await readFile(`../components/built/${name}.wasm`);
    files.set(`${name}.wasm`, component);
    const transpiled = generate(component, { ...options, name }).files;
    const cores = transpiled.map(([file]) => file).filter((file) => file.endsWith(".wasm"));
    for (const [file, bytes] of transpiled) {
      const source = () =>
        `${new TextDecoder().decode(bytes)}\nexport const cores = ${JSON.stringify(cores)};`;
      files.set(
        file,
        file.endsWith(".js")
          ? (await transform(source(), { minify: true, format: "esm" })).code
          : bytes,
      );
    }
  }
  return files;
}

const shared = await assets();
const library = await bundle({
  entryPoints: {
    index: "package/src/index.ts",
    toolkit: "package/src/toolkit.ts",
    worker: "package/src/worker/main.ts",
    "worker-toolkit": "package/src/worker/toolkit.ts",
  },
  define: { STEPS: JSON.stringify(BUILTINS.filter((name) => !NO_STEPS.includes(name))) },
  plugins: [
    {
      // jco looks for its own modules in a folder beside its script.
      name: "flatten-jco",
      setup(builder) {
        builder.onLoad({ filter: /jco-transpile.dist.component\.js$/ }, async ({ path }) => ({
          contents: (await readFile(path, "utf8")).replaceAll("URL('../vendor/", "URL('./"),
        }));
        // In Node it would mount the whole disk, which transpiling does not need.
        builder.onLoad({ filter: /jco-transpile.dist.tool-imports\.js$/ }, async ({ path }) => ({
          contents: (await readFile(path, "utf8")).replace("shim = isNode", "shim = false"),
        }));
      },
    },
  ],
});
await write("package/dist", new Map([...library, ...shared]));
await rm("package/types", { recursive: true, force: true });
await mkdir("package/types");
await copyFile("package/engine/engine.d.ts", "package/types/engine.d.ts");
execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", "--project", "package"], {
  stdio: "inherit",
});

const site = await bundle({
  entryPoints: { page: "src/main.tsx", style: "src/styles/page.css", worker: "src/worker/main.ts" },
  minify: true,
});
for (const name of ["index.html", "icon.svg"]) site.set(name, await readFile(`src/${name}`));
// The viewer has no file to give a tokenizer.
await write(
  "dist",
  new Map([...site, ...[...shared].filter(([name]) => !name.startsWith("tokenize"))]),
);
