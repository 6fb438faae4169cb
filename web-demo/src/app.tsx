// The page: a header, and either the ways to open a dataset or one of its views.

import { useSignal } from "@preact/signals";
import type { JSX } from "preact";
import { useEffect } from "preact/hooks";

import { fromDrop } from "./choose";
import type { Dataset } from "./dataset";
import { bytes, counted } from "./format";
import { cancel, choose, choosing, current } from "./opening";
import { EpisodeList } from "./parts/episode-list";
import { Progress, Warnings } from "./parts/status";
import { Transport } from "./parts/transport";
import { Welcome } from "./parts/welcome";
import { view } from "./state";
import { isDark } from "./theme";
import { useTurn } from "./use-turn";
import { VIEWS } from "./views";
import { dropPlugin } from "./views/plugins";

export function App(): JSX.Element {
  const dataset = choosing.value ? undefined : current.value;
  const isDragging = useDrops();
  return (
    <>
      <header>
        <span class="brand">
          <img src="icon.svg" alt="" /> Tensormill
        </span>
        {dataset && <Title dataset={dataset} />}
        {dataset && <Tabs />}
        <span class="actions">
          {dataset && <button onClick={() => cancel()}>Open another</button>}
          <button onClick={() => (isDark.value = !isDark.value)}>
            {isDark.value ? "Light" : "Dark"}
          </button>
        </span>
      </header>
      {dataset ? <Workspace key={dataset} dataset={dataset} /> : <Welcome />}
      {isDragging && (
        <div class="drop-cover">Drop a dataset{dataset && ", or a plugin's .wasm"}</div>
      )}
    </>
  );
}

function Title({ dataset }: { dataset: Dataset }): JSX.Element {
  const { frames, fields } = dataset.info;
  const totals = [
    counted(dataset.episodes, "episode"),
    counted(frames, "frame"),
    counted(fields.length, "field"),
    bytes(fields.reduce((sum, field) => sum + field.bytes, 0)),
  ];
  return (
    <div class="title">
      <h1 title={dataset.choice.name}>{dataset.choice.name}</h1>
      <p>{totals.join(" · ")}</p>
    </div>
  );
}

const shownView = (): (typeof VIEWS)[number] =>
  VIEWS.find(({ id }) => id === view.value) ?? VIEWS[0];

function Tabs(): JSX.Element {
  return (
    <nav aria-label="Views">
      {VIEWS.map(({ id, title }) => (
        <button key={id} aria-current={id === shownView().id} onClick={() => (view.value = id)}>
          {title}
        </button>
      ))}
    </nav>
  );
}

function Workspace({ dataset }: { dataset: Dataset }): JSX.Element {
  const { id, View, followsCursor } = shownView();
  return (
    <div class="workspace">
      <main key={id}>
        <Warnings warnings={dataset.warnings.value} />
        <View dataset={dataset} />
      </main>
      {followsCursor && <Transport dataset={dataset} />}
      {useTurn() && <EpisodeList dataset={dataset} />}
      <Progress dataset={dataset} />
    </div>
  );
}

/** Takes drops anywhere on the page, and says whether files are over it. */
function useDrops(): boolean {
  const isDragging = useSignal(false);
  useEffect(() => {
    const hasFiles = (event: DragEvent): boolean =>
      event.dataTransfer?.types.includes("Files") ?? false;
    window.ondragover = (event) => {
      isDragging.value = hasFiles(event);
      if (isDragging.value) event.preventDefault();
    };
    window.ondragleave = (event) => (isDragging.value &&= event.relatedTarget !== null);
    window.ondrop = (event) => {
      isDragging.value = false;
      if (!event.dataTransfer || !hasFiles(event)) return;
      event.preventDefault();
      receive(event.dataTransfer);
    };
  }, []);
  return isDragging.value;
}

function receive(transfer: DataTransfer): void {
  const [file] = transfer.files;
  const dataset = current.value;
  if (!file?.name.endsWith(".wasm")) {
    const onFile = (count: number): void => {
      choosing.value = { progress: `Listing ${counted(count, "file")}…` };
    };
    fromDrop(transfer, onFile).then(choose, (error: Error) => cancel(error.message));
  } else if (dataset) {
    choosing.value = undefined;
    view.value = "plugins";
    void dropPlugin(dataset, file);
  } else {
    cancel("a plugin needs data to work on; open a dataset or the demo, and then drop it");
  }
}
