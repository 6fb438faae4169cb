// The page before a dataset is open.

import type { JSX } from "preact";

import { DEMO, fromPicker } from "../choose";
import { type Opening, choose, close } from "../opening";
import { source } from "../state";
import { FilePicker } from "./controls";
import { Failure } from "./status";

export function Welcome({
  opening,
}: {
  opening: Exclude<Opening, { stage: "open" }>;
}): JSX.Element {
  if (opening.stage === "opening") {
    return (
      <main class="welcome">
        <p role="status">{opening.message}</p>
        <progress aria-label="Opening" />
        <button onClick={close}>Cancel</button>
      </main>
    );
  }
  const pick = (files: File[]): void => choose(fromPicker(files));
  const openAddress = (event: SubmitEvent): void => {
    event.preventDefault();
    choose((new FormData(event.target as HTMLFormElement).get("url") as string).trim());
  };
  return (
    <main class="welcome">
      <h1>See what your model will be fed</h1>
      <p class="muted">
        Episodes, windows, padding, normalization and plugins, computed by the components that
        training runs. Your data stays in this tab.
      </p>
      <Failure message={opening.error} />
      <section class="drop-zone">
        <strong>Drop a dataset here</strong>
        <p class="muted">Zarr as a folder or a zip, npz, npy, or a folder of npy files</p>
        <div class="row">
          <FilePicker label="Choose a folder" isFolder onPick={pick} />
          <FilePicker label="Choose a file" onPick={pick} />
          <button class="primary" onClick={() => choose(DEMO)}>
            Try the demo
          </button>
        </div>
      </section>
      <form class="row" onSubmit={openAddress}>
        <input
          name="url"
          type="url"
          pattern="https?://.*"
          required
          aria-label="Dataset address"
          placeholder="https://…/dataset.zarr"
          defaultValue={source.value === DEMO ? "" : source.value}
        />
        <button>Open address</button>
      </form>
    </main>
  );
}
