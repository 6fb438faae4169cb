// A model's breakdown: priced here from its config.json, or as `ModelPrice.save` wrote it.

import { useSignal } from "@preact/signals";
import type { JSX } from "preact";

import type { Client } from "../../client";
import { counted, grouped, rounded } from "../../format";
import { Choice, FilePicker, WholeNumber } from "../../parts/controls";
import { Failure } from "../../parts/status";
import { keep } from "../../state";
import { useJob } from "../../use-job";
import type { Entry } from "../../worker/protocol";
import { type Group, groupsOf, savedEntries, totalOf } from "./breakdown";

const MOST_FILE_BYTES = 64e6;
const MOST_GROUPS_SHOWN = 200;

const phase = keep("phase", "prefill");
const batch = keep("sequences", 1);
const length = keep("length", 2048);
const tp = keep("tp", 1);
const typedKeys = keep("keys", "");
const grouping = keep("group", "module");

export function Model({ reader }: { reader: Client }): JSX.Element {
  const picked = useSignal<{ file: File; turn: number }>();
  const step = { phase: phase.value, batch: batch.value, length: length.value, tp: tp.value };
  const { value, error, isPending } = useJob(
    async (abort): Promise<{ entries: Entry[]; isSaved: boolean } | undefined> => {
      const file = picked.value?.file;
      if (!file) return undefined;
      if (file.size > MOST_FILE_BYTES) throw new Error(`${file.name} is too large`);
      const config = await file.text();
      const saved = savedEntries(config);
      if (saved) return { entries: saved, isSaved: true };
      const job = { name: file.name, config, step, keys: typedKeys.value };
      return { entries: await reader.run("model", job, abort), isSaved: false };
    },
    [picked.value?.turn, step, typedKeys.value],
  );
  const pick = ([file]: File[]): void => {
    if (file) picked.value = { file, turn: (picked.value?.turn ?? 0) + 1 };
  };
  return (
    <section class="card stack" aria-label="Model" aria-busy={isPending}>
      <h2>
        Model
        <small>{picked.value?.file.name ?? "a config.json, or a price saved from Python"}</small>
      </h2>
      <div class="row">
        <FilePicker label="Choose a model" accept=".json" onPick={pick} />
        {picked.value && !value?.isSaved && <StepControls />}
        {value && (
          <Choice
            label="Group by"
            value={grouping.value}
            options={["module", "operator"]}
            onChange={(it) => (grouping.value = it)}
          />
        )}
      </div>
      <Failure message={error} />
      {value && <Breakdown entries={value.entries} />}
    </section>
  );
}

function StepControls(): JSX.Element {
  return (
    <>
      <Choice
        label="Phase"
        value={phase.value}
        options={["prefill", "decode"]}
        onChange={(it) => (phase.value = it)}
      />
      <WholeNumber label="Sequences" value={batch} least={1} most={1e6} />
      <WholeNumber label="Length" value={length} least={1} most={1e8} />
      <WholeNumber label="Devices" value={tp} least={1} most={1024} />
      <label class="control">
        <span>Keys, such as dtype=fp16 device=h100</span>
        <input
          aria-label="Keys"
          spellcheck={false}
          value={typedKeys.value}
          onInput={(event) => (typedKeys.value = event.currentTarget.value)}
        />
      </label>
    </>
  );
}

function Breakdown({ entries }: { entries: Entry[] }): JSX.Element {
  const total = totalOf("", entries);
  const groups = groupsOf(entries, grouping.value === "operator" ? "operator" : "module");
  const band = (it: Group): string => `${rounded(it.lowUs)} to ${rounded(it.highUs)} µs`;
  return (
    <>
      <p>
        <strong aria-label="Total">{rounded(total.latencyUs)} µs</strong>, with a 90% interval of{" "}
        {band(total)}.
        {total.missed > 0 && ` The total is partial: it lacks ${counted(total.missed, "call")}.`}
      </p>
      <table class="breakdown">
        <thead>
          <tr>
            {[grouping.value, "calls", "latency", "90% interval", "share"].map((name) => (
              <th key={name}>{name}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {groups.slice(0, MOST_GROUPS_SHOWN).map((it) => (
            <tr key={it.name}>
              <td>{it.name || "the model itself"}</td>
              <td>{grouped(it.calls)}</td>
              <td>
                {it.missed > 0 && it.latencyUs === 0 ? "unknown" : `${rounded(it.latencyUs)} µs`}
              </td>
              <td>{it.latencyUs > 0 && band(it)}</td>
              <td>
                {it.latencyUs > 0 && <meter value={it.latencyUs} max={total.latencyUs} />}
                {it.missed > 0 && <span class="muted">{it.note}</span>}
              </td>
            </tr>
          ))}
        </tbody>
      </table>
      {groups.length > MOST_GROUPS_SHOWN && (
        <p class="muted">and {grouped(groups.length - MOST_GROUPS_SHOWN)} cheaper ones</p>
      )}
    </>
  );
}
