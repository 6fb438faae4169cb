// Every episode: its length, and whether it is in use. Only the rows in sight exist.

import { useSignal } from "@preact/signals";
import type { JSX } from "preact";
import { useEffect, useMemo, useRef } from "preact/hooks";

import { inUse } from "../cleaning";
import type { Dataset } from "../dataset";
import { parseEpisodes } from "../episode-ranges";
import { counted, grouped } from "../format";
import { keep } from "../state";
import { useJob } from "../use-job";
import { EpisodeSearch, searched } from "./episode-search";
import { FindingLine, showFinding } from "./finding";
import { Undo } from "./undo";

const ROW_PIXELS = 28;
/** Browsers cut off an element that is much higher. */
const MOST_PIXELS = 1e7;

/** A column's name, with a minus for descending. */
const sort = keep("sort", "episode");

export function EpisodeList({ dataset }: { dataset: Dataset }): JSX.Element {
  const [{ cleaning }, words] = [dataset, dataset.info.isSearchable ? searched.value.trim() : ""];
  const { value: found } = useJob(
    async (abort) => (words ? dataset.reader.run("search", { words }, abort) : undefined),
    words,
  );
  const order = useMemo(
    () => sorted(dataset, sort.value).filter((episode) => found?.[episode] !== 0),
    [dataset, sort.value, found],
  );
  const longest = useMemo(
    () => dataset.info.ends.reduce((most, _, it) => Math.max(most, dataset.lengthOf(it)), 1),
    [dataset],
  );
  const [list, scrolled] = [useRef<HTMLDivElement>(null), useSignal(0)];
  const [marks, shown] = [cleaning.marks.value, dataset.place.value.episode];

  const height = Math.min(order.length * ROW_PIXELS, MOST_PIXELS);
  const sight = list.current?.clientHeight ?? innerHeight;
  // Above 1, a pixel of scrolling passes more than a pixel of rows.
  const speed = Math.max((order.length * ROW_PIXELS - sight) / Math.max(height - sight, 1), 1);
  const first = Math.floor((scrolled.value * speed) / ROW_PIXELS);
  const rows = order.subarray(first, first + Math.ceil(screen.height / ROW_PIXELS) + 2);

  useEffect(() => {
    const [top, seen] = [order.indexOf(shown) * ROW_PIXELS, scrolled.peek() * speed];
    if (top < seen || top + ROW_PIXELS > seen + sight)
      list.current?.scrollTo(0, (top - sight / 2) / speed);
  }, [shown, order]);

  const onKeyDown = (event: KeyboardEvent): void => {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (step !== undefined) dataset.show(order[order.indexOf(shown) + step] ?? shown);
    else if (event.key.toLowerCase() === "x" && !event.ctrlKey && !event.metaKey)
      cleaning.toggle(shown);
    else return;
    event.preventDefault();
  };
  const ownFindings = dataset.checking.byEpisode.value.get(shown);
  const used = cleaning.episodes.value;

  return (
    <aside aria-label="Episodes">
      {dataset.info.isSearchable && <EpisodeSearch cleaning={cleaning} found={found} />}
      <div class="episode heading">
        <span>Use</span>
        <SortButton column="episode" label="Episode" />
        <SortButton column="length" label="Frames" />
      </div>
      <div
        class="episodes"
        ref={list}
        tabIndex={0}
        role="group"
        aria-label="Episode list"
        title="↑ and ↓ choose an episode, and X leaves it out"
        // A row would lose the focus once it is out of sight.
        onClick={(event) => event.currentTarget.focus({ preventScroll: true })}
        onKeyDown={onKeyDown}
        onScroll={(event) => (scrolled.value = event.currentTarget.scrollTop)}
      >
        <div style={{ height: `${height}px` }}>
          <div style={{ translate: `0 ${first * ROW_PIXELS - scrolled.value * (speed - 1)}px` }}>
            {Array.from(rows, (episode) => (
              <div
                key={episode}
                class="episode"
                aria-current={episode === shown}
                data-out={!marks[episode]}
              >
                <input
                  type="checkbox"
                  tabIndex={-1}
                  aria-label={`Use episode ${episode}`}
                  checked={marks[episode] === 1}
                  disabled={marks[episode] === 1 && used === 1}
                  onChange={() => cleaning.toggle(episode)}
                />
                <button
                  tabIndex={-1}
                  aria-label={`Show episode ${episode}`}
                  onClick={() => dataset.show(episode)}
                >
                  <span>{episode}</span>
                  <i style={{ scale: `${cleaning.lengthOf(episode) / longest} 1` }} />
                  <span data-trimmed={cleaning.trims.value.has(episode)}>
                    {grouped(cleaning.lengthOf(episode))}
                  </span>
                </button>
                <Badge dataset={dataset} episode={episode} />
              </div>
            ))}
          </div>
        </div>
      </div>
      {ownFindings && (
        <ul class="findings" aria-label="Findings in this episode">
          {ownFindings.map((finding, at) => (
            <FindingLine key={at} dataset={dataset} finding={finding} />
          ))}
        </ul>
      )}
      <InUse dataset={dataset} used={used} />
      <Undo dataset={dataset} />
    </aside>
  );
}

