// The page: a header, and either the ways to open a dataset or one of its views.

import { useSignal } from "@preact/signals";
import type { JSX } from "preact";
import { useEffect } from "preact/hooks";

import { fromDrop } from "./choose";
import { counted } from "./format";
import { mishap } from "./mishaps";
import { cancel, choose, choosing, current } from "./opening";
import { EpisodeList } from "./parts/episode-list";
import { Progress, Warnings } from "./parts/status";
import { Transport } from "./parts/transport";
import { Welcome } from "./parts/welcome";
import { goTo, view } from "./state";
import type { Subject } from "./subject";
import { isDark } from "./theme";
import { useTurn } from "./use-turn";
import { VIEWS } from "./views";
import { GraphView } from "./views/graph";
import { LatencyView } from "./views/latency";
import { dropPlugin } from "./views/plugins";

export function App(): JSX.Element {
  const subject = choosing.value ? undefined : current.value;
  const isDragging = useDrops();
  return (
    <>
      <header>
        <span class="brand">
          <img src="icon.svg" alt="" /> Tensormill
        </span>
        {subject && <Title subject={subject} />}
        {subject?.kind === "dataset" && <Tabs />}
        <span class="actions">
          {subject && <button onClick={() => cancel()}>Open another</button>}
          <button onClick={() => (isDark.value = !isDark.value)}>
            {isDark.value ? "Light" : "Dark"}
          </button>
        </span>
      </header>
      {mishap.value !== undefined && (
        <p class="failure">
          <span role="alert">{mishap.value}</span>
          <button onClick={() => (mishap.value = undefined)}>Dismiss</button>
        </p>
      )}
      {subject ? <Workspace key={subject} subject={subject} /> : <Welcome />}
      {isDragging && (
        <div class="drop-cover">
          Drop a dataset{subject?.kind === "dataset" && ", or a plugin's .wasm"}
        </div>
      )}
    </>
  );
}

function Title({ subject }: { subject: Subject }): JSX.Element {
  const { name } = subject.connection.choice;
  return (
    <div class="title">
      <h1 title={name}>{name}</h1>
      <p>{subject.totals.join(" · ")}</p>
    </div>
  );
}

const shownView = (): (typeof VIEWS)[number] =>
  VIEWS.find(({ id }) => id === view.value) ?? VIEWS[0];

function Tabs(): JSX.Element {
  return (
    <nav aria-label="Views">
      {VIEWS.map(({ id, title }) => (
        <button
          key={id}
          aria-current={id === shownView().id}
          onClick={() => goTo(() => (view.value = id))}
        >
          {title}
        </button>
      ))}
    </nav>
  );
}

function Workspace({ subject }: { subject: Subject }): JSX.Element {
  const [{ connection }, { id, View, followsCursor }, hasTurn] = [subject, shownView(), useTurn()];
  const dataset = subject.kind === "dataset" ? subject.dataset : undefined;
  return (
    <div class="workspace" data-kind={subject.kind}>
      <main key={id}>
        <Warnings warnings={connection.warnings.value} />
        {dataset && <View dataset={dataset} />}
        {subject.kind === "graph" && <GraphView connection={connection} graph={subject.graph} />}
        {subject.kind === "profile" && (
          <LatencyView connection={connection} tables={subject.tables} />
        )}
      </main>
      {dataset && followsCursor && <Transport dataset={dataset} />}
      {dataset && hasTurn && <EpisodeList dataset={dataset} />}
      <Progress connection={connection} />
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
  const dataset = current.value?.kind === "dataset" ? current.value.dataset : undefined;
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
