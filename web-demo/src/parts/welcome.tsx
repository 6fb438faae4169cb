// The page before a dataset is open.

import { signal } from "@preact/signals";
import type { JSX } from "preact";

import { DEMO, droppedName, fromPicker } from "../choose";
import { cancel, choose, choosing, current } from "../opening";
import { source } from "../state";
import { FilePicker } from "./controls";
import { Failure } from "./status";

/** It outlives the form, which is gone while an address is tried. */
const typed = signal<string>();

export function Welcome(): JSX.Element {
  const [{ progress, error } = {}, open] = [choosing.value, current.value];
  if (progress !== undefined) {
    return (
      <main class="welcome">
        <p role="status">{progress}</p>
        <progress aria-label="Opening" />
        <button onClick={() => cancel()}>Cancel</button>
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
      <Failure message={error} />
      {!open && droppedName(source.value) !== undefined && (
        <p class="note">
          Drop <strong>{droppedName(source.value)}</strong> again to go on where you were.
        </p>
      )}
      <section class="drop-zone">
        <strong>Drop a dataset here</strong>
        <p class="muted">
          LeRobot, HDF5, Zarr or NumPy files, a graph's folder, or a latency profile
        </p>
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
          value={typed.value ?? (source.value.startsWith("http") ? source.value : "")}
          onInput={(event) => (typed.value = event.currentTarget.value)}
        />
        <button>Open address</button>
      </form>
      {open && (
        <button onClick={() => (choosing.value = undefined)}>
          Back to {open.connection.choice.name}
        </button>
      )}
    </main>
  );
}
