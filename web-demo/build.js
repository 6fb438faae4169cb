// Builds the site into dist, as one flat folder. `cargo xtask site` builds the engine first.

import { copyFile, mkdir, readFile, readdir, rm, writeFile } from "node:fs/promises";

import { $init, generate } from "@bytecodealliance/jco-transpile/component";
import { build, transform } from "esbuild";

const BUILTINS = [
  "chunk-sampler",
  "normalize",
  "delta-actions",
  "noise",
  "random-shift",
  "graph-sampler",
  "perf-lookup",
];
const JCO = "node_modules/@bytecodealliance/jco-transpile/vendor";

await rm("dist", { recursive: true, force: true });
await mkdir("dist");

await build({
  entryPoints: { page: "src/main.tsx", style: "src/styles/page.css", worker: "src/worker/main.ts" },
  outdir: "dist",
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
for (const name of await readdir(JCO)) {
  if (/^js-component-bindgen.*\.wasm$/.test(name)) await copyFile(`${JCO}/${name}`, `dist/${name}`);
}
await copyFile("engine/pkg/engine_bg.wasm", "dist/engine_bg.wasm");
for (const name of ["index.html", "icon.svg"]) await copyFile(`src/${name}`, `dist/${name}`);

// The built-ins are transpiled here, so that only a dropped plugin needs jco in the page.
const options = JSON.parse(await readFile("src/worker/jco-options.json", "utf8"));
await $init;
for (const name of BUILTINS) {
  const component = await readFile(`../components/built/${name}.wasm`);
  await writeFile(`dist/${name}.wasm`, component);
  const { files } = generate(component, { ...options, name });
  const cores = files.map(([file]) => file).filter((file) => file.endsWith(".wasm"));
  for (const [file, bytes] of files) {
    if (file.endsWith(".js")) {
      const source = `${new TextDecoder().decode(bytes)}\nexport const cores = ${JSON.stringify(cores)};`;
      await writeFile(
        `dist/${file}`,
        (await transform(source, { minify: true, format: "esm" })).code,
      );
    } else {
      await writeFile(`dist/${file}`, bytes);
    }
  }
}
