//! A user-state rule that does wrong on request, for tests of hosts. It is not embedded in any.
//!
//! With no fault it is a rule of its own: users start at 1, and each reward is added to `z_long`.

use std::cell::Cell;

use serde::Deserialize;
use tensormill_sdk::Result;
use tensormill_sdk::user_state::{Feedback, Query, Ranking, Rule, State};

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
enum Fault {
    #[default]
    None,
    ShortState,
    NanState,
    InfiniteAverage,
    ShortScores,
    NanScore,
    NegativeProbability,
    TooFewChosen,
    AbsentChosen,
    RepeatedChosen,
    KeepsState,
    Panic,
    Loop,
}

#[derive(Deserialize)]
struct Config {
    #[serde(default)]
    fault: Fault,
}

struct Misruling {
    fault: Fault,
    k: usize,
    calls: Cell<f32>,
}

tensormill_sdk::export_user_state!(Misruling);

impl Rule for Misruling {
    type Config = Config;

    fn new(config: Config, k: usize) -> Result<Self> {
        Ok(Self { fault: config.fault, k, calls: Cell::new(0.0) })
    }

    fn start(&self, _: &[f64], _: u64) -> Result<State> {
        Ok(State { z_long: vec![1.0; self.k], z_short: vec![0.0; self.k], reward_ma: 0.0 })
    }

    fn rank(&self, query: Query) -> Result<Ranking> {
        let (mut scores, mut chosen) = (query.base, Vec::from_iter(0..query.count));
        let mut probabilities = vec![1.0 / scores.len() as f32; scores.len()];
        match self.fault {
            Fault::ShortScores => scores.truncate(1),
            Fault::NanScore => scores[0] = f32::NAN,
            Fault::NegativeProbability => probabilities[0] = -0.5,
            Fault::TooFewChosen => chosen.truncate(1),
            Fault::AbsentChosen => chosen[0] = scores.len() as u32,
            Fault::RepeatedChosen => chosen.fill(0),
            Fault::KeepsState => scores[0] += self.calls.replace(self.calls.get() + 1.0),
            _ => {}
        }
        Ok(Ranking { chosen, scores, probabilities })
    }

    fn learn(&self, Feedback { mut state, reward, .. }: Feedback) -> Result<State> {
        self.calls.set(self.calls.get() + 1.0);
        state.z_long.iter_mut().for_each(|value| *value += reward as f32);
        match self.fault {
            Fault::ShortState => state.z_short.truncate(self.k - 1),
            Fault::NanState => state.z_long[0] = f32::NAN,
            Fault::InfiniteAverage => state.reward_ma = f64::INFINITY,
            Fault::Panic => panic!("as requested"),
            Fault::Loop => loop {
                std::hint::black_box(());
            },
            _ => {}
        }
        Ok(state)
    }

    fn end_visit(&self, state: State) -> Result<State> {
        Ok(state)
    }

    fn reset(&self, _: State) -> Result<State> {
        self.start(&[], 0)
    }
}
