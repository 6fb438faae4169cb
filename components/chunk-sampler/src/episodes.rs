//! Which episodes take part.

use tensormill_sdk::{Error, Result, Rng};

use crate::{Config, Part};

/// The chosen episodes on the wanted side of the split, ascending.
pub fn choose(config: &Config, total: u64) -> Result<Vec<u64>> {
    let mut is_chosen = vec![config.episodes.is_none(); total as usize];
    for &(start, stop) in config.episodes.iter().flatten() {
        if stop > total {
            let missing = start.max(total);
            return Err(Error::new(format!("there is no episode {missing} among {total}")));
        }
        is_chosen[start.min(stop) as usize..stop as usize].fill(true);
    }
    let mut episodes = Vec::from_iter(0..total);
    // All episodes are split, so that choosing some moves no other across.
    if config.validation > 0.0 {
        episodes = split(episodes, config)?;
    }
    episodes.retain(|&episode| is_chosen[episode as usize]);
    if config.validation > 0.0 && episodes.is_empty() {
        let (side, fraction) = match config.part {
            Part::Train => ("all of the chosen episodes are", "smaller"),
            Part::Validation => ("none of the chosen episodes is", "larger"),
        };
        return Err(Error::new(format!(
            "{side} held out; choose more, a {fraction} validation fraction, or another split_seed"
        )));
    }
    Ok(episodes)
}

/// Holds out the rounded fraction, but leaves each side at least one episode.
fn split(mut episodes: Vec<u64>, config: &Config) -> Result<Vec<u64>> {
    let count = episodes.len();
    if count < 2 {
        return Err(Error::new(format!("a split by episode needs 2 episodes, and has {count}")));
    }
    let mut held_out = ((count as f64 * config.validation).round() as usize).clamp(1, count - 1);
    let mut rng = Rng::new(config.split_seed);
    let mut left = count;
    // Selection sampling, which keeps the episodes in order.
    episodes.retain(|_| {
        let is_held_out = rng.below(left as u64) < held_out as u64;
        left -= 1;
        held_out -= usize::from(is_held_out);
        is_held_out == (config.part == Part::Validation)
    });
    Ok(episodes)
}

/// The number of frames in each of `episodes`.
pub fn lengths(episodes: &[u64], ends: &[u64]) -> Vec<u64> {
    let start = |episode: usize| episode.checked_sub(1).map_or(0, |earlier| ends[earlier]);
    episodes.iter().map(|&episode| ends[episode as usize] - start(episode as usize)).collect()
}
