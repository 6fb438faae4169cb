// The open dataset, and the place in it that is shown.

import { batch, computed, signal } from "@preact/signals";

import { Client } from "./client";
import { parseEpisodes } from "./episode-ranges";
import { episode, frame, inUse } from "./state";
import type { Info, Origin } from "./worker/protocol";

export interface Choice {
  name: string;
  /** What to call it in a command. */
  path: string;
  origin: Origin;
}

export interface Place {
  episode: number;
  /** The episode's first frame in the dataset. */
  start: number;
  length: number;
}

export class Dataset {
  readonly warnings = signal<string[]>([]);
  // Each kind of job has a worker, so that it neither waits for another kind nor dies with it.
  /** For plots and pictures. */
  readonly reader: Client;
  /** For the sample at the cursor. */
  readonly previewer: Client;
  /** For the same, through a dropped plugin. */
  readonly tester: Client;
  /** For passes over all frames. */
  readonly computer: Client;
  info: Info = { frames: 0, ends: new Float64Array(), fields: [] };

  readonly place = computed((): Place => {
    const number = Math.max(Math.min(episode.value, this.episodes - 1), 0);
    return {
      episode: number,
      start: this.info.ends[number - 1] ?? 0,
      length: this.lengthOf(number),
    };
  });
  readonly frame = computed(() => Math.max(Math.min(frame.value, this.place.value.length - 1), 0));
  /** A 1 for each episode in use. */
  readonly marks = computed(
    () => parseEpisodes(inUse.value, this.episodes) ?? new Uint8Array(this.episodes).fill(1),
  );
  readonly framesInUse = computed(() =>
    this.marks.value.reduce((sum, mark, at) => sum + mark * this.lengthOf(at), 0),
  );

  constructor(readonly choice: Choice) {
    const warn = (message: string): void => {
      const known = this.warnings.peek();
      if (!known.includes(message)) this.warnings.value = [...known, message];
    };
    this.reader = new Client(choice, warn);
    this.previewer = new Client(choice, warn);
    this.tester = new Client(choice, warn);
    this.computer = new Client(choice, warn);
  }

  async open(): Promise<void> {
    this.info = await this.reader.run("info", {});
  }

  close(): void {
    for (const client of this.clients) client.stop("the dataset was closed");
  }

  get clients(): Client[] {
    return [this.previewer, this.tester, this.computer, this.reader];
  }

  get episodes(): number {
    return this.info.ends.length;
  }

  lengthOf(episode: number): number {
    return (this.info.ends[episode] ?? 0) - (this.info.ends[episode - 1] ?? 0);
  }

  /** The decoded size of some fields, over the episodes in use. */
  bytesInUse(names: string[]): number {
    const fields = this.info.fields.filter((field) => names.includes(field.name));
    const share = this.framesInUse.value / Math.max(this.info.frames, 1);
    return fields.reduce((sum, field) => sum + field.bytes * share, 0);
  }

  seek(to: number): void {
    frame.value = Math.max(Math.min(Math.round(to), this.place.peek().length - 1), 0);
  }

  show(number: number): void {
    batch(() => ([episode.value, frame.value] = [number, 0]));
  }
}
