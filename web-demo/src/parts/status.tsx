// Progress and errors.

import type { JSX } from "preact";

import type { Dataset } from "../dataset";
import { imageLayout } from "../fields";
import { counted } from "../format";
import type { Field } from "../worker/protocol";

export function Failure({
  message,
  retry,
}: {
  message?: string;
  retry?: () => void;
}): JSX.Element | null {
  return message === undefined ? null : (
    <p class="failure">
      <span role="alert">{message}</span>
      {retry && <button onClick={retry}>Try again</button>}
    </p>
  );
}

/** More than a few are folded away. */
export function Warnings({ warnings }: { warnings: string[] }): JSX.Element | null {
  return warnings.length === 0 ? null : (
    <details class="warning" open={warnings.length <= 2}>
      <summary>{counted(warnings.length, "warning")}</summary>
      {warnings.map((warning) => (
        <p key={warning}>{warning}</p>
      ))}
    </details>
  );
}

export function ChannelsFirst({ field }: { field: Field }): JSX.Element | null {
  return !imageLayout(field)?.isChannelsFirst ? null : (
    <p class="note">
      <strong>{field.name}</strong> seems to have its channels first, but statistics and
      normalization go by the last axis. Each column of pixels gets its own.
    </p>
  );
}

export function Progress({ dataset }: { dataset: Dataset }): JSX.Element | null {
  const client = dataset.clients.find((client) => client.progress.value);
  const progress = client?.progress.value;
  return !progress ? null : (
    <div class="progress">
      <label>
        <span>{progress.task}</span>
        <progress value={progress.fraction} />
      </label>
      <button onClick={() => client.stop("stopped, as you asked")}>Stop</button>
    </div>
  );
}
