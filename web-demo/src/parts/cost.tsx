// What a long job will cost, before it is started.

import type { ComponentChildren, JSX } from "preact";

import type { Dataset } from "../dataset";
import { bytes, duration } from "../format";
import { useJob } from "../use-job";
import type { Recipe } from "../worker/protocol";

interface Props {
  dataset: Dataset;
  fields: string[];
  /** How often the job reads them, or the recipe whose epoch it makes. */
  work: number | Recipe;
  /** The buttons that start it, or a cheaper one. */
  children: ComponentChildren;
}

export function Cost({ dataset, fields, work, children }: Props): JSX.Element {
  const [passes, recipe] = typeof work === "number" ? [work] : [1, work];
  const { value, isPending } = useJob(
    (abort) => dataset.computer.run("seconds", { fields, recipe }, abort),
    [fields, recipe],
  );
  const share = dataset.cleaning.frames.value / dataset.info.frames;
  return (
    <span class="row">
      <span aria-label="Cost" aria-busy={isPending}>
        It reads {bytes(dataset.bytesInUse(fields))}
        {value !== undefined &&
          !isPending &&
          `, and takes roughly ${duration(value * passes * share)}`}
        .
      </span>
      {children}
    </span>
  );
}
