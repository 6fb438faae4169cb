// The controls of the recipe.

import type { JSX } from "preact";

import type { Dataset } from "../dataset";
import {
  type Role,
  TASK,
  batchSize,
  camerasOf,
  crop,
  fit,
  height,
  history,
  horizon,
  jitter,
  normalize,
  pad,
  roles,
  seed,
  setRole,
  white,
  width,
} from "../recipe";
import { Choice, Tick, WholeNumber } from "./controls";

const MOST_STEPS = 4096;
const MOST_PIXELS = 4096;
const TEXT_ROLES: [Role, string][] = [
  ["off", "left out"],
  ["past", "at the anchor"],
];
const ROLES: [Role, string][] = [
  ["off", "left out"],
  ["past", "history"],
  ["future", "horizon"],
];

export function RecipeControls({ dataset }: { dataset: Dataset }): JSX.Element {
  return (
    <section class="card controls" aria-label="Options">
      <div class="row">
        <WholeNumber label="History" value={history} least={1} most={MOST_STEPS} />
        <WholeNumber label="Horizon" value={horizon} least={1} most={MOST_STEPS} />
        <Choice
          label="Padding"
          value={pad.value}
          options={["none", "edge"]}
          onChange={(it) => (pad.value = it)}
        />
        <Choice
          label="Normalization"
          value={normalize.value}
          options={["none", "mean-std", "min-max", "quantile"]}
          onChange={(it) => (normalize.value = it)}
        />
        <WholeNumber label="Batch size" value={batchSize} least={1} most={1 << 20} />
        <WholeNumber label="Seed" value={seed} least={0} most={1e15 - 1} />
      </div>
      <CameraControls dataset={dataset} />
      <FieldRoles dataset={dataset} />
    </section>
  );
}

function CameraControls({ dataset }: { dataset: Dataset }): JSX.Element | null {
  const [cameras, all] = [camerasOf(dataset.info), roles(dataset)];
  if (cameras.length === 0) return null;
  const isOn = cameras.some((camera) => all.get(camera) !== "off");
  const turn = (on: boolean): void =>
    cameras.forEach((camera) => setRole(dataset, camera, on ? "past" : "off"));
  return (
    <div class="row" role="group" aria-label="Camera options">
      <Tick label="Cameras" isOn={isOn} onChange={turn} />
      {isOn && (
        <>
          <WholeNumber label="Height, or 0" value={height} least={0} most={MOST_PIXELS} />
          <WholeNumber label="Width, or 0" value={width} least={0} most={MOST_PIXELS} />
          <Choice
            label="Fit"
            value={fit.value}
            options={["stretch", "crop", "pad"]}
            onChange={(it) => (fit.value = it)}
          />
          {dataset.info.fields.some((it) => cameras.includes(it.name) && it.dtype !== "uint8") && (
            <Choice
              label="Type and range"
              value={String(white.value)}
              options={[
                ["0", "as stored"],
                ["1", "uint8, from 0 to 1"],
                ["255", "uint8, from 0 to 255"],
              ]}
              onChange={(it) => (white.value = Number(it))}
            />
          )}
          <WholeNumber label="Random crop, or 0" value={crop} least={0} most={MOST_PIXELS} />
          <Tick label="Jitter" isOn={jitter.value > 0} onChange={(it) => (jitter.value = +it)} />
        </>
      )}
    </div>
  );
}

export function FieldRoles({ dataset }: { dataset: Dataset }): JSX.Element {
  return (
    <div class="row many roles" role="group" aria-label="Each field's window">
      {[...roles(dataset)].map(([name, role]) => (
        <div key={name} data-off={role === "off"}>
          <Choice
            label={name}
            value={role}
            options={dataset.info.hasTasks && name === TASK ? TEXT_ROLES : ROLES}
            onChange={(it) => setRole(dataset, name, it as Role)}
          />
        </div>
      ))}
    </div>
  );
}
