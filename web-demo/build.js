// Builds the site into dist, as one flat folder. `cargo xtask site` builds the engine first.

import { Buffer } from "node:buffer";
import { mkdir, readFile, readdir, rm, writeFile } from "node:fs/promises";
import { basename } from "node:path";

import { $init, generate } from "@bytecodealliance/jco-transpile/component";
import { build, transform } from "esbuild";

const UNUSED = ["kv-merge", "mixer", "user-state"];
const BUILTINS = (await readFile("../components/builtins.txt", "utf8"))
  .split(/\s+/)
  .filter((name) => name && !UNUSED.includes(name));
const JCO = "node_modules/@bytecodealliance/jco-transpile/vendor";

const site = new Map();
/** @param {string} path */
const add = async (path) => site.set(basename(path), await readFile(path));

const { outputFiles } = await build({
  entryPoints: { page: "src/main.tsx", style: "src/styles/page.css", worker: "src/worker/main.ts" },
  outdir: "dist",
  write: false,
  bundle: true,
  splitting: true,
  minify: true,
  format: "esm",
  target: "es2023",
  external: ["node:*"],
  legalComments: "linked",
  plugins: [
    {
      // jco looks for its own modules in a folder beside its script.
      name: "flatten-jco",
      setup(builder) {
        builder.onLoad({ filter: /jco-transpile.dist.component\.js$/ }, async ({ path }) => ({
          contents: (await readFile(path, "utf8")).replaceAll("URL('../vendor/", "URL('./"),
        }));
      },
    },
  ],
});
for (const { path, contents } of outputFiles) site.set(basename(path), contents);
for (const name of await readdir(JCO)) {
  if (/^js-component-bindgen.*\.wasm$/.test(name)) await add(`${JCO}/${name}`);
}
for (const path of ["engine/pkg/engine_bg.wasm", "src/index.html", "src/icon.svg"]) await add(path);

// The built-ins are transpiled here, so that only a dropped plugin needs jco in the page.
const options = JSON.parse(await readFile("src/worker/jco-options.json", "utf8"));
await $init;
for (const name of BUILTINS) {
  const component = await readFile(`../components/built/${name}.wasm`);
  site.set(`${name}.wasm`, component);
  const { files } = generate(component, { ...options, name });
  const cores = files.map(([file]) => file).filter((file) => file.endsWith(".wasm"));
  for (const [file, bytes] of files) {
    if (file.endsWith(".js")) {
      const source = `${new TextDecoder().decode(bytes)}\nexport const cores = ${JSON.stringify(cores)};`;
      site.set(file, (await transform(source, { minify: true, format: "esm" })).code);
    } else {
      site.set(file, bytes);
    }
  }
}

// Only changed files are written, since Cargo rebuilds the command and the wheel after any write.
await mkdir("dist", { recursive: true });
for (const name of await readdir("dist")) if (!site.has(name)) await rm(`dist/${name}`);
for (const [name, contents] of site) {
  const earlier = await readFile(`dist/${name}`).catch(() => undefined);
  if (!earlier?.equals(Buffer.from(contents))) await writeFile(`dist/${name}`, contents);
}
