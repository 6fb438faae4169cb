// Making guests of the built-ins, which were transpiled ahead, and of plugins that were not.

import type { GenerateOptions } from "@bytecodealliance/jco-transpile/component";

import { node } from "../node.js";
import { download } from "../resources.js";
import { capped } from "./caps.js";
import { type Core, Guest, type Instantiate } from "./guest.js";
import options from "./jco-options.json";
import { listener, notify } from "./notices.js";

/** The limits that JavaScript keeps. */
export interface Caps {
  seconds: number;
  compileSeconds: number;
  memory: number;
}

async function asset(file: string): Promise<Uint8Array> {
  try {
    return await download(new URL(file, import.meta.url));
  } catch (cause) {
    throw new Error(`${file} cannot be read: ${(cause as Error).message}`, { cause });
  }
}

async function compile(files: [string, Uint8Array][], memory: number): Promise<Map<string, Core>> {
  const cores = new Map<string, Core>();
  for (const [file, bytes] of files) {
    const { module, ...parts } = capped(bytes, memory);
    cores.set(file, { module: await WebAssembly.compile(module), ...parts });
  }
  return cores;
}

function watch(name: string, { seconds }: Caps): (isCalling: boolean) => void {
  const message = `plugin '${name}' was stopped: one call took over ${seconds} s`;
  return (isCalling) =>
    notify(isCalling ? { kind: "deadline", seconds, message } : { kind: "in time" });
}

export async function loadBuiltin(
  name: string,
  caps?: Caps,
): Promise<{ bytes: Uint8Array; guest: Guest }> {
  const { instantiate, cores } = (await import(new URL(`${name}.js`, import.meta.url).href)) as {
    instantiate: Instantiate;
    cores: string[];
  };
  const files = cores.map(async (file): Promise<[string, Uint8Array]> => [file, await asset(file)]);
  const compiled = await compile(await Promise.all(files), caps?.memory ?? 2e9);
  // A tokenizer's file may be a stranger's.
  const guest = new Guest(
    name,
    instantiate,
    compiled,
    caps && name === "tokenize" ? watch(name, caps) : undefined,
  );
  return { bytes: await asset(`${name}.wasm`), guest };
}

export async function loadPlugin(name: string, bytes: Uint8Array, caps: Caps): Promise<Guest> {
  // Over 6 MB, and so loaded only now.
  const jco = await import("@bytecodealliance/jco-transpile/component");
  const seconds = caps.compileSeconds;
  listener.progress(`compiling ${name}`, 0);
  notify({
    kind: "deadline",
    seconds,
    message: `plugin '${name}' went over its compile-time limit of ${seconds} s`,
  });
  try {
    const { files } = await jco.callBindgen(() =>
      jco.generate(bytes, { ...(options as Omit<GenerateOptions, "name">), name: "plugin" }),
    );
    const source = new TextDecoder().decode(files.find(([file]) => file === "plugin.js")?.[1]);
    const script = node
      ? `data:text/javascript,${encodeURIComponent(source)}`
      : URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
    const { instantiate } = (await import(script)) as { instantiate: Instantiate };
    if (!node) URL.revokeObjectURL(script);
    const cores = await compile(
      files.filter(([file]) => file.endsWith(".wasm")),
      caps.memory,
    );
    return new Guest(name, instantiate, cores, watch(name, caps));
  } catch (cause) {
    const why = (cause instanceof Error ? cause.message : String(cause)).split("\n")[0];
    const isOld = node && why?.includes("in constant expressions");
    const hint = isOld ? "; it needs Node.js 22, or --experimental-wasm-extended-const" : "";
    throw new Error(`plugin '${name}' cannot be loaded: ${why}${hint}`, { cause });
  } finally {
    notify({ kind: "in time" });
  }
}
