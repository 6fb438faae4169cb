// A camera's video, held on the frame at the cursor.

import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";

import type { Dataset } from "../../dataset";
import { UNPLAYABLE, addressOf, endsBefore, timeOf } from "../../footage";
import type { Episode } from "../../worker/protocol";

interface Props {
  dataset: Dataset;
  name: string;
  /** Absent while the episode is being looked up. */
  told?: Episode;
}

export function Video({ dataset, name, told }: Props): JSX.Element {
  const [video, clip] = [useRef<HTMLVideoElement>(null), told?.clips.get(name)];
  const [hasFailed, setFailed] = useState(false);
  const [loads, setLoads] = useState(0);
  const [duration, setDuration] = useState(Infinity);
  const reload = (): void => setLoads(loads + 1);
  // Episodes that share a file must not load it again.
  const file = useRef<string | undefined>(undefined);
  file.current = clip?.file ?? file.current;

  useEffect(() => {
    if (file.current === undefined || !video.current) return;
    const address = addressOf(dataset.choice.origin, file.current);
    setFailed(address === undefined);
    setDuration(Infinity);
    if (address === undefined) return;
    video.current.src = address;
    return () => URL.revokeObjectURL(address);
  }, [file.current, loads]);
  useEffect(() => void (hasFailed && reload()), [dataset.place.value.episode]);

  const timeAt = (frame: number): number | undefined =>
    told && clip && timeOf(dataset, told, clip, frame);
  const lacks = (frame: number): boolean =>
    !!clip && endsBefore(timeAt(frame) ?? 0, clip, duration);
  const [time, isPastEnd] = [timeAt(dataset.frame.value), lacks(dataset.frame.value)];
  const asked = useRef<number | undefined>(undefined);
  const follow = (): void => {
    const element = video.current;
    // A new seek would cancel the last, and while playing no frame would ever show.
    if (!element || time === undefined || element.seeking || element.readyState === 0) return;
    if (asked.current !== time) element.currentTime = asked.current = time;
  };
  useEffect(follow, [time]);

  return (
    <section class="card" aria-label={name}>
      <h2>
        {name} <code>video</code>
      </h2>
      {hasFailed && (
        <p class="placeholder">
          <span>
            <code>{file.current}</code> {UNPLAYABLE}.
          </span>
          <button onClick={reload}>Try again</button>
        </p>
      )}
      {!hasFailed && lacks(dataset.place.value.length - 1) && (
        <p class="note">
          This video is shorter than its episode{isPastEnd && ", and has no picture for this frame"}
          .
        </p>
      )}
      <video
        class="picture"
        ref={video}
        hidden={hasFailed || isPastEnd}
        muted
        playsInline
        aria-label={`${name} at the cursor`}
        onLoadStart={() => (asked.current = undefined)}
        onDurationChange={(event) => setDuration(event.currentTarget.duration)}
        onLoadedMetadata={follow}
        onSeeked={follow}
        onError={() => setFailed(true)}
      />
    </section>
  );
}
