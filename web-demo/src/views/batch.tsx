// The sample at the cursor, as the model gets it.

import type { CSSProperties, JSX } from "preact";

import type { Dataset } from "../dataset";
import { counted, grouped } from "../format";
import { Comparison, fieldOf, paddingOf } from "../parts/comparison";
import { Filmed } from "../parts/filmed";
import { type Pair, PairNotes, usePair } from "../parts/preview";
import { RecipeCard } from "../parts/recipe-card";
import { RecipeControls } from "../parts/recipe-controls";
import { namesIn, recipeOf, roles } from "../recipe";

/** Of a longer episode, the timeline shows this many frames on each side of the windows. */
const CONTEXT_FRAMES = 150;

export function BatchView({ dataset }: { dataset: Dataset }): JSX.Element {
  const recipe = recipeOf(dataset);
  const raw = { ...recipe, normalize: "none", image: undefined, transform: [] };
  const pair = usePair(dataset, [raw, recipe]);
  const all = roles(dataset);
  const names = [...namesIn(all, "past"), ...namesIn(all, "future")];
  const { value } = pair;
  const isText = (name: string): boolean =>
    value?.second.texts.some(([it]) => it === name) ?? false;
  return (
    <div class="stack" aria-busy={pair.isPending}>
      <RecipeControls dataset={dataset} />
      <PairNotes dataset={dataset} recipe={recipe} pair={pair} />
      {value && (
        <div class="stack" data-stale={pair.isPending}>
          <Timeline dataset={dataset} pair={value} names={names} />
          {value.second.texts.map(([name, text]) => (
            <section key={name} class="card" aria-label={name}>
              <h2>
                {name} <code>text</code>
              </h2>
              <p class="task">{text}</p>
            </section>
          ))}
          {names
            .filter((name) => !isText(name))
            .map((name) =>
              dataset.info.cameras.includes(name) ? (
                <Filmed key={name} dataset={dataset} recipe={recipe} camera={name} pair={value} />
              ) : (
                <Comparison
                  key={name}
                  info={dataset.info}
                  name={name}
                  sides={[
                    ["Raw", value.first],
                    ["Fed to the model", value.second],
                  ]}
                />
              ),
            )}
        </div>
      )}
      {names.length > 0 && <RecipeCard dataset={dataset} recipe={recipe} />}
    </div>
  );
}

function Timeline(props: {
  dataset: Dataset;
  pair: NonNullable<Pair>;
  names: string[];
}): JSX.Element {
  const { dataset, names } = props;
  const { first: sample, start: trimmed, frame, length } = props.pair;
  const fields = names.flatMap((name) => fieldOf(sample, name) ?? []);
  const before = Math.max(0, ...fields.map((field) => field.anchor ?? 0));
  const after = Math.max(0, ...fields.map((field) => (field.steps ?? 1) - (field.anchor ?? 0) - 1));
  const width = Math.min(length, 2 * CONTEXT_FRAMES);
  const shownFrom = Math.max(Math.min(sample.anchor - CONTEXT_FRAMES, length - width), 0);
  const [first, total] = [shownFrom - before, before + width + after];
  const span = (start: number, frames: number): CSSProperties => ({
    left: `${(100 * (start - first)) / total}%`,
    width: `${(100 * frames) / total}%`,
  });
  const seek = (event: MouseEvent): void => {
    const { left, width } = (event.currentTarget as Element).getBoundingClientRect();
    dataset.seek(Math.floor(trimmed + first + (total * (event.clientX - left)) / width));
  };

  return (
    <section class="card" aria-label="Window">
      <h2>
        Window
        <small>
          anchored at frame {grouped(trimmed + sample.anchor)}
          {sample.anchor !== frame && ", the nearest to the cursor that has a sample"}
        </small>
      </h2>
      <div class="timeline">
        <span>episode</span>
        <div onClick={seek}>
          <i class="recorded" style={span(0, length)} />
          <i class="anchor" style={span(sample.anchor, 1)} />
        </div>
        <small>{counted(length, "frame")}</small>
        {fields.map((field) => {
          const [padding, start] = [paddingOf(sample, field), sample.anchor - (field.anchor ?? 0)];
          const [real, padded] = [padding.indexOf(false), padding.filter(Boolean).length];
          return [
            <span key="name">{field.name}</span>,
            <div key="steps" onClick={seek}>
              <i class="padded" style={span(start, padding.length)} />
              <i class="real" style={span(start + real, padding.length - padded)} />
            </div>,
            <small key="count">
              {counted(padding.length, "step")}
              {padded > 0 && `, ${grouped(padded)} padded`}
            </small>,
          ];
        })}
      </div>
    </section>
  );
}
