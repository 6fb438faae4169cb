// What a plugin does to the sample at the cursor.

import { signal } from "@preact/signals";
import type { JSX } from "preact";

import type { Dataset } from "../dataset";
import { imageLayout } from "../fields";
import { bytes, printable } from "../format";
import { Comparison } from "../parts/comparison";
import { Choice, FilePicker } from "../parts/controls";
import { PairNotes, usePair } from "../parts/preview";
import { RecipeCard } from "../parts/recipe-card";
import { FieldRoles } from "../parts/recipe-controls";
import { Failure } from "../parts/status";
import { cameraSteps, namesIn, recipeOf, roles, setRole } from "../recipe";
import { keep } from "../state";
import type { Dropped, Recipe, Step } from "../worker/protocol";

/** The default of the host's `file` limit. */
const MOST_FILE_BYTES = 32e6;
const BUILTINS = ["delta-actions", "noise", "random-shift"];

/** A built-in's name, or a dropped file's. */
const chosen = keep("plugin", "");
const config = keep("config", "{}");
const order = keep("runs", "before");
const dropped = signal<Dropped>();
const refusal = signal<string>();

export async function dropPlugin(dataset: Dataset, file: File): Promise<void> {
  const name = file.name.replace(/\.wasm$/, "");
  [dropped.value, refusal.value] = [undefined, undefined];
  try {
    if (file.size > MOST_FILE_BYTES) throw new Error(`it has more than ${bytes(MOST_FILE_BYTES)}`);
    const contents = new Uint8Array(await file.arrayBuffer());
    const facts = await dataset.reader.run("inspect", { bytes: contents });
    // A plugin that comes again, rebuilt or after a reload, keeps its configuration.
    if (chosen.value !== `${name}.wasm`) config.value = "{}";
    [chosen.value, dropped.value] = [`${name}.wasm`, { name, bytes: contents, ...facts }];
  } catch (error) {
    refusal.value = `plugin '${name}' cannot be loaded: ${(error as Error).message}`;
  }
}

/** A built-in's configuration for this dataset's fields, or what it lacks. */
function exampleFor(dataset: Dataset, name: string): object | string {
  const all = roles(dataset);
  const isStored = (name: string): boolean => dataset.info.fields.some((it) => it.name === name);
  const [state, action] = [
    namesIn(all, "past").find(isStored),
    namesIn(all, "future").find(isStored),
  ];
  const image = dataset.info.fields.find(imageLayout);
  if (name === "noise") return { fields: [action ?? state], std: 0.1 };
  if (name === "delta-actions")
    return state && action ? { state, action } : "It needs a state and an action";
  return image ? { fields: [image.name] } : "It needs an image field";
}

function Builtin({ dataset, name }: { dataset: Dataset; name: string }): JSX.Element {
  const example = exampleFor(dataset, name);
  const lack = typeof example === "string" ? example : undefined;
  const pick = (): void => {
    for (const field of (example as { fields?: string[] }).fields ?? []) {
      if (roles(dataset).get(field) === "off") setRole(dataset, field, "past");
    }
    [chosen.value, config.value, refusal.value] = [name, JSON.stringify(example), undefined];
    // Only normalized values have a scale that one deviation suits.
    order.value = name === "noise" ? "after" : "before";
  };
  return (
    <button
      class="chip"
      aria-pressed={name === chosen.value}
      disabled={lack !== undefined}
      title={lack}
      onClick={pick}
    >
      {name}
    </button>
  );
}

/** The configuration, or what is wrong with it. */
function parseConfig(text: string): object | string {
  const notObject = 'The configuration must be a JSON object, such as {"std": 0.1}.';
  let hasNull = false;
  try {
    const value: unknown = JSON.parse(text.trim() || "{}", (_, it: unknown) => {
      hasNull ||= it === null;
      return it;
    });
    if (!(value instanceof Object) || Array.isArray(value)) return notObject;
    return hasNull ? "A recipe's file cannot hold null. Leave that key out." : value;
  } catch {
    return notObject;
  }
}

