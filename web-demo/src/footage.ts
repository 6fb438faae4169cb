// Where an episode's frames lie in its videos, and taking them from there.

import type { Dataset } from "./dataset";
import type { Clip, Episode, Origin } from "./worker/protocol";

/** Nothing, if the file is known not to be there. */
export function addressOf(origin: Origin, file: string): string | undefined {
  if (origin.kind === "url") {
    const url = new URL(origin.url);
    const key = file.split("/").map(encodeURIComponent).join("/");
    url.pathname = `${url.pathname.replace(/\/$/, "")}/${key}`;
    return url.href;
  }
  const dropped = origin.kind === "files" ? origin.files.get(file) : undefined;
  return dropped && URL.createObjectURL(dropped);
}

/** The middle of a frame, since rounding could put its start into the frame before. */
export function timeOf({ info }: Dataset, { skipped }: Episode, clip: Clip, frame: number): number {
  return clip.start_seconds + (skipped + frame + 0.5) / (info.fps ?? 1);
}

/** Whether the file, or the episode's part of it, ends before that time. */
export function endsBefore(time: number, clip: Clip, duration: number): boolean {
  const end = clip.end_seconds ?? Infinity;
  return time > duration || (end > clip.start_seconds && time > end);
}

export const UNPLAYABLE = "did not load: it is missing or damaged, or this browser cannot play it";

/** Takes pictures from one camera's videos, in the browser's own colours. */
export class Grabber {
  private readonly video = Object.assign(document.createElement("video"), {
    crossOrigin: "anonymous",
    muted: true,
  });
  private file?: string;
  private turn: Promise<unknown> = Promise.resolve();

  constructor(private readonly origin: Origin) {}

  /** RGB of the shape `[times, height, width, 3]`. If `abort` fires before its turn, nothing. */
  grab(
    clip: Clip,
    times: number[],
    abort: AbortSignal,
  ): Promise<{ shape: number[]; pixels: Uint8Array } | undefined> {
    const grabbed = this.turn.then(() => (abort.aborted ? undefined : this.take(clip, times)));
    this.turn = grabbed.catch(() => (this.file = undefined));
    return grabbed;
  }

  close(): void {
    URL.revokeObjectURL(this.video.src);
    this.video.removeAttribute("src");
    this.video.load();
  }

  private async take(
    clip: Clip,
    times: number[],
  ): Promise<{ shape: number[]; pixels: Uint8Array }> {
    const { video } = this;
    const after = (event: "onloadeddata" | "onseeked", act: () => void): Promise<unknown> =>
      new Promise((resolve, reject) => {
        video[event] = resolve;
        video.onerror = () => reject(new Error(`${clip.file} ${UNPLAYABLE}`));
        act();
      });
    if (this.file !== clip.file) {
      URL.revokeObjectURL(video.src);
      await after("onloadeddata", () => (video.src = addressOf(this.origin, clip.file) ?? ""));
      this.file = clip.file;
    }
    const [height, width] = [video.videoHeight, video.videoWidth];
    const pen = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
    const pixels = new Uint8Array(times.length * height * width * 3);
    let filled = 0;
    for (const time of times) {
      if (endsBefore(time, clip, video.duration))
        throw new Error(
          `${clip.file} ends before this frame, so a loader would refuse the episode`,
        );
      await after("onseeked", () => (video.currentTime = time));
      pen?.drawImage(video, 0, 0);
      const rgba = pen?.getImageData(0, 0, width, height).data ?? [];
      for (let at = 0; at < rgba.length; at++) if (at % 4 < 3) pixels[filled++] = rgba[at] ?? 0;
    }
    return { shape: [times.length, height, width, 3], pixels };
  }
}
