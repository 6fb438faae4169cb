//! Interleaves sources so that every stretch of an epoch has each one's share.
//!
//! A source with `c` draws in an epoch makes its `j`th at a random time between `j / c` and
//! `(j + 1) / c`. The epoch is all draws in the order of their times. For a given seed, that order is
//! part of the compatibility promise.

use serde::Deserialize;
use tensormill_sdk::mixer::{Mixer, Plan, Source};
use tensormill_sdk::{Error, Result, Rng, export_mixer};

/// The options of the built-in mixer.
#[derive(Deserialize)]
pub struct Config {
    seed: u64,
    shuffle: bool,
    positions: u64,
}

/// The built-in mixer.
pub struct Interleaver {
    config: Config,
    /// Each source's draws in an epoch.
    counts: Vec<u64>,
}

export_mixer!(Interleaver);

/// Rounds each share down, and gives what is left over to those that have lost the most.
fn counts(sources: &[Source], positions: u64) -> Vec<u64> {
    let exact = Vec::from_iter(sources.iter().map(|source| source.share * positions as f64));
    let mut counts = Vec::from_iter(exact.iter().map(|&count| count as u64));
    let mut order = Vec::from_iter(0..sources.len());
    order.sort_by(|&a, &b| exact[b].fract().total_cmp(&exact[a].fract()));
    let left = positions.saturating_sub(counts.iter().sum());
    order.into_iter().take(left as usize).for_each(|source| counts[source] += 1);
    counts
}

/// A draw's time as bits, its source and its number.
type Draw = (u64, u32, u64);

/// Sorts in linear time, since only about one draw has the same `place` as another.
fn in_order(draws: &[Draw], place: impl Fn(f64) -> usize) -> Vec<Draw> {
    let bucket = |draw: &Draw| place(f64::from_bits(draw.0)).min(draws.len() - 1);
    let (mut starts, mut sorted) = (vec![0; draws.len() + 1], vec![(0, 0, 0); draws.len()]);
    draws.iter().for_each(|draw| starts[bucket(draw) + 1] += 1);
    (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
    for draw in draws {
        let mut at = starts[bucket(draw)];
        starts[bucket(draw)] += 1;
        // An earlier bucket holds only earlier draws or zeros, and so ends the search.
        while at > 0 && sorted[at - 1] > *draw {
            sorted[at] = sorted[at - 1];
            at -= 1;
        }
        sorted[at] = *draw;
    }
    sorted
}

impl Mixer for Interleaver {
    type Config = Config;

    fn new(config: Config, sources: &[Source]) -> Result<Self> {
        let counts = counts(sources, config.positions);
        if let Some(source) = counts.iter().position(|&count| count == 0) {
            return Err(Error::new(format!(
                "source {source} would get none of an epoch's {} samples; raise its weight",
                config.positions
            )));
        }
        Ok(Self { config, counts })
    }

    fn plan_epoch(&self, epoch: u64, first: u64, count: u32) -> Result<Plan> {
        let Config { seed, shuffle, positions } = self.config;
        let end = first.checked_add(count.into()).filter(|&end| end <= positions);
        let end =
            end.ok_or_else(|| Error::new(format!("an epoch has only {positions} samples")))?;
        // By any time, each source is less than one draw from its share.
        let margin = self.counts.len() as f64 + 1.0;
        let [from, to] =
            [first as f64 - margin, end as f64 + margin].map(|it| it / positions as f64);
        let (mut earlier, mut draws) = (0, Vec::new());
        for (source, &total) in (0u32..).zip(&self.counts) {
            let (rng, rate) = (Rng::new(seed).fork(epoch).fork(source.into()), total as f64);
            let start = ((from * rate) as u64).saturating_sub(1);
            earlier += start;
            for draw in start..total.min((to * rate) as u64 + 2) {
                let time =
                    (draw as f64 + if shuffle { rng.fork(draw).uniform() } else { 0.5 }) / rate;
                if time < from {
                    earlier += 1;
                } else if time < to {
                    draws.push((time.to_bits(), source, draw));
                }
            }
        }
        let start = from.max(0.0);
        let draws = in_order(&draws, |time| ((time - start) * positions as f64) as usize);
        // Draws go on from epoch to epoch, so that all of a large source is seen in time.
        let of_all_epochs = |&(_, source, draw): &Draw| {
            (source, epoch.wrapping_mul(self.counts[source as usize]).wrapping_add(draw))
        };
        let wanted = draws.iter().skip((first - earlier) as usize).take(count as usize);
        let (sources, draws) = wanted.map(of_all_epochs).unzip();
        Ok(Plan { sources, draws })
    }
}
