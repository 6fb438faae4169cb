//! One column's statistics, from pass to pass.

use serde::{Deserialize, Serialize};
use tensormill_sdk::{Element, Error, Result};

use super::moments::Moments;
use super::select::{Bounds, Bracket};

/// What the first pass learns.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Totals {
    pub moments: Moments,
    rows: u64,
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

/// One column's cells among rows of `width`.
pub struct Cells<'a, T> {
    pub rows: &'a [T],
    pub width: usize,
    pub index: usize,
}

impl<T: Element> Cells<'_, T> {
    /// Eight rows are fetched at once, so that their loads do not wait for each other's counters.
    #[inline(always)]
    fn for_each(&self, mut visit: impl FnMut(f64)) {
        let Self { rows, width, index } = *self;
        let mut groups = rows.chunks_exact(width * 8);
        for group in &mut groups {
            let cells: [T; 8] = std::array::from_fn(|row| group[row * width + index]);
            macro_rules! unrolled {
                ($($row:literal)+) => { $(visit(cells[$row].to_f64());)+ };
            }
            unrolled!(0 1 2 3 4 5 6 7);
        }
        groups.remainder().chunks_exact(width).for_each(|row| visit(row[index].to_f64()));
    }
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

    pub fn is_in_first_pass(&self) -> bool {
        self.pass.totals.is_some()
    }

    pub fn is_searching(&self) -> bool {
        !self.pass.brackets.is_empty()
    }

    pub fn totals(&self) -> &Totals {
        &self.totals
    }

    pub fn add_rows(&mut self, rows: u64, moments: Moments) {
        if let Some(totals) = &mut self.pass.totals {
            totals.merge(Totals { moments, rows, ..Totals::default() });
        }
    }

    pub fn count_masked(&mut self) {
        if let Some(totals) = &mut self.pass.totals {
            totals.masked += 1;
        }
    }

    /// Takes values into the search for quantiles, which passes over any that are not finite.
    #[inline(never)]
    pub fn search<T: Element>(&mut self, cells: Cells<'_, T>) {
        if let (Some(totals), [whole]) = (&mut self.pass.totals, &mut self.pass.brackets[..]) {
            let (mut observe, mut bits_used) = (whole.observer(), 0);
            cells.for_each(|value| {
                bits_used |= value.to_bits();
                observe(value);
            });
            totals.bits_used |= bits_used;
            return;
        }
        // Fetching a cell costs more than passing it over, so two brackets share each fetch.
        let mut observers = self.pass.brackets.iter_mut().map(Bracket::observer);
        while let Some(mut first) = observers.next() {
            match observers.next() {
                Some(mut second) => cells.for_each(|value| {
                    first(value);
                    second(value);
                }),
                None => cells.for_each(first),
            }
        }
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
    pub fn non_finite(&self) -> u64 {
        self.rows - self.masked - self.moments.count
    }

    fn merge(&mut self, other: Self) {
        self.moments.merge(other.moments);
        self.rows += other.rows;
        self.masked += other.masked;
        self.bits_used |= other.bits_used;
    }
}
