// Finding episodes by their task, and keeping or dropping all that were found.

import type { JSX } from "preact";

import type { Cleaning } from "../cleaning";
import { grouped } from "../format";
import { keep } from "../state";

export const searched = keep("search", "");

export function EpisodeSearch(props: { cleaning: Cleaning; found?: Uint8Array }): JSX.Element {
  const { cleaning, found } = props;
  const keepIf = (mark: number): void =>
    cleaning.keepWhere((episode, wasKept) => wasKept && found?.[episode] === mark);
  const leavesSome = (mark: number): boolean =>
    cleaning.marks.value.some((kept, episode) => kept && found?.[episode] === mark);
  return (
    <div class="search">
      <input
        type="search"
        aria-label="Search by task"
        placeholder="Search by task"
        value={searched.value}
        onInput={(event) => (searched.value = event.currentTarget.value)}
      />
      {found && (
        <div class="row">
          <small role="status">{grouped(found.reduce((sum, it) => sum + it, 0))} found</small>
          <button disabled={!leavesSome(1)} title="Drop all others" onClick={() => keepIf(1)}>
            Only
          </button>
          <button disabled={!leavesSome(0)} title="Drop these" onClick={() => keepIf(0)}>
            Drop
          </button>
        </div>
      )}
    </div>
  );
}
