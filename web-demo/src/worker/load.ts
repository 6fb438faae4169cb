// Making guests of the built-ins, which were transpiled ahead, and of plugins that were not.

import type { GenerateOptions } from "@bytecodealliance/jco-transpile/component";

import { Guest, type Instantiate } from "./guest";
import options from "./jco-options.json";
import { capMemories } from "./memory-cap";
import type { Dropped } from "./protocol";

async function download(file: string): Promise<Uint8Array<ArrayBuffer>> {
  const response = await fetch(file);
  if (!response.ok) throw new Error(`the site lacks ${file} (HTTP ${response.status})`);
  return new Uint8Array(await response.arrayBuffer());
}

async function compile(cores: [string, Uint8Array][]): Promise<Map<string, WebAssembly.Module>> {
  const modules = new Map<string, WebAssembly.Module>();
  for (const [file, bytes] of cores)
    modules.set(file, await WebAssembly.compile(capMemories(bytes)));
  return modules;
}

export async function loadBuiltin(name: string): Promise<{ bytes: Uint8Array; guest: Guest }> {
  const script = new URL(`${name}.js`, location.href).href;
  const { instantiate, cores } = (await import(script)) as {
    instantiate: Instantiate;
    cores: string[];
  };
  const files = cores.map(async (file): Promise<[string, Uint8Array]> => [
    file,
    await download(file),
  ]);
  const guest = new Guest(instantiate, await compile(await Promise.all(files)));
  return { bytes: await download(`${name}.wasm`), guest };
}

/** `watch` is told while the plugin's own code runs. */
export async function loadDropped(
  plugin: Dropped,
  watch: (isCalling: boolean) => void,
): Promise<Guest> {
  // Over 6 MB, and so loaded only now.
  const jco = await import("@bytecodealliance/jco-transpile/component");
  try {
    const { files } = await jco.callBindgen(() =>
      jco.generate(plugin.bytes, { ...(options as Omit<GenerateOptions, "name">), name: "plugin" }),
    );
    const source = files.find(([file]) => file === "plugin.js")?.[1].slice() ?? "";
    const script = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
    const { instantiate } = (await import(script)) as { instantiate: Instantiate };
    URL.revokeObjectURL(script);
    const cores = files.filter(([file]) => file.endsWith(".wasm"));
    return new Guest(instantiate, await compile(cores), watch);
  } catch (cause) {
    const why = (cause instanceof Error ? cause.message : String(cause)).split("\n")[0];
    throw new Error(`plugin '${plugin.name}' cannot be loaded: ${why}`, { cause });
  }
}
