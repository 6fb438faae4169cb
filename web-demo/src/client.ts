// A worker of the viewer, with its progress as a signal.

import { type Signal, signal } from "@preact/signals";
import { Client as Base, type Progress } from "tensormill/toolkit";

import type { Argument, Jobs } from "./worker/protocol";

export class Client extends Base<Jobs> {
  readonly progress: Signal<Progress | undefined>;

  constructor(opening: Argument<"open">, warn: (message: string) => void) {
    const progress = signal<Progress>();
    super({
      script: "worker.js",
      opening,
      warn,
      showProgress: (latest) => (progress.value = latest),
      slowJobs: ["distribution", "epoch", "missingVideos", "overlay", "steps"],
    });
    this.progress = progress;
  }
}
