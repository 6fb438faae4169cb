// Progress and errors.

import type { JSX } from "preact";

import type { Connection } from "../connection";
import { counted } from "../format";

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

export function Progress({ connection }: { connection: Connection }): JSX.Element | null {
  const client = connection.clients.find((client) => client.progress.value);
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
