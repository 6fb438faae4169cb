// Waiting for a worker in a component.

import { useEffect, useState } from "preact/hooks";

export interface JobState<T> {
  /** The latest result. It is of earlier inputs for as long as `isPending`. */
  value?: T;
  error?: string;
  isPending: boolean;
}

/** Runs `work` whenever `inputs`, which are compared as JSON, have changed. */
export function useJob<T>(work: (abort: AbortSignal) => Promise<T>, inputs: unknown): JobState<T> {
  const key = JSON.stringify(inputs);
  const [settled, settle] = useState<{ key?: string; value?: T; error?: string }>({});
  useEffect(() => {
    const controller = new AbortController();
    const { signal } = controller;
    // A result that is overtaken is still shown, or else playing would never show any.
    work(signal).then(
      (value) => settle({ key, value }),
      (error: Error) => signal.aborted || settle({ key, error: error.message }),
    );
    return () => controller.abort();
  }, [key]);
  const isPending = settled.key !== key;
  return { value: settled.value, error: isPending ? undefined : settled.error, isPending };
}
