// Playing, scrubbing through and trimming the episode.

import { useSignal } from "@preact/signals";
import type { JSX } from "preact";
import { useEffect } from "preact/hooks";

import type { Dataset } from "../dataset";
import { grouped } from "../format";
import { keep } from "../state";
import { useKeys } from "../use-keys";

/** 0 stands for the dataset's own. */
const chosenRate = keep("fps", 0);

export function Transport({ dataset }: { dataset: Dataset }): JSX.Element {
  const isPlaying = useSignal(false);
  const { episode, length } = dataset.place.value;
  const ownRate = Math.max(Math.round(dataset.info.fps ?? 10), 1);
  const rate = chosenRate.value || ownRate;
  const last = Math.max(length - 1, 0);

  const toggle = (): void => {
    const isAtEnd = dataset.frame.peek() >= dataset.place.peek().length - 1;
    if (!isPlaying.peek() && isAtEnd) dataset.seek(0);
    isPlaying.value = !isPlaying.peek();
  };

  useEffect(() => {
    if (!isPlaying.value) return;
    const timer = setInterval(() => {
      // The timer outlives a pause until the next paint.
      if (!isPlaying.peek()) return;
      dataset.seek(dataset.frame.peek() + 1);
      if (dataset.frame.peek() >= last) isPlaying.value = false;
    }, 1000 / rate);
    return () => clearInterval(timer);
  }, [isPlaying.value, rate, last]);

  const [{ cleaning }, frame] = [dataset, dataset.frame.value];
  const [start, stop] = cleaning.boundsOf(episode);
  // A mark that passes the other one lifts that.
  const trimStart = (): void => cleaning.trim(episode, [frame, frame < stop ? stop : length]);
  const trimEnd = (): void => cleaning.trim(episode, [frame >= start ? start : 0, frame + 1]);
  const share = (frames: number): string => `${(100 * frames) / Math.max(last, 1)}%`;

  useKeys(({ key, target, altKey, ctrlKey, metaKey, shiftKey }) => {
    const step = (frames: number) => () =>
      dataset.seek(dataset.frame.peek() + frames * (shiftKey ? 10 : 1));
    const isPressable = (target as Element).matches("button, summary, [type=checkbox]");
    const act = {
      ArrowLeft: step(-1),
      ArrowRight: step(1),
      " ": isPressable ? undefined : toggle,
      i: trimStart,
      o: trimEnd,
    }[key];
    if (altKey || ctrlKey || metaKey || !act) return false;
    act();
    return true;
  });

  return (
    <footer>
      <button class="primary play" title="Space" onClick={toggle}>
        {isPlaying.value ? "Pause" : "Play"}
      </button>
      <div class="track">
        <i style={{ left: 0, width: share(start) }} />
        <i style={{ right: 0, width: share(length - stop) }} />
        <input
          type="range"
          aria-label="Frame"
          title="← and → step by a frame, and with Shift by ten"
          max={last}
          value={dataset.frame.value}
          onInput={(event) => dataset.seek(event.currentTarget.valueAsNumber)}
        />
      </div>
      <div class="row" role="group" aria-label="Trim">
        <button
          title="Cut off all frames before this one (I)"
          disabled={length === 0}
          onClick={trimStart}
        >
          Start here
        </button>
        <button
          title="Cut off all frames after this one (O)"
          disabled={length === 0}
          onClick={trimEnd}
        >
          End here
        </button>
        <button disabled={stop - start === length} onClick={() => cleaning.trim(episode)}>
          Untrim
        </button>
      </div>
      <output>
        Episode {episode} · frame <b>{grouped(dataset.frame.value)}</b> / {grouped(last)}
      </output>
      <select
        aria-label="Speed"
        value={rate}
        onChange={({ currentTarget: select }) => {
          chosenRate.value = Number(select.value);
          // However it was chosen, the arrow keys are for frames again.
          select.blur();
        }}
      >
        {[...new Set([5, 10, 30, 60, ownRate])]
          .sort((a, b) => a - b)
          .map((fps) => (
            <option key={fps} value={fps}>
              {fps} fps
            </option>
          ))}
      </select>
    </footer>
  );
}
