// The recipe that the controls describe.

import type { Dataset } from "./dataset";
import { formatEpisodes } from "./episode-ranges";
import { imageLayout, isAction, parseNames, plottable } from "./fields";
import { keep } from "./state";
import type { Info, Recipe, Step } from "./worker/protocol";

export const horizon = keep("horizon", 16);
export const history = keep("history", 1);
export const pad = keep("pad", "none");
export const normalize = keep("normalize", "mean-std");
export const batchSize = keep("batch", 256);
export const seed = keep("seed", 0);
/** The cameras' height and width. 0 leaves them as they are stored. */
export const [height, width] = [keep("height", 0), keep("width", 0)];
export const fit = keep("fit", "stretch");
/** The side of a random crop, or 0. */
export const crop = keep("crop", 0);
/** The stored value of white, for pictures that are to become bytes. */
export const white = keep("white", 0);
export const jitter = keep("jitter", 0);
/** The names of the fields with each kind of window, as JSON. Empty stands for the usual ones. */
const past = keep("past", "");
const future = keep("future", "");

/** Beyond this, fields take so long to load that a preview uses only its own episode. */
export const QUICK_BYTES = 100e6;

export const TASK = "task";

export type Role = "off" | "past" | "future";

export function roles({ info }: Dataset): Map<string, Role> {
  const names = plottable(info).map((field) => field.name);
  const actions = names.filter(isAction).slice(0, 1);
  const first = [...names, ...info.fields.map((field) => field.name)].find((it) => !isAction(it));
  const before = parseNames(past.value) ?? [first, info.hasTasks && TASK];
  const after = parseNames(future.value) ?? actions;
  const roleOf = (name: string): Role =>
    after.includes(name) ? "future" : before.includes(name) ? "past" : "off";
  const all = [...info.fields.map(({ name }) => name), ...info.cameras];
  return new Map([...all, ...(info.hasTasks ? [TASK] : [])].map((name) => [name, roleOf(name)]));
}

/** The fields of pictures, whether they are stored as video or not. */
export function camerasOf(info: Info): string[] {
  return [...info.fields.filter(imageLayout).map(({ name }) => name), ...info.cameras];
}

/** The recipe's cameras that the engine cannot decode. */
export function videosIn({ info }: Dataset, recipe: Recipe): string[] {
  return info.cameras.filter((camera) => camera in recipe.fields);
}

/** The steps that the controls of the cameras stand for. They come first in a recipe. */
export function cameraSteps(dataset: Dataset): Step[] {
  const all = roles(dataset);
  if (camerasOf(dataset.info).every((camera) => all.get(camera) === "off")) return [];
  return [
    ...(crop.value > 0 ? [{ use: "random-crop", config: { size: crop.value } }] : []),
    ...(jitter.value ? [{ use: "jitter" }] : []),
  ];
}

export function namesIn(all: Map<string, Role>, wanted: Role): string[] {
  return [...all].flatMap(([name, role]) => (role === wanted ? [name] : []));
}

export function setRole(dataset: Dataset, name: string, role: Role): void {
  const all = roles(dataset).set(name, role);
  past.value = JSON.stringify(namesIn(all, "past"));
  future.value = JSON.stringify(namesIn(all, "future"));
}

export function recipeOf(dataset: Dataset, later: Step[] = []): Recipe {
  const windows = {
    past: history.value > 1 ? `${1 - history.value}:1` : 0,
    future: `0:${horizon.value}`,
  };
  const isText = (name: string): boolean => dataset.info.hasTasks && name === TASK;
  const fields = [...roles(dataset)].flatMap(([name, role]) =>
    role === "off" ? [] : [[name, { window: isText(name) ? 0 : windows[role] }] as const],
  );
  const hasCamera = fields.some(([name]) => camerasOf(dataset.info).includes(name));
  const size: [number, number] = [height.value || width.value, width.value || height.value];
  const image: Recipe["image"] = {
    ...(size[0] > 0 && { size, fit: fit.value }),
    // Floats would be normalized, by statistics of video that the page cannot compute.
    ...(fields.some(([name]) => dataset.info.cameras.includes(name)) && { dtype: "uint8" }),
    ...(white.value > 0 && { dtype: "uint8", range: [0, white.value] }),
  };
  return {
    batch_size: batchSize.value,
    seed: seed.value,
    pad: pad.value,
    normalize: normalize.value,
    episodes: formatEpisodes(dataset.cleaning.marks.value),
    fields: Object.fromEntries(fields),
    image: hasCamera && Object.keys(image).length > 0 ? image : undefined,
    edit: dataset.cleaning.trimming.value,
    transform: [...cameraSteps(dataset), ...later],
  };
}

export function isQuick(dataset: Dataset, recipe: Recipe): boolean {
  return dataset.bytesInUse(Object.keys(recipe.fields)) <= QUICK_BYTES;
}

/** The recipe to take the shown episode's samples from. It has no video. */
export function forPreview(dataset: Dataset, recipe: Recipe): Recipe {
  const { info, place } = dataset;
  const episodes = isQuick(dataset, recipe) ? recipe.episodes : String(place.value.episode);
  const stored = Object.entries(recipe.fields).filter(([name]) => !info.cameras.includes(name));
  const preview = { ...recipe, episodes, fields: Object.fromEntries(stored) };
  if (stored.some(([name]) => camerasOf(info).includes(name))) return preview;
  const ofCameras = cameraSteps(dataset).map((step) => step.use);
  const transform = recipe.transform.filter((step) => !ofCameras.includes(step.use));
  return { ...preview, image: undefined, transform };
}

/** The first and the last offset of a field's window. */
export function reachOf(recipe: Recipe, name: string): [number, number] {
  const window = String(recipe.fields[name]?.window ?? 0);
  const [first = 0, stop = first + 1] = window.split(":").map(Number);
  return [first, stop - 1];
}
