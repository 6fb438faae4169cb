//! The edges that leave each node.

use tensormill_sdk::graph_sampler::{Induced, Topology};
use tensormill_sdk::{Error, Result};

pub struct Adjacency {
    /// Where each node's edges start in the next two, and at last their number.
    starts: Vec<u32>,
    targets: Vec<u32>,
    numbers: Vec<u32>,
    /// A bit for each node, set while it is in the subgraph. It stays in the cache, as a table of
    /// labels would not.
    is_chosen: Vec<u32>,
}

impl Adjacency {
    pub fn new(Topology { folds, sources, targets: ends }: &Topology) -> Self {
        let mut starts = vec![0; folds.len() + 1];
        sources.iter().for_each(|&source| starts[source as usize] += 1);
        (1..starts.len()).for_each(|node| starts[node] += starts[node - 1]);
        let (mut targets, mut numbers) = (vec![0; ends.len()], vec![0; ends.len()]);
        for (number, (&source, &target)) in sources.iter().zip(ends).enumerate().rev() {
            starts[source as usize] -= 1;
            let at = starts[source as usize] as usize;
            (targets[at], numbers[at]) = (target, number as u32);
        }
        Self { starts, targets, numbers, is_chosen: vec![0; folds.len().div_ceil(32)] }
    }

    pub fn induce(&mut self, nodes: &[u32]) -> Result<Induced> {
        let mut repeated = None;
        for &node in nodes {
            repeated = repeated.or(self.has(node).then_some(node));
            self.is_chosen[node as usize / 32] |= 1 << (node % 32);
        }
        let edges = self.edges_among(nodes);
        nodes.iter().for_each(|&node| self.is_chosen[node as usize / 32] = 0);
        if let Some(node) = repeated {
            return Err(Error::new(format!("node {node} is given twice")));
        }

        let mut labels = Vec::from_iter(
            nodes.iter().zip(0..).map(|(&node, label)| u64::from(node) << 32 | label),
        );
        labels.sort_unstable();
        let label =
            |node: u32| labels[labels.partition_point(|&it| it < u64::from(node) << 32)] as u32;
        Ok(Induced {
            edges: edges.iter().map(|edge| edge.0).collect(),
            sources: edges.iter().map(|edge| edge.1).collect(),
            targets: edges.iter().map(|edge| label(edge.2)).collect(),
        })
    }

    fn has(&self, node: u32) -> bool {
        self.is_chosen[node as usize / 32] >> (node % 32) & 1 == 1
    }

    /// Each edge's number, its source's label and its target, in the order of their numbers.
    fn edges_among(&self, nodes: &[u32]) -> Vec<(u32, u32, u32)> {
        // Loops whose loads do not wait for each other, so that cache misses overlap.
        let bounds = |&node: &u32| [node, node + 1].map(|it| self.starts[it as usize] as usize);
        let spans = Vec::from_iter(nodes.iter().map(bounds));
        let firsts = spans.iter().map(|&[start, _]| self.targets.get(start).copied().unwrap_or(0));
        std::hint::black_box(firsts.fold(0, u32::wrapping_add));

        let mut edges = Vec::new();
        for (label, [start, end]) in (0..).zip(spans) {
            let kept =
                (start..).zip(&self.targets[start..end]).filter(|&(_, &target)| self.has(target));
            edges.extend(kept.map(|(at, &target)| (self.numbers[at], label, target)));
        }
        edges.sort_unstable_by_key(|edge| edge.0);
        edges
    }
}
