// The user's edits: which episodes are kept, and which of their frames.

import { batch, computed, signal } from "@preact/signals";

import { formatEpisodes, parseEpisodes } from "./episode-ranges";
import { keep } from "./state";
import type { Edit, Finding } from "./worker/protocol";

/** The first frame that is kept, and the one after the last. */
export type Bounds = [start: number, stop: number];

/** The episodes in use, as in a recipe. Empty stands for all. */
export const inUse = keep("episodes", "", "edit");
/** Each trim as its episode, start and stop, such as "2:7:40,5:0:90". */
const written = keep("trim", "", "edit");

type Snapshot = [inUse: string, trims: string];

export class Cleaning {
  private readonly done = signal<Snapshot[]>([]);
  private readonly undone = signal<Snapshot[]>([]);

  /** A 1 for each episode in use. */
  readonly marks = computed(() => {
    const count = this.lengths.length;
    return parseEpisodes(inUse.value, count) ?? new Uint8Array(count).fill(1);
  });
  readonly trims = computed(() => {
    const parts = written.value.split(",").map((part) => part.split(":").map(Number));
    const fitting = parts.flatMap(([episode = NaN, start = NaN, stop = NaN]) => {
      const fits = start >= 0 && start < stop && stop <= (this.lengths[episode] ?? 0);
      return fits && [start, stop].every(Number.isInteger)
        ? [[episode, [start, stop]] as [number, Bounds]]
        : [];
    });
    return new Map(fitting);
  });
  /** How many trims in the page's address fit no episode. */
  readonly misfits = computed(
    () => written.value.split(",").filter(Boolean).length - this.trims.value.size,
  );
  readonly episodes = computed(() => this.marks.value.reduce((sum, mark) => sum + mark, 0));
  readonly frames = computed(() =>
    this.marks.value.reduce((sum, mark, at) => sum + mark * this.lengthOf(at), 0),
  );
  /** As a recipe's edits. They change no episode's number. */
  readonly trimming = computed((): Edit[] => {
    const kept = [...this.trims.value].filter(([episode]) => this.marks.value[episode]);
    return kept.length > 0 ? [{ trim: Object.fromEntries(kept) }] : [];
  });
  /** As in a recipe. */
  readonly dropped = computed(() =>
    this.marks.value.includes(0) ? formatEpisodes(this.marks.value.map((it) => 1 - it)) : undefined,
  );
  readonly edits = computed((): Edit[] => {
    const drop = this.dropped.value;
    return [...this.trimming.value, ...(drop === undefined ? [] : [{ drop }])];
  });

  /** `lengths` are those of the whole episodes. */
  constructor(private readonly lengths: Float64Array) {}

  boundsOf(episode: number): Bounds {
    return this.trims.value.get(episode) ?? [0, this.lengths[episode] ?? 0];
  }

  lengthOf(episode: number): number {
    const [start, stop] = this.boundsOf(episode);
    return stop - start;
  }

  choose(episodes: string): void {
    this.record([episodes, written.value]);
  }

  /** Does nothing if no episode would be left. */
  keepWhere(isKept: (episode: number, wasKept: boolean) => boolean): void {
    const marks = this.marks.value.map((mark, episode) => Number(isKept(episode, mark === 1)));
    if (marks.includes(1)) this.choose(formatEpisodes(marks) ?? "");
  }

  toggle(episode: number): void {
    this.keepWhere((other, wasKept) => wasKept !== (other === episode));
  }

  /** Without bounds, the episode is whole again. */
  trim(episode: number, bounds?: Bounds): void {
    this.setTrims(
      new Map(this.trims.value).set(episode, bounds ?? [0, this.lengths[episode] ?? 0]),
    );
  }

  /** Whether the trim that a finding suggests would cut something more, and leave something. */
  canAccept({ episode, trim }: Finding): boolean {
    if (episode === undefined || !trim) return false;
    const [start, stop] = overlap(this.boundsOf(episode), trim);
    return start < stop && stop - start < this.lengthOf(episode);
  }

  accept(findings: Finding[]): void {
    const trims = new Map(this.trims.value);
    for (const { episode, trim } of findings) {
      if (episode === undefined || !trim) continue;
      const both = overlap(trims.get(episode) ?? trim, trim);
      if (both[0] < both[1]) trims.set(episode, both);
    }
    this.setTrims(trims);
  }

  get canUndo(): boolean {
    return this.done.value.length > 0;
  }

  get canRedo(): boolean {
    return this.undone.value.length > 0;
  }

  undo(): void {
    step(this.done, this.undone);
  }

  redo(): void {
    step(this.undone, this.done);
  }

  private setTrims(trims: Map<number, Bounds>): void {
    const cutting = [...trims].filter(([at, [start, stop]]) => stop - start !== this.lengths[at]);
    const parts = cutting.sort(([a], [b]) => a - b).map((trim) => trim.flat().join(":"));
    this.record([inUse.value, parts.join(",")]);
  }

  private record(next: Snapshot): void {
    if (next[0] === inUse.value && next[1] === written.value) return;
    batch(() => {
      this.undone.value = [next];
      this.redo();
    });
  }
}

function overlap(one: Bounds, other: Bounds): Bounds {
  return [Math.max(one[0], other[0]), Math.min(one[1], other[1])];
}

/** Takes the last snapshot of one list, and leaves the present one on the other. */
function step(from: { value: Snapshot[] }, to: { value: Snapshot[] }): void {
  const next = from.value.at(-1);
  if (!next) return;
  batch(() => {
    [from.value, to.value] = [from.value.slice(0, -1), [...to.value, [inUse.value, written.value]]];
    [inUse.value, written.value] = next;
  });
}
