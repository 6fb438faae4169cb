// Playing and scrubbing through the episode.

import { useSignal } from "@preact/signals";
import type { JSX } from "preact";
import { useEffect } from "preact/hooks";

import type { Dataset } from "../dataset";
import { grouped } from "../format";
import { keep } from "../state";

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
      dataset.seek(dataset.frame.peek() + 1);
      isPlaying.value = dataset.frame.peek() < last;
    }, 1000 / rate);
    return () => clearInterval(timer);
  }, [isPlaying.value, rate, last]);

  useEffect(() => {
    const onKey = (event: KeyboardEvent): void => {
      const target = event.target as Element;
      const isShortcut = event.altKey || event.ctrlKey || event.metaKey;
      if (
        isShortcut ||
        target.matches("input:not([type=checkbox], [type=range]), select, textarea")
      )
        return;
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (step !== undefined) dataset.seek(dataset.frame.peek() + step * (event.shiftKey ? 10 : 1));
      else if (event.key === " " && !target.matches("button, summary, [type=checkbox]")) toggle();
      else return;
      event.preventDefault();
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, [dataset]);

  return (
    <footer>
      <button class="primary play" title="Space" onClick={toggle}>
        {isPlaying.value ? "Pause" : "Play"}
      </button>
      <input
        type="range"
        aria-label="Frame"
        title="← and → step by a frame, and with Shift by ten"
        max={last}
        value={dataset.frame.value}
        onInput={(event) => dataset.seek(event.currentTarget.valueAsNumber)}
      />
      <output>
        Episode {episode} · frame <b>{grouped(dataset.frame.value)}</b> / {grouped(last)}
      </output>
      <select
        aria-label="Speed"
        value={rate}
        onChange={(event) => (chosenRate.value = Number(event.currentTarget.value))}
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
