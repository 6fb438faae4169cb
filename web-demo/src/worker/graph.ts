// The jobs on a graph.

import { Components, GraphSession, type Source } from "tensormill/toolkit/worker";

import type { GraphInfo, GraphJobs, GraphStep, Handlers } from "./protocol";

export function graphJobs(name: string, source: Source): Handlers<GraphJobs> {
  const components = new Components();
  const session = new GraphSession(name, source, components.host);
  const info = (): Promise<GraphInfo> => components.run(() => session.info() as GraphInfo);
  return {
    graph: info,
    layout: async () => (await import("./layout")).layout(await info()),
    channel: ({ group, channel, day }) =>
      components.run(() => session.channel(group, channel, day)),
    step: ({ size, fold, epoch, day }) =>
      components.run(() => {
        const period = session.period(fold, day);
        if (period === undefined) return undefined;
        return { ...(session.step(size, fold, epoch, day) as GraphStep), period };
      }),
    steps: ({ size, fold, epoch }) =>
      components.run((): unknown => session.epoch(size, fold, epoch)),
  };
}
