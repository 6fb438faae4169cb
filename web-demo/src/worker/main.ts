// A worker: one dataset, and one job at a time.

import initialize, { Session, inspect, recipeFile } from "../../engine/pkg/engine";
import { FileSource } from "./files";
import { HttpSource } from "./http";
import { loadBuiltin, loadDropped } from "./load";
import type { Argument, Dropped, Info, Jobs, Listener, Notice, Recipe, Request } from "./protocol";
import { CachedSource } from "./source";

const PROGRESS_INTERVAL_MS = 80;
const READ_AHEAD_BYTES = 8e6;

const notify = (notice: Notice): void => postMessage(notice);
let lastProgress = 0;
const listener: Listener = {
  progress(task, fraction) {
    if (performance.now() - lastProgress < PROGRESS_INTERVAL_MS) return;
    lastProgress = performance.now();
    notify({ kind: "progress", task, fraction });
  },
  warn: (message) => notify({ kind: "warning", message }),
};

let session: Session;
let source: CachedSource | undefined;
let info: Info;
const loaded = new Set<string>();

/** Loads the components and the small fields that a job needs, since the engine cannot await any. */
async function prepare(fields: string[], recipe?: Recipe, plugin?: Dropped): Promise<void> {
  for (const { name, bytes } of info.fields) {
    if (!fields.includes(name) || bytes > READ_AHEAD_BYTES) continue;
    await source?.readAhead(name, (fraction) => listener.progress(`fetching ${name}`, fraction));
  }
  const steps = recipe?.transform.filter((step) => !step.sha256).map((step) => step.use) ?? [];
  for (const name of ["normalize", ...(recipe ? ["chunk-sampler"] : []), ...steps]) {
    if (loaded.has(name)) continue;
    const { bytes, guest } = await loadBuiltin(name);
    session.addComponent(name, name, bytes, guest);
    loaded.add(name);
  }
  if (plugin && !loaded.has(plugin.sha256)) {
    const watch = (isCalling: boolean): void =>
      notify({ kind: "calling", plugin: isCalling ? plugin.name : undefined });
    session.addComponent(
      plugin.name,
      plugin.sha256,
      plugin.bytes,
      await loadDropped(plugin, watch),
    );
    loaded.add(plugin.sha256);
  }
}

// The engine's replies are untyped. The protocol says what they are.
const jobs: { [Name in keyof Jobs]: (job: Argument<Name>) => unknown } = {
  async open({ name, origin }) {
    await initialize();
    const store =
      origin.kind === "url"
        ? new HttpSource(origin.url, listener)
        : origin.kind === "files" && new FileSource(origin.files);
    source = store ? new CachedSource(store) : undefined;
    session = new Session(name, source, listener);
    info = session.info() as Info;
  },
  info: () => info,
  lookOver: () => session.lookOver(),
  rows: ({ field, start, stop, stride = 1, columns }) =>
    session.rows(field, start, stop, stride, columns),
  curves: ({ field, start, stop, points, columns }): unknown =>
    session.curves(field, start, stop, points, columns),
  async distribution({ field, episodes, columns }): Promise<unknown> {
    await prepare([field]);
    return session.distribution(field, episodes, columns);
  },
  async sample({ recipe, plugin, episode, frame }): Promise<unknown> {
    await prepare(Object.keys(recipe.fields), recipe, plugin);
    return session.sample(JSON.stringify(recipe), episode, frame);
  },
  async epoch({ recipe, plugin }): Promise<unknown> {
    await prepare(Object.keys(recipe.fields), recipe, plugin);
    return session.epoch(JSON.stringify(recipe));
  },
  recipeFile: ({ recipe }) => recipeFile(JSON.stringify(recipe)),
  inspect: ({ bytes }): unknown => inspect(bytes),
};

onmessage = async ({ data: { name, argument } }: MessageEvent<Request>) => {
  lastProgress = performance.now();
  try {
    notify({ kind: "done", outcome: await jobs[name](argument as never) });
  } catch (error) {
    // The engine throws what it has foreseen as a string.
    const isFatal = typeof error !== "string";
    let message = error instanceof Error ? error.message : String(error);
    if (error instanceof WebAssembly.RuntimeError) {
      message = `the browser has probably run out of memory (${message}); use fewer episodes or fields`;
    }
    notify({ kind: "failed", message, isFatal });
  }
};
