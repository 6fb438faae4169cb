// All that the check has found.

import type { JSX } from "preact";

import type { Dataset } from "../dataset";
import { counted, grouped } from "../format";
import { Cost } from "../parts/cost";
import { AcceptAll, FindingLine } from "../parts/finding";
import { Failure } from "../parts/status";

/** More would hold up the page. The episode list has them all. */
const MOST_SHOWN = 300;
/** For the statistics, and then for the frames. */
const PASSES = 2;

export function FindingsView({ dataset }: { dataset: Dataset }): JSX.Element {
  const { checking } = dataset;
  const { report, error, isPending = false } = checking.state.value;
  const findings = report?.findings ?? [];
  const errors = findings.filter(({ severity }) => severity === "error").length;
  return (
    <section class="card" aria-label="Findings" aria-busy={isPending}>
      <h2>
        Findings
        {report && (
          <small>
            {counted(errors, "error")} · {counted(findings.length - errors, "warning")}
          </small>
        )}
        <AcceptAll dataset={dataset} />
      </h2>
      <Failure message={error} />
      {!report && (
        <p class="placeholder">
          {isPending ? "Checking…" : <button onClick={() => checking.run()}>Check the data</button>}
        </p>
      )}
      {report?.skipped && (
        <p class="note">
          Left unread for their size: {report.skipped.join(", ")}.{" "}
          <Cost dataset={dataset} fields={report.skipped} work={PASSES}>
            <button disabled={isPending} onClick={() => checking.run(Infinity)}>
              Check them too
            </button>
            <span>
              <code>tensormill check</code> is much faster.
            </span>
          </Cost>
        </p>
      )}
      {report && dataset.info.cameras.length > 0 && (
        <p class="note">
          Only <code>tensormill check</code> looks inside the videos.
        </p>
      )}
      <ul class="findings">
        {findings.slice(0, MOST_SHOWN).map((finding, at) => (
          <FindingLine key={at} dataset={dataset} finding={finding} />
        ))}
      </ul>
      {findings.length > MOST_SHOWN && (
        <p class="note">
          <code>tensormill check --json</code> lists the other{" "}
          {grouped(findings.length - MOST_SHOWN)}.
        </p>
      )}
    </section>
  );
}
