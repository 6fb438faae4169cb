// The controls of the recipe.

import type { JSX } from "preact";

import type { Dataset } from "../dataset";
import {
  type Role,
  batchSize,
  history,
  horizon,
  normalize,
  pad,
  roles,
  seed,
  setRole,
} from "../recipe";
import { Choice, WholeNumber } from "./controls";

const MOST_STEPS = 4096;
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
      <FieldRoles dataset={dataset} />
    </section>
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
            options={ROLES}
            onChange={(it) => setRole(dataset, name, it as Role)}
          />
        </div>
      ))}
    </div>
  );
}
