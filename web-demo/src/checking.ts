// The search for bad data in the open dataset.

import { computed, signal } from "@preact/signals";

import type { Client } from "./client";
import type { Finding, Info, Outcome } from "./worker/protocol";

/** A larger field is read only when that is asked for. */
const LARGEST_BYTES = 100e6;
/** With more than this in the other fields, the check waits to be asked for too. */
const UNASKED_BYTES = 30e6;

export class Checking {
  readonly state = signal<{ isPending?: boolean; report?: Outcome<"check">; error?: string }>({});
  readonly byEpisode = computed(() => {
    const found = new Map<number | undefined, Finding[]>();
    for (const finding of this.state.value.report?.findings ?? []) {
      for (const episode of [finding.episode, ...finding.other_episodes]) {
        const own = { ...finding, episode, other_episodes: [] };
        if (found.get(episode)?.push(own) === undefined) found.set(episode, [own]);
      }
    }
    return found;
  });

  constructor(
    private readonly client: Client,
    private readonly info: Info,
  ) {}

  runIfQuick(): void {
    const sizes = this.info.fields.map(({ bytes }) => (bytes <= LARGEST_BYTES ? bytes : 0));
    const isNew = Object.keys(this.state.peek()).length === 0;
    if (isNew && sizes.reduce((sum, bytes) => sum + bytes, 0) <= UNASKED_BYTES) this.run();
  }

  run(mostBytes = LARGEST_BYTES): void {
    const earlier = this.state.peek().report;
    this.state.value = { report: earlier, isPending: true };
    void this.client
      .run("check", { mostBytes })
      .then(
        (report) => (this.state.value = { report }),
        (error: Error) => (this.state.value = { report: earlier, error: error.message }),
      )
      .finally(() => this.client.stop("the check is over"));
  }
}
