// One finding of the check, which leads to its frame if it has one.

import type { JSX } from "preact";

import type { Dataset } from "../dataset";
import { view } from "../state";
import type { Finding } from "../worker/protocol";

export function showFinding(dataset: Dataset, { episode, frame }: Finding): void {
  if (episode === undefined) return;
  dataset.show(episode, frame);
  view.value = "episodes";
}

export function FindingLine({
  dataset,
  finding,
}: {
  dataset: Dataset;
  finding: Finding;
}): JSX.Element {
  const { severity, code, field, episode, frame, message } = finding;
  return (
    <li class="finding" data-severity={severity}>
      <b title={severity}>{code}</b> {field !== undefined && <code>{field}</code>} {message}{" "}
      {episode !== undefined && (
        <button onClick={() => showFinding(dataset, finding)}>
          episode {episode}
          {frame !== undefined && `, frame ${frame}`}
        </button>
      )}
    </li>
  );
}
