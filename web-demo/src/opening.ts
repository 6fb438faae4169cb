// Which dataset is open, or on its way. One stays open, with all its choices, until another is.

import { batch, effect, signal, untracked } from "@preact/signals";

import { addressOfFiles, explained, fromAddress } from "./choose";
import { type Choice, Connection } from "./connection";
import { type Subject, subjectOf } from "./subject";
import { source, startAfresh } from "./state";

/** After the first plots, which matter more. */
const LOOK_OVER_DELAY_MS = 1000;

export const current = signal<Subject>();
/** Set while the ways to open a dataset are in front, with how the last try is going. */
export const choosing = signal<{ progress?: string; error?: string } | undefined>({});

let pending: Connection | undefined;
/** The source that has been acted on. */
let followed: string | undefined;

export function cancel(error?: string): void {
  pending?.close();
  pending = undefined;
  choosing.value = { error };
}

/** Opens an address, or files that the user has chosen. */
export function choose(chosen: string | Choice): void {
  const choice = typeof chosen === "string" ? fromAddress(chosen) : chosen;
  if (choice) void open(choice, typeof chosen === "string" ? chosen : addressOfFiles(chosen));
}

async function open(choice: Choice, address: string): Promise<void> {
  cancel();
  const connection = (pending = new Connection(choice));
  choosing.value = { progress: `Opening ${choice.name}…` };
  let subject: Subject;
  try {
    subject = await subjectOf(connection);
  } catch (error) {
    if (pending === connection) cancel(explained(choice, (error as Error).message));
    return;
  }
  batch(() => {
    // The choices in an address that names no dataset are for whichever comes first.
    if (address !== source.value && (current.value || source.value !== "")) startAfresh();
    source.value = followed = address;
    replace(subject);
    pending = choosing.value = undefined;
  });
  setTimeout(() => {
    if (current.value !== subject || subject.kind !== "dataset") return;
    // A field that fails here says so in the view that reads it.
    connection.reader.run("survey", {}).catch(() => {});
    subject.dataset.checking.runIfQuick();
  }, LOOK_OVER_DELAY_MS);
}

function replace(subject?: Subject): void {
  current.value?.connection.close();
  current.value = subject;
  document.title = subject ? `${subject.connection.choice.name} · Tensormill` : "Tensormill";
}

effect(() => {
  if (source.value === followed) return;
  const address = (followed = source.value);
  untracked(() => {
    cancel();
    replace();
    choose(address);
  });
});
