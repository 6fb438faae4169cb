//! One column's statistics, from pass to pass.

use serde::{Deserialize, Serialize};
use tensormill_sdk::{Error, Result};

use super::moments::Moments;
use super::select::{Bounds, Bracket};

/// What the first pass learns.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Totals {
    pub moments: Moments,
    pub non_finite: u64,
    pub masked: u64,
    /// Every bit that is set in some value.
    bits_used: u64,
}

/// What a pass has taken in.
#[derive(Serialize, Deserialize)]
pub struct Pass {
    /// Only the first pass has these.
    totals: Option<Totals>,
    brackets: Vec<Bracket>,
}

pub struct Column {
    pass: Pass,
    /// The totals, once the first pass has ended.
    totals: Totals,
    /// The value at each rank that has been found.
    found: Vec<(u64, f64)>,
}

impl Column {
    /// `search_words` is the memory for finding quantiles, if any are wanted.
    pub fn new(search_words: Option<usize>) -> Self {
        let brackets = search_words.map(Bracket::everything).into_iter().collect();
        let totals = Totals::default();
        Self { pass: Pass { totals: Some(totals), brackets }, totals, found: Vec::new() }
    }

    pub fn is_done(&self) -> bool {
        self.pass.totals.is_none() && self.pass.brackets.is_empty()
    }

    pub fn totals(&self) -> &Totals {
        &self.totals
    }

    /// Takes in the values of one run that a mask has left.
    pub fn observe(&mut self, masked: u64, values: &mut Vec<f64>) {
        if let Some(totals) = &mut self.pass.totals {
            let seen = values.len();
            let mut moments = Moments::of(values);
            // Checking the mean spares the usual run a check of every value.
            if !moments.is_finite() {
                values.retain(|value| value.is_finite());
                moments = Moments::of(values);
            }
            let searched = if self.pass.brackets.is_empty() { &[] } else { &values[..] };
            let bits_used = searched.iter().fold(0, |bits, value| bits | value.to_bits());
            let non_finite = (seen - values.len()) as u64;
            totals.merge(Totals { moments, non_finite, masked, bits_used });
        }
        self.pass.brackets.iter_mut().for_each(|bracket| bracket.observe(values));
    }

    pub fn take_pass(&mut self) -> Pass {
        Pass {
            totals: self.pass.totals.as_mut().map(std::mem::take),
            brackets: self.pass.brackets.iter_mut().map(Bracket::take).collect(),
        }
    }

    pub fn accepts(&self, other: &Pass) -> bool {
        let Pass { totals, brackets } = &self.pass;
        totals.is_some() == other.totals.is_some()
            && brackets.len() == other.brackets.len()
            && brackets.iter().zip(&other.brackets).all(|(ours, theirs)| ours.accepts(theirs))
    }

    pub fn merge(&mut self, other: Pass) {
        if let (Some(ours), Some(theirs)) = (&mut self.pass.totals, other.totals) {
            ours.merge(theirs);
        }
        for (ours, theirs) in self.pass.brackets.iter_mut().zip(other.brackets) {
            ours.merge(theirs);
        }
    }

    /// Narrows the search for `levels`, with `words` of memory for each bracket of the next pass.
    pub fn end_pass(&mut self, levels: &[f64], words: usize) -> Result<()> {
        if let Some(totals) = self.pass.totals.take() {
            self.totals = totals;
            let count = totals.moments.count;
            let ranks = levels.iter().filter(|_| count > 0).flat_map(|&level| self.ranks(level).0);
            let ranks: Vec<u64> = ranks.collect();
            self.pass.brackets.iter_mut().for_each(|whole| whole.seek(count, ranks.clone()));
        }
        let Totals { moments, bits_used, .. } = self.totals;
        let bounds = Bounds::new(moments.min, moments.max, bits_used);
        for bracket in std::mem::take(&mut self.pass.brackets) {
            let narrower = bracket.narrow(bounds, words, &mut self.found);
            let changed = || Error::new("its values changed between two passes over them");
            self.pass.brackets.extend(narrower.ok_or_else(changed)?);
        }
        Ok(())
    }

    /// The ranks on either side of a quantile, and how far it lies from the lower to the upper.
    fn ranks(&self, level: f64) -> ([u64; 2], f64) {
        let last = self.totals.moments.count - 1;
        let position = last as f64 * level;
        let below = position as u64;
        ([below, (below + 1).min(last)], position - below as f64)
    }

    /// NumPy's `linear` rule, which works from the nearer end so that the result stays monotonic.
    pub fn quantile(&self, level: f64) -> f64 {
        let (ranks, fraction) = self.ranks(level);
        let [low, high] = ranks.map(|rank| {
            self.found.iter().find(|found| found.0 == rank).map_or(f64::NAN, |found| found.1)
        });
        if fraction < 0.5 {
            low + (high - low) * fraction
        } else {
            high - (high - low) * (1.0 - fraction)
        }
    }
}

impl Totals {
    fn merge(&mut self, other: Self) {
        self.moments.merge(other.moments);
        self.non_finite += other.non_finite;
        self.masked += other.masked;
        self.bits_used |= other.bits_used;
    }
}
