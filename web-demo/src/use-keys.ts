// Keys that work anywhere in the page, except where text is typed.

import { useEffect, useRef } from "preact/hooks";

const TYPING = "input:not([type=checkbox], [type=range]), select, textarea";

/** `onKey` returns whether it has acted. */
export function useKeys(onKey: (event: KeyboardEvent) => boolean): void {
  const latest = useRef(onKey);
  latest.current = onKey;
  useEffect(() => {
    const listener = (event: KeyboardEvent): void => {
      if (!(event.target as Element).matches(TYPING) && latest.current(event))
        event.preventDefault();
    };
    addEventListener("keydown", listener);
    return () => removeEventListener("keydown", listener);
  }, []);
}