function Badge({ dataset, episode }: { dataset: Dataset; episode: number }): JSX.Element {
  const found = dataset.checking.byEpisode.value.get(episode) ?? [];
  const [worst] = found;
  return !worst ? (
    <span class="badge" />
  ) : (
    <button
      class="badge"
      tabIndex={-1}
      data-severity={worst.severity}
      title={found.map(({ code }) => code).join(", ")}
      aria-label={`${counted(found.length, "finding")} in episode ${episode}`}
      onClick={() => showFinding(dataset, worst)}
    >
      {found.length}
    </button>
  );
}

function sorted(dataset: Dataset, by: string): Uint32Array {
  const order = new Uint32Array(dataset.episodes).map((_, episode) => episode);
  if (by.endsWith("length"))
    order.sort((a, b) => dataset.lengthOf(a) - dataset.lengthOf(b) || a - b);
  return by.startsWith("-") ? order.reverse() : order;
}

function SortButton({ column, label }: { column: string; label: string }): JSX.Element {
  const arrow = sort.value === column ? "↑" : sort.value === `-${column}` ? "↓" : "";
  return (
    <button onClick={() => (sort.value = sort.value === column ? `-${column}` : column)}>
      {label} {arrow}
    </button>
  );
}

function InUse({ dataset, used }: { dataset: Dataset; used: number }): JSX.Element {
  // A slip is no edit, or else it would take back all drops.
  const slip = useSignal<string>();
  useEffect(() => void (slip.value = undefined), [inUse.value]);
  const text = slip.value ?? inUse.value;
  const isValid = parseEpisodes(text, dataset.episodes) !== undefined;
  const enter = (typed: string): void => {
    slip.value = parseEpisodes(typed, dataset.episodes) ? undefined : typed;
    if (slip.value === undefined) dataset.cleaning.choose(typed);
  };
  return (
    <label class="control in-use">
      <span>Episodes in use</span>
      <input
        value={text}
        placeholder="all, or such as 0:20,25"
        aria-invalid={!isValid}
        spellcheck={false}
        onChange={(event) => enter(event.currentTarget.value)}
      />
      <small role={isValid ? undefined : "alert"}>
        {isValid
          ? `${grouped(used)} of ${grouped(dataset.episodes)} · ${counted(dataset.cleaning.frames.value, "frame")}`
          : `Write numbers below ${dataset.episodes} and ranges such as 0:20. For now ${grouped(used)} are in use.`}
      </small>
      {dataset.cleaning.misfits.value > 0 && (
        <small role="alert">
          The address has {counted(dataset.cleaning.misfits.value, "trim")} that no episode can
          take.
        </small>
      )}
    </label>
  );
}
