// The views, in the order of their tabs. A new one is a module and a line here.

import type { JSX } from "preact";

import type { Dataset } from "../dataset";
import { BatchView } from "./batch";
import { CleanView } from "./clean";
import { EpisodesView } from "./episodes";
import { FindingsView } from "./findings";
import { PluginsView } from "./plugins";
import { StatisticsView } from "./statistics";

interface View {
  id: string;
  title: string;
  View: (props: { dataset: Dataset }) => JSX.Element;
  /** Whether it shows one frame, and so needs the controls to play and scrub. */
  followsCursor: boolean;
}

export const VIEWS: [View, ...View[]] = [
  { id: "episodes", title: "Episodes", View: EpisodesView, followsCursor: true },
  { id: "batch", title: "Batch", View: BatchView, followsCursor: true },
  { id: "statistics", title: "Statistics", View: StatisticsView, followsCursor: false },
  { id: "findings", title: "Findings", View: FindingsView, followsCursor: false },
  { id: "clean", title: "Clean", View: CleanView, followsCursor: false },
  { id: "plugins", title: "Plugins", View: PluginsView, followsCursor: true },
];
