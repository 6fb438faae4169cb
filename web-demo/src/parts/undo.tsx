// Taking edits back.

import type { JSX } from "preact";

import type { Dataset } from "../dataset";
import { useKeys } from "../use-keys";

export function Undo({ dataset: { cleaning } }: { dataset: Dataset }): JSX.Element {
  useKeys(({ key, ctrlKey, metaKey, shiftKey }) => {
    const isUndo = key.toLowerCase() === "z" && (ctrlKey || metaKey);
    if (isUndo) cleaning[shiftKey ? "redo" : "undo"]();
    return isUndo;
  });
  return (
    <div class="row undo">
      <button title="Ctrl-Z" disabled={!cleaning.canUndo} onClick={() => cleaning.undo()}>
        Undo
      </button>
      <button title="Ctrl-Shift-Z" disabled={!cleaning.canRedo} onClick={() => cleaning.redo()}>
        Redo
      </button>
    </div>
  );
}
