// Places for the nodes of a graph that has none of its own.

import {
  type SimulationNodeDatum,
  forceLink,
  forceManyBody,
  forceSimulation,
  forceX,
  forceY,
} from "d3-force";

import type { GraphInfo } from "./protocol";

/** Nodes and edges times rounds, which comes to a few seconds. */
const WORK = 1e6;
const MOST_ROUNDS = 300;
/** With fewer, the even spiral that nodes start on is the clearer picture. */
const FEWEST_ROUNDS = 20;

export function layout({ nodes: count, edges }: GraphInfo): Float64Array {
  const half = edges.length / 2;
  const nodes = Array.from({ length: count }, (): SimulationNodeDatum => ({}));
  const simulation = forceSimulation(nodes).stop();
  const rounds = Math.min(Math.floor(WORK / (count + half)), MOST_ROUNDS);
  if (rounds >= FEWEST_ROUNDS) {
    const links = Array.from(edges.subarray(0, half), (source, at) => ({
      source,
      target: edges[half + at] ?? 0,
    }));
    simulation
      .alphaDecay(1 - 0.001 ** (1 / rounds))
      .force("edges", forceLink(links.filter(({ source, target }) => source !== target)))
      .force("apart", forceManyBody().strength(-120))
      .force("x", forceX().strength(0.04))
      .force("y", forceY().strength(0.04))
      .tick(rounds);
  }
  return Float64Array.from(nodes.flatMap(({ x = 0, y = 0 }) => [x, y]));
}
