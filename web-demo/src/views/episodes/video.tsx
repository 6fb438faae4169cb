// A camera's video, held on the frame at the cursor.

import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";

import type { Dataset } from "../../dataset";
import type { Clip, Origin } from "../../worker/protocol";

interface Props {
  dataset: Dataset;
  name: string;
  /** Absent while the episode's is being looked up. */
  clip?: Clip;
}

/** Nothing, if the file is known not to be there. */
function addressOf(origin: Origin, file: string): string | undefined {
  if (origin.kind === "url") {
    const url = new URL(origin.url);
    url.pathname = `${url.pathname.replace(/\/$/, "")}/${file.split("/").map(encodeURIComponent).join("/")}`;
    return url.href;
  }
  const dropped = origin.kind === "files" ? origin.files.get(file) : undefined;
  return dropped && URL.createObjectURL(dropped);
}

export function Video({ dataset, name, clip }: Props): JSX.Element {
  const video = useRef<HTMLVideoElement>(null);
  const [failed, setFailed] = useState<string>();
  // Episodes that share a file must not load it again.
  const file = useRef<string | undefined>(undefined);
  file.current = clip?.file ?? file.current;

  useEffect(() => {
    if (file.current === undefined || !video.current) return;
    const address = addressOf(dataset.choice.origin, file.current);
    if (address === undefined) return setFailed(file.current);
    video.current.src = address;
    return () => URL.revokeObjectURL(address);
  }, [file.current]);

  // The middle of the frame, since rounding could put its start into the frame before.
  const time = clip && clip.start_seconds + (dataset.frame.value + 0.5) / (dataset.info.fps ?? 1);
  const asked = useRef<number | undefined>(undefined);
  const follow = (): void => {
    const element = video.current;
    // A new seek would cancel the last, and while playing no frame would ever show.
    if (!element || time === undefined || element.seeking || element.readyState === 0) return;
    if (asked.current !== time) element.currentTime = asked.current = time;
  };
  useEffect(follow, [time]);

  const hasFailed = failed !== undefined && failed === file.current;
  return (
    <section class="card" aria-label={name}>
      <h2>
        {name} <code>video</code>
      </h2>
      {hasFailed && (
        <p class="placeholder">
          <span>
            <code>{failed}</code> is missing, or this browser cannot play it.
          </span>
        </p>
      )}
      <video
        class="picture"
        ref={video}
        hidden={hasFailed}
        muted
        playsInline
        aria-label={`${name} at the cursor`}
        onLoadStart={() => (asked.current = undefined)}
        onLoadedMetadata={follow}
        onSeeked={follow}
        onError={() => setFailed(file.current)}
      />
    </section>
  );
}
