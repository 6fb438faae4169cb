// The jobs on a dataset.

import { Session, inspect, recipeFile } from "../../engine/pkg/engine";
import { loadBuiltin, loadDropped } from "./load";
import { listener, notify } from "./notices";
import type { DatasetJobs, Dropped, Handlers, Info, Recipe } from "./protocol";
import type { CachedSource } from "./source";

const READ_AHEAD_BYTES = 8e6;

/** Without a source, it is the demo. */
export function datasetJobs(name: string, source?: CachedSource): Handlers<DatasetJobs> {
  const session = new Session(name, source, listener);
  const [info, loaded] = [session.info() as Info, new Set<string>()];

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

  return {
    info: () => info,
    survey: () => session.survey(),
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
    episode: ({ episode }): unknown => session.episode(episode),
    stored: ({ field }): unknown => session.stored(field),
    async check({ mostBytes }): Promise<unknown> {
      await prepare(info.fields.map((field) => field.name));
      return session.check(mostBytes);
    },
  };
}
