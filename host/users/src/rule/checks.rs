//! What a rule may be asked, and what it may answer.

use crate::{Feedback, Query, Ranking, check_values};
use tensormill_core::text::counted;

type Checked<T = ()> = Result<T, String>;

/// How many candidates there are.
fn rows(candidates: &[f32], k: usize) -> Checked<usize> {
    if !candidates.len().is_multiple_of(k) {
        let values = counted(candidates.len() as u64, "value");
        return Err(format!("the candidates have {values}, which is no multiple of k = {k}"));
    }
    Ok(candidates.len() / k)
}

pub fn query(query: &Query<'_>, k: usize) -> Checked {
    let rows = rows(query.candidates, k)?;
    query.base.map_or(Ok(()), |base| check_values("base", base, rows))
}

pub fn feedback(feedback: &Feedback<'_>, k: usize) -> Checked {
    let rows = rows(feedback.candidates, k)?;
    probabilities(feedback.probabilities, rows)?;
    indexes(feedback.chosen, rows)?;
    let numbers = [("reward", feedback.reward), ("gate", feedback.gate)];
    let odd = numbers.into_iter().find(|(_, number)| !number.is_finite());
    odd.map_or(Ok(()), |(name, number)| Err(format!("the {name} is {number}")))
}

/// This takes as long as ranking does, so it is only asked in order to explain a failure.
pub fn finite_candidates(candidates: &[f32], k: usize) -> Checked {
    let mut rows = candidates.chunks(k).enumerate();
    rows.try_for_each(|(at, row)| check_values(&format!("candidates[{at}]"), row, k))
}

pub fn ranking(ranking: &Ranking, rows: usize, count: usize) -> Checked {
    check_values("scores", &ranking.scores, rows)?;
    probabilities(&ranking.probabilities, rows)?;
    if ranking.chosen.len() != count {
        return Err(format!("it chose {}, not {count}", ranking.chosen.len()));
    }
    indexes(&ranking.chosen, rows)?;
    let mut is_taken = vec![false; rows];
    let mut chosen = ranking.chosen.iter();
    let repeated = chosen.find(|&&at| std::mem::replace(&mut is_taken[at as usize], true));
    repeated.map_or(Ok(()), |at| Err(format!("candidate {at} is chosen twice")))
}

fn probabilities(values: &[f32], rows: usize) -> Checked {
    check_values("probabilities", values, rows)?;
    let odd = values.iter().position(|value| !(0.0..=1.0).contains(value));
    odd.map_or(Ok(()), |at| Err(format!("probabilities[{at}] is {}, not from 0 to 1", values[at])))
}

fn indexes(chosen: &[u32], rows: usize) -> Checked {
    let absent = chosen.iter().find(|&&at| at as usize >= rows);
    absent.map_or(Ok(()), |at| Err(format!("candidate {at} is chosen, but there are only {rows}")))
}
