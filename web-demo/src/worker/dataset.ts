// The jobs on a dataset.

import { Session, editsFile, inspect, recipeFile } from "../../engine/pkg/engine";
import { loadBuiltin, loadDropped } from "./load";
import { listener, notify } from "./notices";
import type { DatasetJobs, Dropped, Edit, Episode, Handlers, Info, Recipe } from "./protocol";
import type { CachedSource } from "./source";

const READ_AHEAD_BYTES = 8e6;
/** So much of a field is read, to learn how long all of it would take. */
const PROBE_BYTES = 4e6;

/** Without a source, it is the demo. */
export function datasetJobs(
  name: string,
  source: CachedSource | undefined,
  edits: Edit[],
): Handlers<DatasetJobs> {
  const session = new Session(name, source, JSON.stringify(edits), listener);
  const [info, loaded] = [session.info() as Info, new Set<string>()];

  /** Loads the components and the small fields that a job needs, since the engine cannot await any. */
  async function prepare(fields: string[], recipe?: Recipe, plugin?: Dropped): Promise<void> {
    for (const { name, bytes } of info.fields) {
      if (!fields.includes(name) || bytes > READ_AHEAD_BYTES) continue;
      await source?.readAhead(name, (fraction) => listener.progress(`fetching ${name}`, fraction));
    }
    const steps = recipe?.transform.filter((step) => !step.sha256).map((step) => step.use) ?? [];
    if (recipe?.image) steps.push("image");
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

  function secondsToRead({ name, bytes, chunkFrames }: Info["fields"][number]): number {
    const chunks = Math.ceil((PROBE_BYTES * info.frames) / bytes / chunkFrames);
    const [frames, began] = [Math.min(chunks * chunkFrames, info.frames), performance.now()];
    session.rows(name, 0, frames, frames, 0, 1);
    return ((performance.now() - began) / 1000) * (info.frames / frames);
  }

  function missingVideos(): Map<string, number[]> {
    const { cameras } = info;
    const missing = new Map(cameras.map((camera) => [camera, [] as number[]]));
    for (const episode of cameras.length > 0 ? info.ends.keys() : []) {
      for (const [camera, { file }] of (session.episode(episode) as Episode).clips) {
        if (source?.size(file) === undefined) missing.get(camera)?.push(episode);
      }
      listener.progress("looking for the videos", episode / info.ends.length);
    }
    return new Map([...missing].filter(([, episodes]) => episodes.length < info.ends.length));
  }

  return {
    info: () => info,
    survey: () => session.survey(),
    rows: ({ field, start, stop, stride = 1, skip = 0, columns }) =>
      session.rows(field, start, stop, stride, skip, columns),
    curves: ({ field, start, stop, points, skip = 0, columns }): unknown =>
      session.curves(field, start, stop, points, skip, columns),
    async distribution({ field, edits, columns }): Promise<unknown> {
      await prepare([field]);
      return session.distribution(field, JSON.stringify(edits), columns);
    },
    async sample({ recipe, plugin, episode, frame }): Promise<unknown> {
      await prepare(Object.keys(recipe.fields), recipe, plugin);
      return session.sample(JSON.stringify(recipe), episode, frame);
    },
    async overlay({ field, cell, kept }): Promise<unknown> {
      await prepare([field]);
      return session.overlay(field, cell, JSON.stringify(kept));
    },
    async filmed({ recipe, camera, shape, pixels }): Promise<unknown> {
      await prepare([], recipe);
      return session.filmed(JSON.stringify(recipe), camera, Uint32Array.from(shape), pixels);
    },
    seconds({ fields, recipe }) {
      const read = info.fields.filter(({ name, bytes }) => fields.includes(name) && bytes > 0);
      const once = read.reduce((sum, field) => sum + secondsToRead(field), 0);
      return once * (recipe ? session.passes(JSON.stringify(recipe)) : 1);
    },
    search: ({ words }) => session.search(words),
    missingVideos,
    editsFile: ({ edits }) => editsFile(JSON.stringify(edits)),
    async epoch({ recipe, plugin }): Promise<unknown> {
      await prepare(Object.keys(recipe.fields), recipe, plugin);
      return session.epoch(JSON.stringify(recipe));
    },
    recipeFile: ({ recipe }) => recipeFile(JSON.stringify(recipe)),
    inspect: ({ bytes }): unknown => inspect(bytes),
    episode: ({ episode }): unknown => session.episode(episode),
    stored: ({ field }): unknown => session.stored(field),
    async check({ mostBytes }): Promise<unknown> {
      await prepare(info.fields.map((field) => field.name));
      return session.check(mostBytes);
    },
  };
}
