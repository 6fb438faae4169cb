// Spreading the first drawing of many heavy parts over many tasks, so that the page keeps answering.

import { useEffect, useState } from "preact/hooks";

let turns = Promise.resolve();

/** False at first, and true once all that asked earlier have had their turn. */
export function useTurn(): boolean {
  const [hasTurn, setTurn] = useState(false);
  useEffect(() => {
    turns = turns
      .then(() => new Promise<void>((next) => setTimeout(next)))
      .then(() => setTurn(true));
  }, []);
  return hasTurn;
}
