// Spreading the first drawing of many heavy parts over many frames, so that the page keeps answering.

import { useEffect, useState } from "preact/hooks";

let turns = Promise.resolve();

const afterPaint = (): Promise<void> =>
  new Promise((next) => requestAnimationFrame(() => setTimeout(next)));

/** False at first, and true once all that asked earlier have had their turn. */
export function useTurn(): boolean {
  const [hasTurn, setTurn] = useState(false);
  useEffect(() => {
    turns = turns.then(afterPaint).then(() => setTurn(true));
  }, []);
  return hasTurn;
}
