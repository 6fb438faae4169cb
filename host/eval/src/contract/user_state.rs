//! A user-state rule answers within bounds, repeatably, and the same in a batch as alone.

use anyhow::{Result, ensure};
use tensormill::front::sha256;
use tensormill::front::text::{self, grouped};
use tensormill::users::{Feedback, Population, Query, Ranking};
use tensormill::{Host, Interface, Plugin, UserRule, UserState};

use crate::Case;
use crate::case::Recording;
use crate::report::Checks;

const K: usize = 256;
const CANDIDATES: usize = 64;
const USERS: usize = 4;
const STEPS: usize = 10;

/// Each step's rankings, and the states after it.
type History = Vec<(Vec<Ranking>, Vec<UserState>)>;

/// Runs a case on simulated users. Returns what there is to record, if the plugin ran.
pub fn check(
    plugin: &Plugin,
    case: &Case,
    host: &Host,
    update: bool,
    checks: &mut Checks<'_>,
) -> Result<Option<Recording>> {
    ensure!(
        [&case.dataset, &case.recipe, &case.expected, &case.reference]
            .iter()
            .all(|it| it.is_none()),
        "case '{}': a user-state rule takes no dataset, recipe, expected or reference",
        case.name
    );
    let new_rule = |plugin: &Plugin| {
        let host = host.clone().component(Interface::UserState.name(), plugin.clone())?;
        UserRule::with(K, &case.config, &host)
    };
    let metered = plugin.with_new_usage();
    let first_run = || {
        let rule = new_rule(&metered)?;
        Ok((hash(&simulate(&rule, USERS)?), rule))
    };
    let Some((digest, rule)) = checks.needs("runs as it declares", first_run)? else {
        return Ok(None);
    };
    let (fuel, memory) = (metered.usage().fuel(), metered.usage().peak_memory());

    checks.check("same bits on a second run", || {
        ensure!(hash(&simulate(&new_rule(plugin)?, USERS)?) == digest, "the two runs differ");
        ensure!(hash(&simulate(&rule, USERS)?) == digest, "it keeps state between calls");
        Ok(())
    });
    checks.check("same bits alone as in a batch", || {
        let alone = hash(&simulate(&new_rule(plugin)?, 1)?);
        ensure!(alone == digest, "a user's result depends on the others in the call");
        Ok(())
    });
    checks.check("takes one candidate or none", || {
        let (rule, state) = (new_rule(plugin)?, UserState::zeros("user", K));
        for candidates in [numbers(0, K), Vec::new()] {
            let ranking = rule.rank(&state, Query::new(&candidates))?;
            rule.learn(&state, Feedback::new(&candidates, &ranking, 1.0))?;
        }
        Ok(())
    });
    if let Some(wanted) = case.digest.as_ref().filter(|_| !update) {
        checks.check("digest", || {
            ensure!(wanted.eq_ignore_ascii_case(&digest), "{digest}, expected {wanted}");
            Ok(())
        });
    }
    checks.budget("fuel", fuel, case.fuel, grouped);
    checks.budget("memory", memory, case.memory()?, text::bytes);
    Ok(Some(Recording::of_digest(digest)))
}

/// Takes users through every call of the interface, `batch` of them at a time.
fn simulate(rule: &UserRule, batch: usize) -> Result<History> {
    let start = |user: usize| {
        let sum = numbers(user, K).into_iter().map(|value| f64::from(value) * user as f64);
        rule.start("user", &Population { sum: sum.collect(), count: user as u64 })
    };
    let mut states = (0..USERS).map(start).collect::<Result<Vec<_>, _>>()?;
    let mut history = vec![(Vec::new(), states.clone())];
    for step in 0..STEPS {
        let (candidates, base) = (numbers(step, CANDIDATES * K), numbers(step, CANDIDATES));
        let seed = (step % 2 == 1).then_some(step as u64);
        let query = Query { base: Some(&base), seed, ..Query::new(&candidates) };
        let mut rankings = Vec::new();
        for states in states.chunks_mut(batch) {
            let ranked = rule.rank_many(&Vec::from_iter(states.iter().map(|it| (it, query))))?;
            let reward = |ranking| Feedback::new(&candidates, ranking, (step % 3) as f64 - 0.5);
            let feedback = Vec::from_iter(states.iter().zip(ranked.iter().map(reward)));
            let learned = rule.learn_many(&feedback)?;
            states.clone_from_slice(&learned);
            rankings.extend(ranked);
        }
        history.push((rankings, states.clone()));
    }
    for change in [UserRule::end_visit, UserRule::reset] {
        let changed = states.chunks(batch).map(|states| change(rule, states));
        history.push((Vec::new(), changed.collect::<Result<Vec<_>, _>>()?.concat()));
    }
    Ok(history)
}

/// Fixed numbers between -1/8 and 1/8, from Knuth's linear congruence.
fn numbers(seed: usize, len: usize) -> Vec<f32> {
    let step = |state: u64| state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
    let states = std::iter::successors(Some(step(seed as u64)), |&state| Some(step(state)));
    states.take(len).map(|state| f32::from((state >> 48) as i16) / 262_144.0).collect()
}

/// The SHA-256 of every number, little-endian and in order.
fn hash(history: &History) -> String {
    let mut bytes = Vec::new();
    for (rankings, states) in history {
        for Ranking { chosen, scores, probabilities } in rankings {
            bytes.extend(chosen.iter().flat_map(|index| index.to_le_bytes()));
            bytes.extend(scores.iter().chain(probabilities).flat_map(|value| value.to_le_bytes()));
        }
        for UserState { z_long, z_short, reward_ma, .. } in states {
            bytes.extend(z_long.iter().chain(z_short).flat_map(|value| value.to_le_bytes()));
            bytes.extend(reward_ma.to_le_bytes());
        }
    }
    sha256(&bytes)
}
