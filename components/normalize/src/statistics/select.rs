//! Exact order statistics in bounded memory.
//!
//! Values map to integer keys of the same order. A pass counts the keys of a bracket into bins, and
//! the bin that holds a wanted rank is the next pass's bracket. Once a bracket has few enough
//! values, a pass keeps them all. Most data takes two passes.

use serde::{Deserialize, Serialize};

const ZERO_KEY: u64 = 1 << 63;

/// Unlike the usual inversion of negative values, this keeps a value's trailing zero bits.
#[inline]
fn key(value: f64) -> u64 {
    let bits = value.to_bits();
    if bits < ZERO_KEY { bits + ZERO_KEY } else { bits.wrapping_neg() }
}

fn value(key: u64) -> f64 {
    f64::from_bits(if key >= ZERO_KEY { key - ZERO_KEY } else { key.wrapping_neg() })
}

/// Where a column's keys can lie.
#[derive(Clone, Copy)]
pub struct Bounds {
    low: u64,
    high: u64,
    /// Every key is a multiple of this. It is large for integers and narrow floats.
    grain: u64,
}

impl Bounds {
    pub fn new(min: f64, max: f64, bits_used: u64) -> Self {
        Self { low: key(min), high: key(max), grain: 1 << bits_used.trailing_zeros().min(63) }
    }

    fn tighten(self, low: u64, high: u64) -> (u64, u64) {
        let high = high.min(self.high);
        (low.max(self.low).next_multiple_of(self.grain), high - high % self.grain)
    }
}

/// A range of keys that is known to hold some wanted ranks.
#[derive(Clone, Serialize, Deserialize)]
pub struct Bracket {
    low: u64,
    high: u64,
    /// How many values lie below the bracket, and how many inside.
    below: u64,
    inside: u64,
    /// The wanted ranks, ascending.
    ranks: Vec<u64>,
    /// How many low bits of a key its bin ignores. Without it, keys are kept and not counted.
    shift: Option<u32>,
    /// A count for each bin, or the keys.
    words: Vec<u64>,
}

impl Bracket {
    /// The first pass's bracket, which learns its ranks only when the count is known.
    pub fn everything(words: usize) -> Self {
        Self::new((key(f64::MIN), key(f64::MAX)), 0, u64::MAX, Vec::new(), words)
    }

    fn new(
        (low, high): (u64, u64),
        below: u64,
        inside: u64,
        ranks: Vec<u64>,
        words: usize,
    ) -> Self {
        let words = words.max(16);
        let shift = (inside > words as u64)
            .then(|| ((high - low).ilog2() + 1).saturating_sub(words.ilog2().min(16)));
        let bins = shift.map_or(0, |shift| ((high - low) >> shift) as usize + 1);
        Self { low, high, below, inside, ranks, shift, words: vec![0; bins] }
    }

    pub fn seek(&mut self, count: u64, mut ranks: Vec<u64>) {
        ranks.sort_unstable();
        (self.inside, self.ranks) = (count, ranks);
    }

    /// Takes in values. It holds its own copy of the bounds, since each load has to be checked.
    #[inline(always)]
    pub fn observer(&mut self) -> impl FnMut(f64) {
        let (low, width) = (self.low, self.high - self.low);
        let (shift, bins, mut keys) = match self.shift {
            Some(shift) => (shift, &mut self.words[..], None),
            None => (0, &mut [][..], Some(&mut self.words)),
        };
        move |value| {
            let offset = key(value).wrapping_sub(low);
            if offset <= width {
                match bins.get_mut((offset >> shift) as usize) {
                    Some(count) => *count += 1,
                    None => keys.iter_mut().for_each(|keys| keys.push(low + offset)),
                }
            }
        }
    }

    /// Removes and returns what has been observed.
    pub fn take(&mut self) -> Self {
        let taken = self.clone();
        if self.shift.is_some() {
            self.words.fill(0)
        } else {
            self.words.clear()
        }
        taken
    }

    pub fn accepts(&self, other: &Self) -> bool {
        (self.low, self.high, self.shift) == (other.low, other.high, other.shift)
            && (self.shift.is_none() || self.words.len() == other.words.len())
    }

    pub fn merge(&mut self, other: Self) {
        match self.shift {
            Some(_) => self.words.iter_mut().zip(other.words).for_each(|(sum, n)| *sum += n),
            None => self.words.extend(other.words),
        }
    }

    /// Adds the ranks whose values are now known to `found`, and returns brackets for the others.
    /// Returns `None` if this pass did not see the values that the one before it counted.
    pub fn narrow(
        mut self,
        bounds: Bounds,
        words: usize,
        found: &mut Vec<(u64, f64)>,
    ) -> Option<Vec<Self>> {
        let seen = self.shift.map_or(self.words.len() as u64, |_| self.words.iter().sum());
        if seen != self.inside {
            return None;
        }
        let mut narrower = Vec::new();
        let Some(shift) = self.shift else {
            self.words.sort_unstable();
            let at = |rank: u64| value(self.words[(rank - self.below) as usize]);
            found.extend(self.ranks.iter().map(|&rank| (rank, at(rank))));
            return Some(narrower);
        };
        let (mut below, mut wanted) = (self.below, &self.ranks[..]);
        for (bin, &inside) in self.words.iter().enumerate().filter(|(_, count)| **count > 0) {
            let ranks;
            (ranks, wanted) =
                wanted.split_at(wanted.partition_point(|&rank| rank < below + inside));
            if !ranks.is_empty() {
                let low = self.low + ((bin as u64) << shift);
                match bounds.tighten(low, low.saturating_add((1 << shift) - 1).min(self.high)) {
                    (low, high) if low >= high => {
                        found.extend(ranks.iter().map(|&rank| (rank, value(low))));
                    }
                    keys => narrower.push(Self::new(keys, below, inside, ranks.to_vec(), words)),
                }
            }
            below += inside;
        }
        Some(narrower)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_keep_the_order_of_values() {
        let values = [f64::MIN, -1.5, -5e-324, 0.0, 5e-324, 1.0, f64::MAX];
        assert!(values.map(key).is_sorted_by(|a, b| a < b));
        assert_eq!(values.map(key).map(value), values);
        assert_eq!(key(-0.0), key(0.0));
    }

    #[test]
    fn finds_any_rank_with_sixteen_words() {
        let mut rng = tensormill_sdk::Rng::new(0);
        let mut values: Vec<f64> = (0..3000).map(|_| rng.normal() * 1e-3 - 0.001).collect();
        values.extend([0.1; 500]);
        values.sort_by(f64::total_cmp);
        let ranks = vec![0, 1, 1700, 2999, 3200, 3499];
        let bounds = Bounds::new(values[0], values[3499], u64::MAX);
        let (mut brackets, mut found) = (vec![Bracket::everything(16)], Vec::new());
        brackets[0].seek(3500, ranks.clone());
        while let Some(mut bracket) = brackets.pop() {
            values.iter().copied().for_each(bracket.observer());
            assert!(bracket.words.len() <= 16);
            brackets.extend(bracket.narrow(bounds, 16, &mut found).unwrap());
        }
        found.sort_by_key(|found| found.0);
        assert!(found.into_iter().eq(ranks.iter().map(|&rank| (rank, values[rank as usize]))));
    }
}
