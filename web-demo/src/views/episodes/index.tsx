// An episode as it was recorded.

import type { JSX } from "preact";

import type { Dataset } from "../../dataset";
import {
  type ImageLayout,
  cells,
  imageLayout,
  isPushT,
  plottable,
  shownFields,
} from "../../fields";
import { typeOf } from "../../format";
import { Picture } from "../../parts/picture";
import { Failure } from "../../parts/status";
import { plotted } from "../../state";
import { useJob } from "../../use-job";
import { useTurn } from "../../use-turn";
import type { Field } from "../../worker/protocol";
import { Channels, Zoom } from "./channels";
import { Scene } from "./scene";
import { Trajectory } from "./trajectory";
import { Video } from "./video";

export function EpisodesView({ dataset }: { dataset: Dataset }): JSX.Element {
  const [plots, images] = [plottable(dataset.info), dataset.info.fields.filter(imageLayout)];
  const shown = shownFields(dataset.info, plotted.value);
  const isShown = (field: Field): boolean => shown.includes(field.name);
  const toggle = ({ name }: Field): void => {
    plotted.value = JSON.stringify(
      shown.includes(name) ? shown.filter((it) => it !== name) : [...shown, name],
    );
  };
  const hasTurn = useTurn();
  const { episode, length } = dataset.place.value;
  const { value: told } = useJob(
    (abort) => dataset.reader.run("episode", { episode }, abort).then((it) => ({ ...it, episode })),
    episode,
  );
  if (length === 0) return <p class="note">Episode {episode} has no frames.</p>;

  return (
    <div class="recording" data-plots={plots.length > 0}>
      <div class="row toolbar">
        <div class="row many" role="group" aria-label="Fields to show">
          {[...plots, ...images].map((field) => (
            <button
              key={field.name}
              class="chip"
              aria-pressed={isShown(field)}
              onClick={() => toggle(field)}
            >
              {field.name}
            </button>
          ))}
        </div>
        {plots.some(isShown) && <Zoom dataset={dataset} />}
      </div>
      <div class="stack">
        {told && (told.name !== undefined || told.tasks.length > 0) && (
          <p class="task" aria-label="Task">
            {told.name !== undefined && <code>{told.name}</code>} {told.tasks.join(" · ")}
          </p>
        )}
        {plots.filter(isShown).map((field) => (
          <Channels key={field.name} dataset={dataset} field={field} />
        ))}
        {!plots.some(isShown) && plots.length > 0 && <p class="note">Choose a field to plot.</p>}
        {hasTurn && <Trajectory dataset={dataset} />}
      </div>
      <div class="stack pictorial">
        {isPushT(dataset.info) && <Scene dataset={dataset} />}
        {dataset.info.cameras.map((name) => (
          <Video
            key={name}
            dataset={dataset}
            name={name}
            told={told?.episode === episode ? told : undefined}
          />
        ))}
        {images.filter(isShown).map((field) => (
          <Camera key={field.name} dataset={dataset} field={field} />
        ))}
      </div>
    </div>
  );
}

function Camera({ dataset, field }: { dataset: Dataset; field: Field }): JSX.Element {
  const start = dataset.place.value.start + dataset.frame.value;
  const span = { field: field.name, start, stop: start + 1, columns: cells(field) };
  const { value, error, isPending } = useJob(
    (abort) => dataset.reader.run("rows", span, abort),
    span,
  );
  return (
    <section class="card" aria-label={field.name} aria-busy={isPending}>
      <h2>
        {field.name} <code>{typeOf(field)}</code>
      </h2>
      <Failure message={error} />
      {error === undefined && (
        <Picture
          label={`${field.name} at the cursor`}
          layout={imageLayout(field) as ImageLayout}
          dtype={field.dtype}
          values={value}
        />
      )}
    </section>
  );
}