export function PluginsView({ dataset }: { dataset: Dataset }): JSX.Element {
  const plugin = chosen.value === `${dropped.value?.name}.wasm` ? dropped.value : undefined;
  const step = (plugin || BUILTINS.includes(chosen.value)) && {
    use: chosen.value,
    sha256: plugin?.sha256,
  };
  const parsed = parseConfig(config.value);
  return (
    <div class="stack">
      <section class="card controls" aria-label="Plugin">
        <div class="row">
          <FilePicker
            label="Choose a .wasm"
            accept=".wasm"
            onPick={([file]) => void (file && dropPlugin(dataset, file))}
          />
          <span class="muted">or drop one anywhere, or try</span>
          {BUILTINS.map((name) => (
            <Builtin key={name} dataset={dataset} name={name} />
          ))}
          {step && <button onClick={() => (chosen.value = "")}>Remove</button>}
        </div>
        {plugin && (
          <p class="digest">
            <strong>{printable(plugin.name)}</strong>
            <span class="muted">{bytes(plugin.bytes.length)} · SHA-256</span>
            <output>{plugin.sha256}</output>
          </p>
        )}
        {step && (
          <>
            <div class="row">
              <label class="control wide">
                <span>Configuration, as JSON</span>
                <input
                  class="code"
                  value={config.value}
                  spellcheck={false}
                  aria-invalid={typeof parsed === "string"}
                  onChange={(event) => (config.value = event.currentTarget.value)}
                />
              </label>
              <Choice
                label="It runs"
                value={order.value}
                options={[
                  ["before", "before normalization"],
                  ["after", "after normalization"],
                ]}
                onChange={(it) => (order.value = it)}
              />
            </div>
            <FieldRoles dataset={dataset} />
          </>
        )}
      </section>
      <Failure message={refusal.value} />
      {step && typeof parsed === "string" && <Failure message={parsed} />}
      {step && typeof parsed !== "string" && (
        <Effect
          key={plugin?.sha256 ?? step.use}
          dataset={dataset}
          step={{ ...step, config: parsed }}
          plugin={plugin}
        />
      )}
      {!step && chosen.value !== "" && refusal.value === undefined && (
        <p class="note">
          Drop <strong>{chosen.value}</strong> again to go on where you were.
        </p>
      )}
      {!step && (
        <p class="note">
          A plugin runs here with no files or network, and is stopped if one call takes over 10
          seconds. <code>tensormill plugin new</code> starts one of your own.
        </p>
      )}
    </div>
  );
}

function Effect({
  dataset,
  step,
  plugin,
}: {
  dataset: Dataset;
  step: Step;
  plugin?: Dropped;
}): JSX.Element {
  const earlier = order.value === "after" ? [{ use: "normalize" }] : [];
  const recipe = recipeOf(dataset, [...earlier, step]);
  // Normalization that comes later would hide what the plugin has done.
  const upTo = (transform: Step[]): Recipe => ({
    ...recipe,
    transform: [...cameraSteps(dataset), ...transform],
    normalize: earlier.length > 0 ? recipe.normalize : "none",
  });
  const pair = usePair(dataset, [upTo(earlier), upTo([...earlier, step])], plugin);
  const { value } = pair;
  return (
    <div class="stack" aria-busy={pair.isPending}>
      <PairNotes dataset={dataset} recipe={recipe} pair={pair} />
      {value?.second.touched.length === 0 && (
        <p class="note">It leaves all of these fields alone.</p>
      )}
      {value?.second.touched.map((name) => (
        <div key={name} data-stale={pair.isPending}>
          <Comparison
            info={dataset.info}
            name={name}
            sides={[
              ["Before", value.first],
              ["After", value.second],
            ]}
          />
        </div>
      ))}
      {value && (
        <RecipeCard {...{ dataset, recipe, plugin }} needsDevice={plugin?.needsDevice ?? false} />
      )}
    </div>
  );
}
