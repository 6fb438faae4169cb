// A graph: its nodes by the value of a channel, and the subgraph and masks of a day's step.

import { useSignal } from "@preact/signals";
import type { JSX } from "preact";

import type { Connection } from "../../connection";
import { pathArgument } from "../../exports";
import { counted, grouped } from "../../format";
import { Choice, Snippet, WholeNumber } from "../../parts/controls";
import { Failure } from "../../parts/status";
import { keep } from "../../state";
import { useJob } from "../../use-job";
import type { Drawing, GraphInfo } from "../../worker/protocol";
import { NodeMap } from "./map";
import { Masks } from "./masks";

const chosenGroup = keep("group", "");
const chosenChannel = keep("channel", 0);
const chosenDay = keep("day", 0, "restless");
const chosenFold = keep("fold", "0");
const size = keep("size", 512);
const epoch = keep("epoch", 0);

interface Props {
  connection: Connection;
  graph: GraphInfo;
}

export function GraphView({ connection, graph }: Props): JSX.Element {
  const { reader } = connection;
  const [group = "", channels = []] =
    graph.groups.find(([name]) => name === chosenGroup.value) ?? graph.groups[0] ?? [];
  const channel = Math.min(chosenChannel.value, channels.length - 1);
  const day = Math.min(Math.max(chosenDay.value, graph.window - 1), graph.days - 1);
  const fold = graph.folds.find((it) => String(it) === chosenFold.value) ?? graph.folds[0] ?? 0;
  const drawing = { size: size.value, fold, epoch: epoch.value };

  const values = useJob(
    async (abort) => (group ? reader.run("channel", { group, channel, day }, abort) : undefined),
    [group, channel, day],
  );
  const step = useJob((abort) => reader.run("step", { ...drawing, day }, abort), [drawing, day]);
  const places = useJob(async (abort) => graph.positions ?? reader.run("layout", {}, abort), null);
  const drawn = step.value;

  return (
    <div class="stack">
      <div class="row card">
        <Choice
          label="Group"
          value={group}
          options={graph.groups.map(([name]) => name)}
          onChange={(name) => (chosenGroup.value = name)}
        />
        <Choice
          label="Channel"
          value={String(channel)}
          options={channels.map(({ name }, at) => [String(at), name])}
          onChange={(at) => (chosenChannel.value = Number(at))}
        />
        <label class="control wide">
          <span>Day {grouped(day)}</span>
          <input
            type="range"
            aria-label="Day"
            min={graph.window - 1}
            max={graph.days - 1}
            value={day}
            onInput={(event) => (chosenDay.value = event.currentTarget.valueAsNumber)}
          />
        </label>
        <Choice
          label="Fold"
          value={String(fold)}
          options={graph.folds.map(String)}
          onChange={(it) => (chosenFold.value = it)}
        />
        <WholeNumber label="Nodes drawn" value={size} least={1} most={100_000} />
        <WholeNumber label="Epoch" value={epoch} least={0} most={1e9} />
      </div>
      <Failure message={values.error ?? step.error ?? places.error} />
      <div class="halves">
        <section
          class="card"
          aria-label="Nodes"
          aria-busy={values.isPending || step.isPending || places.isPending}
        >
          <h2>
            {graph.positions ? "Map" : "Layout"}
            {drawn && (
              <small>
                {drawn.period > 0 && `in the held-out period ${drawn.period}, `}
                the step has {counted(drawn.nodes.length, "node")}, ringed, and{" "}
                {counted(drawn.edges.length / 2, "edge")}
              </small>
            )}
            {!drawn && !step.isPending && step.error === undefined && (
              <small>this day has no step, for want of a target in this fold and period</small>
            )}
          </h2>
          {places.value ? (
            <NodeMap
              graph={graph}
              places={places.value}
              channel={channels[channel]}
              values={values.value}
              step={drawn}
            />
          ) : (
            <p class="placeholder">Laying out…</p>
          )}
        </section>
        <div class="stack">
          {drawn && drawn.masks.length > 0 && <Masks step={drawn} />}
          <Epoch connection={connection} drawing={drawing} />
        </div>
      </div>
    </div>
  );
}

function Epoch({ connection, drawing }: { connection: Connection; drawing: Drawing }): JSX.Element {
  const asked = useSignal<string>();
  const flags = Object.entries(drawing).map(([name, value]) => `--${name} ${value}`);
  const command = ["tensormill graph batches", pathArgument(connection.choice), ...flags].join(" ");
  const isAsked = asked.value === command;
  const { value, error, isPending } = useJob(
    async (abort) => (isAsked ? connection.reader.run("steps", drawing, abort) : undefined),
    [command, isAsked],
  );
  return (
    <section class="card" aria-label="Epoch">
      <h2>Epoch {value && !isPending && <small>{counted(value.steps, "step")}</small>}</h2>
      <Failure message={error} />
      {value && !isPending ? (
        <output aria-label="Digest">{value.digest}</output>
      ) : (
        <p>
          <button disabled={isAsked && isPending} onClick={() => (asked.value = command)}>
            Compute the digest
          </button>
        </p>
      )}
      <Snippet title="Command" text={command} />
    </section>
  );
}
