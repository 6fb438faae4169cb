// The edits so far, and the ways to save the dataset with them.

import type { JSX } from "preact";

import { inUse } from "../cleaning";
import type { Dataset } from "../dataset";
import { parseEpisodes } from "../episode-ranges";
import {
  EDITS_FILE,
  type Saving,
  allEdits,
  convertCommand,
  needsEditsFile,
  savePython,
} from "../exports";
import { parseNames } from "../fields";
import { counted, grouped } from "../format";
import { Download, Snippet } from "../parts/controls";
import { AcceptAll } from "../parts/finding";
import { Failure } from "../parts/status";
import { goTo, keep, view } from "../state";
import { useJob } from "../use-job";

const MOST_LISTED = 200;

const folder = keep("out", "");
const rate = keep("rate", "");
const task = keep("task", "");
/** The cameras that are not saved, as JSON. */
const leftOut = keep("without", "", "edit");

export function CleanView({ dataset }: { dataset: Dataset }): JSX.Element {
  return (
    <div class="stack">
      <Edits dataset={dataset} />
      <Save dataset={dataset} />
    </div>
  );
}

function Edits({ dataset }: { dataset: Dataset }): JSX.Element {
  const { cleaning, info } = dataset;
  const trims = [...cleaning.trims.value].filter(([episode]) => cleaning.marks.value[episode]);
  const show = (episode: number, frame: number): void =>
    goTo(() => {
      dataset.show(episode, frame);
      view.value = "episodes";
    });
  return (
    <section class="card" aria-label="Edits">
      <h2>
        Edits
        <small>
          they keep {grouped(cleaning.episodes.value)} of {counted(dataset.episodes, "episode")},
          and {grouped(cleaning.frames.value)} of {counted(info.frames, "frame")}
        </small>
        <AcceptAll dataset={dataset} />
      </h2>
      {cleaning.edits.value.length === 0 && (
        <p class="muted">
          None so far. Untick an episode in the list, trim one below its plots, or accept the trim
          that a finding suggests. No edit changes the stored dataset.
        </p>
      )}
      <ul class="findings">
        {cleaning.dropped.value !== undefined && (
          <li class="finding">
            Dropped: <code>{cleaning.dropped.value}</code>{" "}
            <button onClick={() => cleaning.choose("")}>keep all</button>
          </li>
        )}
        {trims.slice(0, MOST_LISTED).map(([episode, [start, stop]]) => (
          <li key={episode} class="finding">
            <button onClick={() => show(episode, start)}>Episode {episode}</button> keeps frames{" "}
            {start} to {stop - 1}, of {grouped(dataset.lengthOf(episode))}{" "}
            <button onClick={() => cleaning.trim(episode)}>keep it whole</button>
          </li>
        ))}
      </ul>
      {trims.length > MOST_LISTED && (
        <p class="muted">{counted(trims.length - MOST_LISTED, "more trim")}</p>
      )}
    </section>
  );
}

function savingOf({ choice, info }: Dataset): Saving {
  const stem = choice.name.replace(/\.(zarr|zip|hdf5|h5|npz|npy)\b/g, "");
  // The folder must lie outside the dataset.
  const beside = /^\.\/?$/.test(choice.path) ? "../" : "";
  const fps = Number(rate.value.replace(",", "."));
  return {
    out: folder.value.trim() || `${beside}${stem}-clean`,
    fps: info.fps === undefined && fps > 0 && Number.isFinite(fps) ? fps : undefined,
    task: (!info.hasTasks && task.value.trim()) || undefined,
    without: info.cameras.filter((camera) => parseNames(leftOut.value)?.includes(camera)),
  };
}

function Save({ dataset }: { dataset: Dataset }): JSX.Element {
  const [{ choice, info }, saving] = [dataset, savingOf(dataset)];
  const lacksRate = info.fps === undefined && saving.fps === undefined;
  const isGarbled = parseEpisodes(inUse.value, dataset.episodes) === undefined;
  const box = (label: string, text: { value: string }, placeholder = ""): JSX.Element => (
    <label class="control">
      <span>{label}</span>
      <input
        value={text.value}
        placeholder={placeholder}
        spellcheck={false}
        onInput={(event) => (text.value = event.currentTarget.value)}
      />
    </label>
  );
  return (
    <section class="card" aria-label="Save">
      <h2>
        Save as LeRobot v3.0
        <Download
          file={EDITS_FILE}
          text={() => dataset.reader.run("editsFile", { edits: allEdits(dataset, saving) })}
        />
      </h2>
      <div class="row">
        {box("New folder", folder, saving.out)}
        {info.fps === undefined && box("Frames in a second", rate)}
        {!info.hasTasks && box("Task, if you like", task)}
      </div>
      <MissingVideos dataset={dataset} without={saving.without} />
      {isGarbled ? (
        <Failure message="The episodes in use, as the page's address has them, do not fit. Correct them first." />
      ) : lacksRate ? (
        <p class="note">This dataset has no frame rate. Enter it to get the command.</p>
      ) : (
        <div class="sides">
          {choice.origin.kind !== "demo" && (
            <Snippet title="Command" text={convertCommand(dataset, saving)} />
          )}
          <Snippet title="Python" text={savePython(dataset, saving)} />
        </div>
      )}
      {!lacksRate && needsEditsFile(dataset) && (
        <p class="note">
          The command reads <code>{EDITS_FILE}</code>, so download the recipe after your last edit.
        </p>
      )}
    </section>
  );
}

/** A camera can only be saved with a video for every episode. */
function MissingVideos(props: { dataset: Dataset; without: string[] }): JSX.Element {
  const {
    without,
    dataset: { cleaning, computer },
  } = props;
  const { value, error, isPending, retry } = useJob(
    (abort) => computer.run("missingVideos", {}, abort),
    null,
  );
  const leaveOut = (cameras: string[]): void => void (leftOut.value = JSON.stringify(cameras));
  const notes = [...(value ?? [])].map(([camera, episodes]) => {
    const missing = new Set(episodes.filter((episode) => cleaning.marks.value[episode]));
    if (without.includes(camera)) {
      return (
        <p key={camera} class="note">
          <code>{camera}</code> is not saved.{" "}
          <button onClick={() => leaveOut(without.filter((it) => it !== camera))}>Save it</button>
        </p>
      );
    }
    return (
      missing.size > 0 && (
        <p key={camera} class="warning">
          <code>{camera}</code> has no video for {counted(missing.size, "episode")}, so saving would
          fail. <button onClick={() => leaveOut([...without, camera])}>Leave the camera out</button>{" "}
          <button
            disabled={missing.size === cleaning.episodes.value}
            onClick={() => cleaning.keepWhere((at, wasKept) => wasKept && !missing.has(at))}
          >
            Drop those episodes
          </button>
        </p>
      )
    );
  });
  return (
    <div aria-busy={isPending}>
      <Failure message={error} retry={retry} />
      {notes}
    </div>
  );
}
