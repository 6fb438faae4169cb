// One finding of the check, which leads to where it shows, and may offer a trim.

import type { JSX } from "preact";

import type { Dataset } from "../dataset";
import { shownFields } from "../fields";
import { counted, grouped } from "../format";
import { goTo, plotted, singleOut, summarized, view, zoom } from "../state";
import type { Finding } from "../worker/protocol";

interface Props {
  dataset: Dataset;
  finding: Finding;
}

const isReadable = ({ info }: Dataset, field?: string): field is string =>
  info.fields.some(({ name }) => name === field);

export function showFinding(dataset: Dataset, finding: Finding): void {
  const { episode, frame, field, dimension } = finding;
  goTo(() => {
    if (isReadable(dataset, field)) {
      const shown = new Set(shownFields(dataset.info, plotted.value)).add(field);
      if (episode === undefined) summarized.value = field;
      else plotted.value = JSON.stringify([...shown]);
      singleOut(field, dimension);
    }
    if (episode !== undefined) dataset.show(episode, frame);
    [view.value, zoom.value] = [episode === undefined ? "statistics" : "episodes", ""];
  });
  requestAnimationFrame(() => {
    const cards = [...document.querySelectorAll("main section")];
    cards.find((card) => card.ariaLabel === field)?.scrollIntoView({ block: "center" });
  });
}

export function FindingLine({ dataset, finding }: Props): JSX.Element {
  const { severity, code, field, episode, other_episodes, frame, message } = finding;
  return (
    <li class="finding" data-severity={severity}>
      <b title={severity}>{code}</b> {field !== undefined && <code>{field}</code>} {message}{" "}
      <Suggestion dataset={dataset} finding={finding} />
      {episode !== undefined ? (
        <button onClick={() => showFinding(dataset, finding)}>
          episode {episode}
          {frame !== undefined && `, frame ${frame}`}
          {other_episodes.length > 0 && ` and ${grouped(other_episodes.length)} more`}
        </button>
      ) : (
        isReadable(dataset, field) && (
          <button onClick={() => showFinding(dataset, finding)}>statistics</button>
        )
      )}
    </li>
  );
}

function Suggestion({ dataset: { cleaning }, finding }: Props): JSX.Element | null {
  if (!finding.trim) return null;
  const [start, stop] = finding.trim;
  return (
    <>
      <button disabled={!cleaning.canAccept(finding)} onClick={() => cleaning.accept([finding])}>
        keep frames {start} to {stop - 1}
      </button>
      {" · "}
    </>
  );
}

export function AcceptAll({ dataset }: { dataset: Dataset }): JSX.Element | null {
  const findings = dataset.checking.state.value.report?.findings ?? [];
  const open = findings.filter((finding) => dataset.cleaning.canAccept(finding));
  return open.length === 0 ? null : (
    <button onClick={() => dataset.cleaning.accept(open)}>
      Accept {counted(open.length, "suggested trim")}
    </button>
  );
}
