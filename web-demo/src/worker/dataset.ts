// The jobs on a dataset.

import {
  type CachedSource,
  Components,
  Session,
  editsFile,
  inspect,
  listener,
  recipeFile,
} from "tensormill/toolkit/worker";

import type { DatasetJobs, Dropped, Edit, Episode, Handlers, Info } from "./protocol";

const READ_AHEAD_BYTES = 8e6;
/** So much of a field is read, to learn how long all of it would take. */
const PROBE_BYTES = 4e6;

/** Without a source, it is the demo. */
export function datasetJobs(
  name: string,
  source: CachedSource | undefined,
  edits: Edit[],
): Handlers<DatasetJobs> {
  // A browser kills the whole tab if it takes too much.
  const components = new Components({ limits: { memory: "1GiB" } });
  const session = new Session(name, source, JSON.stringify(edits), components.host);
  const info = session.info() as Info;

  /** Runs a job once the small ones among its fields are at hand, since the engine cannot await any. */
  async function run(fields: string[], job: () => unknown, plugin?: Dropped): Promise<unknown> {
    for (const { name, bytes } of info.fields) {
      if (!fields.includes(name) || bytes > READ_AHEAD_BYTES) continue;
      await source?.readAhead(name, (fraction) => listener.progress(`fetching ${name}`, fraction));
    }
    if (plugin) components.plugins.set(`${plugin.name}.wasm`, plugin.bytes);
    return components.run(job);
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
    distribution: ({ field, edits, columns }) =>
      run([field], () => session.distribution(field, JSON.stringify(edits), columns)),
    sample: ({ recipe, plugin, episode, frame }) =>
      run(
        Object.keys(recipe.fields),
        () => session.sample(JSON.stringify(recipe), episode, frame),
        plugin,
      ),
    overlay: ({ field, cell, kept }) =>
      run([field], () => session.overlay(field, cell, JSON.stringify(kept))),
    filmed: ({ recipe, camera, shape, pixels }) =>
      run([], () =>
        session.filmed(JSON.stringify(recipe), camera, Uint32Array.from(shape), pixels),
      ),
    seconds({ fields, recipe }) {
      const read = info.fields.filter(({ name, bytes }) => fields.includes(name) && bytes > 0);
      const once = read.reduce((sum, field) => sum + secondsToRead(field), 0);
      return once * (recipe ? session.passes(JSON.stringify(recipe)) : 1);
    },
    search: ({ words }) => session.search(words),
    missingVideos,
    editsFile: ({ edits }) => editsFile(JSON.stringify(edits)),
    epoch: ({ recipe, plugin }) =>
      run(Object.keys(recipe.fields), () => session.epoch(JSON.stringify(recipe)), plugin),
    recipeFile: ({ recipe }) => recipeFile(JSON.stringify(recipe)),
    inspect: ({ bytes }): unknown => inspect(bytes),
    episode: ({ episode }): unknown => session.episode(episode),
    stored: ({ field }): unknown => session.stored(field),
    check: ({ mostBytes }) =>
      run(
        info.fields.map((field) => field.name),
        () => session.check(mostBytes),
      ),
  };
}
