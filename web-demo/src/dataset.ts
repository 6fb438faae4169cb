// The open dataset, and the place in it that is shown.

import { batch, computed } from "@preact/signals";

import { Checking } from "./checking";
import { Cleaning } from "./cleaning";
import type { Client } from "./client";
import type { Choice, Connection } from "./connection";
import { episode, frame } from "./state";
import type { Info } from "./worker/protocol";

export interface Place {
  episode: number;
  /** The episode's first frame in the dataset. */
  start: number;
  length: number;
}

export class Dataset {
  readonly choice: Choice;
  readonly checking: Checking;
  readonly cleaning: Cleaning;
  // Each kind of job has a worker, so that it neither waits for another kind nor dies with it.
  /** For plots and pictures. */
  readonly reader: Client;
  /** For the sample at the cursor. */
  readonly previewer: Client;
  /** For the same, through a dropped plugin. */
  readonly tester: Client;
  /** For passes over all frames. */
  readonly computer: Client;

  readonly place = computed((): Place => {
    const number = Math.max(Math.min(episode.value, this.episodes - 1), 0);
    return {
      episode: number,
      start: this.info.ends[number - 1] ?? 0,
      length: this.lengthOf(number),
    };
  });
  readonly frame = computed(() => Math.max(Math.min(frame.value, this.place.value.length - 1), 0));

  constructor(
    connection: Connection,
    readonly info: Info,
  ) {
    ({ choice: this.choice, reader: this.reader } = connection);
    this.checking = new Checking(connection.addClient(), info);
    this.cleaning = new Cleaning(info.ends.map((_, episode) => this.lengthOf(episode)));
    this.computer = connection.addClient();
    this.tester = connection.addClient();
    this.previewer = connection.addClient();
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
    const share = this.cleaning.frames.value / Math.max(this.info.frames, 1);
    return fields.reduce((sum, field) => sum + field.bytes * share, 0);
  }

  seek(to: number): void {
    frame.value = Math.max(Math.min(Math.round(to), this.place.peek().length - 1), 0);
  }

  show(number: number, at = 0): void {
    batch(() => ([episode.value, frame.value] = [number, at]));
  }
}
