// What a field is taken for, going by its name and shape.

import type { Field, Info } from "./worker/protocol";

export interface ImageLayout {
  height: number;
  width: number;
  channels: number;
  isChannelsFirst: boolean;
}

const SMALLEST_SIDE = 8;
const SHOWN_AT_FIRST = 2;
const USUAL_NAMES = [
  /^(observation\.state|states?|observations\/qpos|obs\/joint_pos)$/,
  /^actions?$/,
];
const BOOKKEEPING = /(^|[._/])(index|timestamp)$|^(next|annotation)\./;
const PUSHT_CHANNELS = new Map([
  ["state", ["agent x", "agent y", "block x", "block y", "block angle"]],
  ["action", ["target x", "target y"]],
]);

export function cells(field: Field): number {
  return field.shape.reduce((product, axis) => product * axis, 1);
}

export function imageLayout({ shape }: Field): ImageLayout | undefined {
  const [first = 0, second = 0, third = 1] = shape;
  const layouts = [
    { height: first, width: second, channels: third, isChannelsFirst: false },
    { height: second, width: third, channels: first, isChannelsFirst: true },
  ];
  const fits = ({ height, width, channels }: ImageLayout): boolean =>
    Math.min(height, width) >= SMALLEST_SIDE && [1, 3, 4].includes(channels);
  return shape.length <= 3 ? layouts.find(fits) : undefined;
}

export function isAction(name: string): boolean {
  return /action/i.test(name);
}

/** The fields that can be plotted, with states and actions first. */
export function plottable(info: Info): Info["fields"] {
  const rank = ({ name }: Field): number => {
    const usual = USUAL_NAMES.findIndex((names) => names.test(name));
    if (BOOKKEEPING.test(name)) return 5;
    return usual >= 0 ? usual : /state/i.test(name) ? 2 : isAction(name) ? 3 : 4;
  };
  const fields = info.fields.filter((field) => !imageLayout(field) && cells(field) > 0);
  return fields.sort((a, b) => rank(a) - rank(b));
}

export function parseNames(json: string): string[] | undefined {
  try {
    const names: unknown = JSON.parse(json);
    return Array.isArray(names) ? names.map(String) : undefined;
  } catch {
    return undefined;
  }
}

/** The fields that are listed as JSON, or else the first few plots and pictures. */
export function shownFields(info: Info, json: string): string[] {
  const kinds = [plottable(info), info.fields.filter(imageLayout)];
  return (
    parseNames(json) ?? kinds.flatMap((all) => all.slice(0, SHOWN_AT_FIRST).map((it) => it.name))
  );
}

/** Whether its `state` and `action` have Push-T's shapes. */
export function isPushT(info: Info): boolean {
  return [...PUSHT_CHANNELS].every(([name, { length }]) =>
    info.fields.some((field) => field.name === name && String(field.shape) === String(length)),
  );
}

/** A name for each of a frame's first cells. */
export function channelNames(info: Info, field: Field, count: number): string[] {
  const stored = info.fields.find(({ name }) => name === field.name)?.names;
  const known = stored ?? (isPushT(info) ? PUSHT_CHANNELS.get(field.name) : undefined);
  if (known?.length === cells(field)) return known.slice(0, count);
  return Array.from({ length: Math.min(count, cells(field)) }, (_, cell) => {
    const indexes = field.shape.map((axis, at) => {
      const stride = cells({ ...field, shape: field.shape.slice(at + 1) });
      return Math.floor(cell / stride) % axis;
    });
    return cells(field) === 1 ? "value" : `[${indexes.join(", ")}]`;
  });
}
