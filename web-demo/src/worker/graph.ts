// The jobs on a graph.

import { GraphSession } from "../../engine/pkg/engine";
import { loadBuiltin } from "./load";
import { listener } from "./notices";
import type { GraphInfo, GraphJobs, GraphStep, Handlers } from "./protocol";
import type { Source } from "./source";

export async function graphJobs(name: string, source: Source): Promise<Handlers<GraphJobs>> {
  const session = new GraphSession(name, source, listener);
  for (const component of ["graph-sampler", "normalize", "chunk-sampler"]) {
    const { bytes, guest } = await loadBuiltin(component);
    session.addComponent(component, component, bytes, guest);
  }
  return {
    graph: (): unknown => session.info(),
    layout: async () => (await import("./layout")).layout(session.info() as GraphInfo),
    channel: ({ group, channel, day }) => session.channel(group, channel, day),
    step({ size, fold, epoch, day }) {
      const period = session.period(fold, day);
      if (period === undefined) return undefined;
      return { ...(session.step(size, fold, epoch, day) as GraphStep), period };
    },
    steps: ({ size, fold, epoch }): unknown => session.epoch(size, fold, epoch),
  };
}
