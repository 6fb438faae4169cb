//! A shuffle that keeps reads local: blocks in a random order, mixed a few at a time.

use std::ops::Range;

use tensormill_sdk::Rng;

use crate::order::Feistel;

pub struct Pools {
    /// Each block's first window, in the shuffled order.
    firsts: Vec<u64>,
    /// The position at which each starts, and at last the number of windows.
    positions: Vec<u64>,
    blocks_in_pool: usize,
    rng: Rng,
}

impl Pools {
    pub fn new(mut blocks: Vec<Range<u64>>, blocks_in_pool: u64, mut rng: Rng) -> Self {
        for last in (1..blocks.len()).rev() {
            blocks.swap(last, rng.below(last as u64 + 1) as usize);
        }
        let ends = blocks.iter().scan(0, |end, block| {
            *end += block.end - block.start;
            Some(*end)
        });
        Self {
            firsts: blocks.iter().map(|block| block.start).collect(),
            positions: [0].into_iter().chain(ends).collect(),
            blocks_in_pool: blocks_in_pool.min(blocks.len() as u64) as usize,
            rng,
        }
    }

    /// The index of the window at a position of the epoch.
    pub fn index(&self, position: u64) -> u64 {
        let block_at = |position| self.positions.partition_point(|&start| start <= position) - 1;
        let pool = block_at(position) / self.blocks_in_pool;
        let [start, end] = [pool, pool + 1]
            .map(|pool| self.positions[self.firsts.len().min(pool * self.blocks_in_pool)]);
        let mix = Feistel::new(end - start, self.rng.fork(pool as u64));
        let mixed = start + mix.permute(position - start);
        let block = block_at(mixed);
        self.firsts[block] + mixed - self.positions[block]
    }
}
