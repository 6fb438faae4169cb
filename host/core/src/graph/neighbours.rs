//! Neighbourhoods: the sampler draws the seeds, and the host follows the edges that reach them.

use std::collections::{BTreeMap, BTreeSet};

use super::Topology;
use crate::pipeline::mix;

/// The nodes from which an edge reaches each node, within one fold.
pub(super) struct Neighbours {
    /// Where each node's neighbours start in `sources`, and at last their number.
    starts: Vec<usize>,
    sources: Vec<u32>,
    /// For each hop, the most neighbours that one node brings.
    most: Vec<u32>,
}

impl Neighbours {
    pub fn new(Topology { folds, sources, targets }: &Topology, fold: i64, most: &[u32]) -> Self {
        let is_inside = |node: u32| folds[node as usize] == fold;
        let pairs = targets.iter().copied().zip(sources.iter().copied());
        let mut pairs = Vec::from_iter(
            pairs.filter(|&(to, from)| to != from && is_inside(to) && is_inside(from)),
        );
        pairs.sort_unstable();
        pairs.dedup();
        let mut starts = vec![0; folds.len() + 1];
        pairs.iter().for_each(|&(to, _)| starts[to as usize + 1] += 1);
        (1..starts.len()).for_each(|node| starts[node] += starts[node - 1]);
        Self {
            starts,
            sources: pairs.into_iter().map(|(_, from)| from).collect(),
            most: most.into(),
        }
    }

    /// Takes one candidate's neighbourhood after another, until there are as many nodes as
    /// candidates. Returns them, and which are seeds: the first, and each whose neighbourhood fits.
    pub fn around(&self, candidates: &[u32], key: u64) -> (Vec<u32>, Vec<bool>) {
        let size = candidates.len();
        let (mut nodes, mut is_seed, mut places) = (Vec::new(), Vec::new(), BTreeMap::new());
        for &seed in candidates {
            let mut fits = true;
            for node in self.neighbourhood(seed, size, key) {
                if places.contains_key(&node) {
                    continue;
                }
                fits = nodes.len() < size;
                if !fits {
                    break;
                }
                places.insert(node, nodes.len());
                nodes.push(node);
                is_seed.push(false);
            }
            if let Some(&place) = places.get(&seed).filter(|_| fits || seed == candidates[0]) {
                is_seed[place] = true;
            }
            if !fits {
                break;
            }
        }
        (nodes, is_seed)
    }

    /// A seed and its neighbours, the nearest first. It stops once they are more than `size`.
    fn neighbourhood(&self, seed: u32, size: usize, key: u64) -> Vec<u32> {
        let (mut nodes, mut seen, mut done) = (vec![seed], BTreeSet::from([seed]), 0);
        for &most in &self.most {
            for at in std::mem::replace(&mut done, nodes.len())..nodes.len() {
                let chosen = self.choose(nodes[at], (most as usize).min(size + 1), key);
                nodes.extend(chosen.filter(|&node| seen.insert(node)));
                if nodes.len() > size {
                    return nodes;
                }
            }
        }
        nodes
    }

    /// Up to `most` of a node's neighbours, by Floyd's method, whose cost is that of the result.
    fn choose(&self, node: u32, most: usize, key: u64) -> impl Iterator<Item = u32> {
        let all = &self.sources[self.starts[node as usize]..self.starts[node as usize + 1]];
        let (key, mut chosen) = (mix(key, node.into()), BTreeSet::new());
        for last in all.len().saturating_sub(most)..all.len() {
            if !chosen.insert((mix(key, last as u64) % (last as u64 + 1)) as usize) {
                chosen.insert(last);
            }
        }
        chosen.into_iter().map(|at| all[at])
    }
}
