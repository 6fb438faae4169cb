// A recipe's digest, and the ways to run it elsewhere.

import { useSignal } from "@preact/signals";
import type { JSX } from "preact";

import type { Dataset } from "../dataset";
import { bytes, counted } from "../format";
import { RECIPE_FILE, asCommand, asPython, isQuick } from "../recipe";
import { useJob } from "../use-job";
import type { Dropped, Recipe } from "../worker/protocol";
import { Snippet } from "./controls";
import { Failure } from "./status";

interface Props {
  dataset: Dataset;
  recipe: Recipe;
  plugin?: Dropped;
  /** Whether the plugin needs the device capability to be granted. */
  needsDevice?: boolean;
}

export function RecipeCard({ dataset, recipe, plugin, needsDevice = false }: Props): JSX.Element {
  const [key, asked] = [JSON.stringify(recipe), useSignal("")];
  const isWanted = isQuick(dataset, recipe) || asked.value === key;
  const { value, error, isPending, retry } = useJob(
    async (abort) =>
      isWanted ? dataset.computer.run("epoch", { recipe, plugin }, abort) : undefined,
    [recipe, isWanted],
  );
  const epoch = isPending ? undefined : value;

  const download = async (): Promise<void> => {
    const text = await dataset.reader.run("recipeFile", { recipe });
    const href = URL.createObjectURL(new Blob([text], { type: "application/toml" }));
    Object.assign(document.createElement("a"), { href, download: RECIPE_FILE }).click();
    URL.revokeObjectURL(href);
  };

  return (
    <section class="card" aria-label="Recipe" aria-busy={isPending}>
      <h2>
        Epoch 0
        {epoch && (
          <small>
            {counted(epoch.samples, "sample")} in {counted(epoch.batches, "batch", "batches")}
            {epoch.shortEpisodes > 0 &&
              ` · ${counted(epoch.shortEpisodes, "episode")} too short for a window`}
          </small>
        )}
        <button class="primary" onClick={() => void download()}>
          Download recipe
        </button>
      </h2>
      <Failure message={error} retry={retry} />
      <p class="digest">
        <span class="muted">Digest</span>
        {epoch && <output aria-label="Digest">{epoch.digest}</output>}
        {isWanted && isPending && <span class="muted">computing…</span>}
        {!isWanted && (
          <button onClick={() => (asked.value = key)}>
            Compute over {bytes(dataset.bytesInUse(Object.keys(recipe.fields)))}
          </button>
        )}
      </p>
      {plugin && (
        <p class="muted">
          Keep <code>{plugin.name}.wasm</code> in the recipe's folder.
        </p>
      )}
      <div class="sides">
        <Snippet title="Command" text={asCommand(dataset, recipe, needsDevice)} />
        <Snippet title="Python" text={asPython(dataset, recipe, needsDevice)} />
      </div>
    </section>
  );
}
