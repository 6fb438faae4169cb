// Waiting for a worker in a component.

import { useEffect, useRef, useState } from "preact/hooks";

export interface JobState<T> {
  /** The latest result. It is of earlier inputs for as long as `isPending`. */
  value?: T;
  error?: string;
  isPending: boolean;
  retry: () => void;
}

/** Runs `work` whenever `inputs`, which are compared as JSON, have changed. */
export function useJob<T>(work: (abort: AbortSignal) => Promise<T>, inputs: unknown): JobState<T> {
  const [retries, setRetries] = useState(0);
  const key = JSON.stringify([inputs, retries]);
  const [settled, settle] = useState<{ key?: string; value?: T; error?: string }>({});
  const runs = useRef({ started: 0, settled: 0 }).current;
  useEffect(() => {
    const [controller, run] = [new AbortController(), ++runs.started];
    const finish = (outcome: { value?: T; error?: string }): void => {
      if (run < runs.settled) return;
      runs.settled = run;
      settle({ key, ...outcome });
    };
    // A result whose inputs have changed is still shown, or else playing would never show any.
    work(controller.signal).then(
      (value) => finish({ value }),
      (error: Error) => controller.signal.aborted || finish({ error: error.message }),
    );
    return () => controller.abort();
  }, [key]);
  const isPending = settled.key !== key;
  const retry = (): void => setRetries(retries + 1);
  return { value: settled.value, error: isPending ? undefined : settled.error, isPending, retry };
}
