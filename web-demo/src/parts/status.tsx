// Progress and errors.

import type { JSX } from "preact";

import type { Dataset } from "../dataset";

export function Failure({ message }: { message?: string }): JSX.Element | null {
  return message === undefined ? null : (
    <p class="failure" role="alert">
      {message}
    </p>
  );
}

export function Progress({ dataset }: { dataset: Dataset }): JSX.Element | null {
  const client = [dataset.computer, dataset.reader].find((client) => client.progress.value);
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
