// The command and the Python that do what the page shows.

import type { Choice } from "./connection";
import type { Dataset } from "./dataset";
import type { Edit, Recipe } from "./worker/protocol";

export const RECIPE_FILE = "recipe.toml";
export const EDITS_FILE = "clean.toml";
const DEVICE_QUOTA = "2GB";
/** More would make a command that nobody can read. */
const MOST_TRIM_FLAGS = 50;

/** For a POSIX shell. */
export function quoted(word: string): string {
  return /^[\w./:,=@+-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}

export function pathArgument({ path }: Choice): string {
  return quoted(path.startsWith("-") ? `./${path}` : path);
}

function flag(name: string, value: string | number): string {
  return `--${name}${String(value).startsWith("-") ? "=" : " "}${quoted(String(value))}`;
}

/** JSON is Python, but for three words. */
function literal(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(literal).join(", ")}]`;
  if (value instanceof Object) {
    const items = Object.entries(value).map(([key, it]) => `${literal(key)}: ${literal(it)}`);
    return `{${items.join(", ")}}`;
  }
  const json = JSON.stringify(value);
  return { true: "True", false: "False", null: "None" }[json] ?? json;
}

function opening({ origin, path }: Choice): string {
  const call = origin.kind === "demo" ? "demo_dataset()" : `open(${literal(path)})`;
  return `import tensormill\n\nds = tensormill.${call}\n`;
}

/** The recipe for the dataset as it is stored. */
export function fromStored({ choice }: Dataset, recipe: Recipe): Recipe {
  return { ...recipe, edit: [...choice.edits, ...recipe.edit] };
}

function needsFile(recipe: Recipe): boolean {
  return recipe.transform.length > 0 || recipe.edit.length > 0;
}

export function batchesCommand({ choice }: Dataset, recipe: Recipe, needsDevice: boolean): string {
  const { fields, batch_size, seed, pad, normalize, episodes, image } = recipe;
  const flags = [
    ...Object.entries(fields).map(([name, { window }]) => flag("window", `${name}=${window}`)),
    flag("normalize", normalize),
    image &&
      flag(
        "image",
        [image.size?.join("x"), image.fit, image.dtype, image.range?.join(":")]
          .filter(Boolean)
          .join(","),
      ),
    pad !== "none" && flag("pad", pad),
    batch_size !== 256 && flag("batch-size", batch_size),
    seed !== 0 && flag("seed", seed),
    episodes !== undefined && flag("episodes", episodes),
  ];
  const start = choice.origin.kind === "demo" ? "demo" : `batches ${pathArgument(choice)}`;
  // The demo has windows of its own, which flags would only add to.
  const lacksWindows = start === "demo" && !("state" in fields && "action" in fields);
  const options =
    needsFile(recipe) || lacksWindows ? [flag("recipe", RECIPE_FILE)] : flags.filter(Boolean);
  if (needsDevice) options.push(flag("limit", `device=${DEVICE_QUOTA}`));
  return ["tensormill", start, ...options].join(" ");
}

export function batchesPython({ choice }: Dataset, recipe: Recipe, needsDevice: boolean): string {
  const { fields, batch_size, seed, pad, normalize, episodes, image } = recipe;
  const windows = Object.entries(fields).map(([name, { window }]) => {
    const offsets = typeof window === "number" ? window : `range(${window.replace(":", ", ")})`;
    return `${literal(name)}: ${offsets}`;
  });
  const options = [
    `windows={${windows.join(", ")}}`,
    `normalize=${literal(normalize)}`,
    image && `image=${literal(JSON.parse(JSON.stringify(image)))}`,
    pad !== "none" && `pad=${literal(pad)}`,
    `batch_size=${batch_size}`,
    `seed=${seed}`,
    episodes !== undefined && `episodes=${literal(episodes)}`,
  ];
  const given = needsFile(recipe) ? [literal(RECIPE_FILE)] : options.filter(Boolean);
  if (needsDevice) given.push(`host=tensormill.Host(limits={"device": "${DEVICE_QUOTA}"})`);
  const lines = ["ds", ...given].map((argument) => `    ${argument},\n`).join("");
  const loader = `loader = tensormill.Loader(\n${lines})\n`;
  return `${opening(choice)}${loader}print(tensormill.digest(loader))\n`;
}

/** What saving a cleaned dataset needs beside the marks and the trims. */
export interface Saving {
  out: string;
  fps?: number;
  task?: string;
  without: string[];
}

export function allEdits({ choice, cleaning }: Dataset, { without }: Saving): Edit[] {
  return [...choice.edits, ...cleaning.edits.value, ...(without.length > 0 ? [{ without }] : [])];
}

function keptTrims({ cleaning }: Dataset): [number, [number, number]][] {
  return [...cleaning.trims.value].filter(([episode]) => cleaning.marks.value[episode]);
}

export function needsEditsFile(dataset: Dataset): boolean {
  return dataset.choice.edits.length > 0 || keptTrims(dataset).length > MOST_TRIM_FLAGS;
}

export function convertCommand(dataset: Dataset, { out, fps, task, without }: Saving): string {
  const dropped = dataset.cleaning.dropped.value;
  const edits = [
    ...keptTrims(dataset).map(([episode, bounds]) =>
      flag("trim", `${episode}=${bounds.join(":")}`),
    ),
    dropped !== undefined && flag("drop", dropped),
    ...without.map((name) => flag("without", name)),
  ];
  const words = [
    `tensormill convert ${pathArgument(dataset.choice)}`,
    ...(needsEditsFile(dataset) ? [flag("recipe", EDITS_FILE)] : edits),
    fps !== undefined && flag("fps", fps),
    task !== undefined && flag("task", task),
    out.startsWith("~/") ? `--out ~/${quoted(out.slice(2))}` : flag("out", out),
  ];
  return words.filter(Boolean).join(" ");
}

export function savePython(dataset: Dataset, { out, fps, task, without }: Saving): string {
  const [{ choice, cleaning }, trims] = [dataset, keptTrims(dataset)];
  const bounds = trims.map(([episode, [start, stop]]) => `${episode}: (${start}, ${stop})`);
  const calls = [
    choice.edits.length > 0 && `edited(${literal(choice.edits)})`,
    trims.length > 0 && `trim({${bounds.join(", ")}})`,
    cleaning.dropped.value !== undefined && `drop(${literal(cleaning.dropped.value)})`,
    without.length > 0 && `without(${literal(without)})`,
  ];
  const isAtHome = out.startsWith("~/");
  const given = [
    isAtHome ? `Path.home() / ${literal(out.slice(2))}` : literal(out),
    fps && `fps=${fps}`,
    task !== undefined && `task=${literal(task)}`,
  ];
  const view = ["ds", ...calls.filter(Boolean)].join(".");
  const start = `${isAtHome ? "from pathlib import Path\n\n" : ""}${opening(choice)}`;
  return `${start}clean = ${view}\nclean.save(${given.filter(Boolean).join(", ")})\nprint(clean)\n`;
}
