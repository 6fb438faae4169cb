// Inputs that several views use.

import { type Signal, useSignal } from "@preact/signals";
import type { JSX } from "preact";
import { useRef } from "preact/hooks";

import { mishap } from "../mishaps";

export function FilePicker(props: {
  label: string;
  isFolder?: boolean;
  accept?: string;
  onPick: (files: File[]) => void;
}): JSX.Element {
  const input = useRef<HTMLInputElement>(null);
  const open = (): void => {
    if (!input.current) return;
    input.current.webkitdirectory = props.isFolder ?? false;
    input.current.click();
  };
  const pick = (): void => {
    const files = [...(input.current?.files ?? [])];
    // So that a file that has been rebuilt can be chosen again.
    if (input.current) input.current.value = "";
    if (files.length > 0) props.onPick(files);
  };
  return (
    <>
      <button onClick={open}>{props.label}</button>
      <input ref={input} type="file" hidden accept={props.accept} onChange={pick} />
    </>
  );
}

export function WholeNumber(props: {
  label: string;
  value: Signal<number>;
  least: number;
  most: number;
}): JSX.Element {
  const { label, value, least, most } = props;
  return (
    <label class="control">
      <span>{label}</span>
      <input
        type="number"
        required
        min={least}
        max={most}
        value={value.value}
        onInput={({ currentTarget: input }) => {
          if (input.validity.valid) value.value = input.valueAsNumber;
        }}
        onBlur={({ currentTarget: input }) => (input.valueAsNumber = value.value)}
      />
    </label>
  );
}

/** Each option is its value, or its value and its label. */
export function Choice(props: {
  label: string;
  value: string;
  options: (string | [string, string])[];
  onChange: (value: string) => void;
}): JSX.Element {
  const options = props.options.map((it) => (typeof it === "string" ? [it, it] : it));
  return (
    <label class="control">
      <span>{props.label}</span>
      <select
        aria-label={props.label}
        value={props.value}
        onChange={(event) => props.onChange(event.currentTarget.value)}
      >
        {options.map(([value, label]) => (
          <option key={value} value={value}>
            {label}
          </option>
        ))}
      </select>
    </label>
  );
}

export function Tick(props: {
  label: string;
  isOn: boolean;
  onChange: (isOn: boolean) => void;
}): JSX.Element {
  return (
    <label class="tick">
      <input
        type="checkbox"
        checked={props.isOn}
        onChange={(event) => props.onChange(event.currentTarget.checked)}
      />
      {props.label}
    </label>
  );
}

/** If `text` fails, the page says why. */
export function Download(props: { file: string; text: () => Promise<string> }): JSX.Element {
  const download = async (): Promise<void> => {
    const href = URL.createObjectURL(new Blob([await props.text()], { type: "application/toml" }));
    Object.assign(document.createElement("a"), { href, download: props.file }).click();
    URL.revokeObjectURL(href);
  };
  const fail = ({ message }: Error): void => {
    mishap.value = `${props.file} cannot be written: ${message}`;
  };
  return (
    <button class="primary" onClick={() => void download().catch(fail)}>
      Download recipe
    </button>
  );
}

export function Snippet({ title, text }: { title: string; text: string }): JSX.Element {
  const copied = useSignal<string>();
  const code = useRef<HTMLPreElement>(null);
  const copy = async (): Promise<void> => {
    try {
      await navigator.clipboard.writeText(text);
      copied.value = text;
    } catch {
      if (code.current) getSelection()?.selectAllChildren(code.current);
      mishap.value = "This page may not use the clipboard. The text is selected: press Ctrl-C.";
    }
  };
  return (
    <figure class="snippet" aria-label={title}>
      <figcaption>
        {title}
        <button onClick={() => void copy()}>{copied.value === text ? "Copied" : "Copy"}</button>
      </figcaption>
      <pre ref={code}>{text}</pre>
    </figure>
  );
}
