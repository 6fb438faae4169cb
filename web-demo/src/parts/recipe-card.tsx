// A recipe's digest, and the ways to run it elsewhere.

import { useSignal } from "@preact/signals";
import type { JSX } from "preact";

import type { Dataset } from "../dataset";
import { RECIPE_FILE, batchesCommand, batchesPython, fromStored } from "../exports";
import { counted } from "../format";
import { isQuick, videosIn } from "../recipe";
import { useJob } from "../use-job";
import type { Dropped, Recipe } from "../worker/protocol";
import { Download, Snippet } from "./controls";
import { Cost } from "./cost";
import { Failure } from "./status";

interface Props {
  dataset: Dataset;
  recipe: Recipe;
  plugin?: Dropped;
  /** Whether the plugin needs the device capability to be granted. */
  needsDevice?: boolean;
}

export function RecipeCard(props: Props): JSX.Element {
  const { dataset, plugin, needsDevice = false } = props;
  const [key, asked] = [
    JSON.stringify(props.recipe),
    useSignal<[key: string, only?: number]>([""]),
  ];
  const only = asked.value[0] === key ? asked.value[1] : undefined;
  const recipe = only === undefined ? props.recipe : { ...props.recipe, episodes: String(only) };
  const [stored, hasVideo] = [fromStored(dataset, recipe), videosIn(dataset, recipe).length > 0];
  const isWanted = !hasVideo && (isQuick(dataset, recipe) || asked.value[0] === key);
  const { episode } = dataset.place.value;
  const { value, error, isPending, retry } = useJob(
    async (abort) =>
      isWanted ? dataset.computer.run("epoch", { recipe, plugin }, abort) : undefined,
    [recipe, isWanted],
  );
  const epoch = isPending ? undefined : value;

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
        <Download
          file={RECIPE_FILE}
          text={() => dataset.reader.run("recipeFile", { recipe: stored })}
        />
      </h2>
      <Failure message={error} retry={retry} />
      <p class="digest">
        <span class="muted">Digest</span>
        {epoch && <output aria-label="Digest">{epoch.digest}</output>}
        {isWanted && isPending && <span class="muted">computing…</span>}
        {hasVideo && (
          <span>None here: a browser decodes video with other bits. The command prints it.</span>
        )}
        {!isWanted && !hasVideo && (
          <Cost dataset={dataset} fields={Object.keys(recipe.fields)} work={recipe}>
            <button onClick={() => (asked.value = [key])}>Compute</button>
            <button onClick={() => (asked.value = [key, episode])}>
              Compute for episode {episode} alone
            </button>
          </Cost>
        )}
      </p>
      {only !== undefined && (
        <p class="note">
          This digest, recipe and code take episode {only} alone.{" "}
          <button onClick={() => (asked.value = [""])}>Take all again</button>
        </p>
      )}
      {plugin && (
        <p class="muted">
          Keep <code>{plugin.name}.wasm</code> in the recipe's folder.
        </p>
      )}
      <div class="sides">
        <Snippet title="Command" text={batchesCommand(dataset, stored, needsDevice)} />
        <Snippet title="Python" text={batchesPython(dataset, stored, needsDevice)} />
      </div>
    </section>
  );
}
