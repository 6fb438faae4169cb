// The recipe that the controls describe, and the command and the Python that match it.

import type { Choice } from "./connection";
import type { Dataset } from "./dataset";
import { formatEpisodes } from "./episode-ranges";
import { isAction, plottable } from "./fields";
import { keep } from "./state";
import type { Recipe, Step } from "./worker/protocol";

export const horizon = keep("horizon", 16);
export const history = keep("history", 1);
export const pad = keep("pad", "none");
export const normalize = keep("normalize", "mean-std");
export const batchSize = keep("batch", 256);
export const seed = keep("seed", 0);
/** The names of the fields with each kind of window, as JSON. Empty stands for the usual ones. */
const past = keep("past", "");
const future = keep("future", "");

/** Beyond this, fields take so long to load that a preview uses only its own episode. */
export const QUICK_BYTES = 100e6;

export type Role = "off" | "past" | "future";

export function parseNames(json: string): string[] | undefined {
  try {
    const names: unknown = JSON.parse(json);
    return Array.isArray(names) ? names.map(String) : undefined;
  } catch {
    return undefined;
  }
}

export function roles({ info }: Dataset): Map<string, Role> {
  const names = plottable(info).map((field) => field.name);
  const actions = names.filter(isAction).slice(0, 1);
  const first = [...names, ...info.fields.map((field) => field.name)].find((it) => !isAction(it));
  const before = parseNames(past.value) ?? [first];
  const after = parseNames(future.value) ?? actions;
  const roleOf = (name: string): Role =>
    after.includes(name) ? "future" : before.includes(name) ? "past" : "off";
  return new Map(info.fields.map(({ name }) => [name, roleOf(name)]));
}

export function namesIn(all: Map<string, Role>, wanted: Role): string[] {
  return [...all].flatMap(([name, role]) => (role === wanted ? [name] : []));
}

export function setRole(dataset: Dataset, name: string, role: Role): void {
  const all = roles(dataset).set(name, role);
  past.value = JSON.stringify(namesIn(all, "past"));
  future.value = JSON.stringify(namesIn(all, "future"));
}

export function recipeOf(dataset: Dataset, transform: Step[] = []): Recipe {
  const windows = {
    past: history.value > 1 ? `${1 - history.value}:1` : 0,
    future: `0:${horizon.value}`,
  };
  const fields = [...roles(dataset)].flatMap(([name, role]) =>
    role === "off" ? [] : [[name, { window: windows[role] }] as const],
  );
  return {
    batch_size: batchSize.value,
    seed: seed.value,
    pad: pad.value,
    normalize: normalize.value,
    episodes: formatEpisodes(dataset.marks.value),
    fields: Object.fromEntries(fields),
    transform,
  };
}

export function isQuick(dataset: Dataset, recipe: Recipe): boolean {
  return dataset.bytesInUse(Object.keys(recipe.fields)) <= QUICK_BYTES;
}

/** The recipe to take the shown episode's samples from. */
export function forPreview(dataset: Dataset, recipe: Recipe): Recipe {
  const { episode } = dataset.place.value;
  return isQuick(dataset, recipe) ? recipe : { ...recipe, episodes: String(episode) };
}

/** For a POSIX shell. */
function quoted(word: string): string {
  return /^[\w./:,=@+-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}

export function pathArgument({ path }: Choice): string {
  return quoted(path.startsWith("-") ? `./${path}` : path);
}

export const RECIPE_FILE = "recipe.toml";
const DEVICE_QUOTA = "2GB";

export function asCommand({ choice }: Dataset, recipe: Recipe, needsDevice: boolean): string {
  const { fields, batch_size, seed, pad, normalize, episodes, transform } = recipe;
  const flag = (name: string, value: string | number): string =>
    `--${name}${String(value).startsWith("-") ? "=" : " "}${quoted(String(value))}`;
  const flags = [
    ...Object.entries(fields).map(([name, { window }]) => flag("window", `${name}=${window}`)),
    flag("normalize", normalize),
    pad !== "none" && flag("pad", pad),
    batch_size !== 256 && flag("batch-size", batch_size),
    seed !== 0 && flag("seed", seed),
    episodes !== undefined && flag("episodes", episodes),
  ];
  const start = choice.origin.kind === "demo" ? "demo" : `batches ${pathArgument(choice)}`;
  // The demo has windows of its own, which flags would only add to.
  const needsFile = transform.length > 0 || (start === "demo" && Object.keys(fields).length < 2);
  const options = needsFile ? [flag("recipe", RECIPE_FILE)] : flags.filter(Boolean);
  if (needsDevice) options.push(flag("limit", `device=${DEVICE_QUOTA}`));
  return ["tensormill", start, ...options].join(" ");
}

export function asPython({ choice }: Dataset, recipe: Recipe, needsDevice: boolean): string {
  const text = (value: string): string => JSON.stringify(value);
  const { fields, batch_size, seed, pad, normalize, episodes, transform } = recipe;
  const windows = Object.entries(fields).map(([name, { window }]) => {
    const offsets = typeof window === "number" ? window : `range(${window.replace(":", ", ")})`;
    return `${text(name)}: ${offsets}`;
  });
  const options = [
    `windows={${windows.join(", ")}}`,
    `normalize=${text(normalize)}`,
    pad !== "none" && `pad=${text(pad)}`,
    `batch_size=${batch_size}`,
    `seed=${seed}`,
    episodes !== undefined && `episodes=${text(episodes)}`,
  ];
  const given = transform.length > 0 ? [text(RECIPE_FILE)] : options.filter(Boolean);
  if (needsDevice) given.push(`host=tensormill.Host(limits={"device": "${DEVICE_QUOTA}"})`);
  const opening = choice.origin.kind === "demo" ? "demo_dataset()" : `open(${text(choice.path)})`;
  const lines = ["ds", ...given].map((argument) => `    ${argument},\n`).join("");
  return `import tensormill\n\nds = tensormill.${opening}\nloader = tensormill.Loader(\n${lines})\n`;
}
