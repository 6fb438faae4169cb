//! A linear preference for each user, learned by policy gradient at two speeds.

mod choice;
mod matrix;
mod tiles;

use serde::Deserialize;
use tensormill_sdk::user_state::{Feedback, Query, Ranking, Rule, State};
use tensormill_sdk::{Error, Result, Rng};

/// A reward that is nearer than this to the expected one teaches nothing.
const LEAST_ADVANTAGE: f64 = 1e-6;

/// The rule's parameters. `docs/users.md` gives the formulas.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Parameters {
    beta_long: f32,
    beta_short: f32,
    eta_long: f64,
    eta_short: f64,
    tau: f64,
    alpha: f64,
    decay: f64,
}

impl Default for Parameters {
    fn default() -> Self {
        Self {
            beta_long: 2.0,
            beta_short: 5.0,
            eta_long: 0.01,
            eta_short: 0.05,
            tau: 1.0,
            alpha: 0.05,
            decay: 0.1,
        }
    }
}

/// The built-in rule.
pub struct PolicyGradient {
    parameters: Parameters,
    k: usize,
}

tensormill_sdk::export_user_state!(PolicyGradient);

impl Rule for PolicyGradient {
    type Config = Parameters;

    fn new(parameters: Parameters, k: usize) -> Result<Self> {
        let Parameters { eta_long, eta_short, tau, alpha, decay, .. } = parameters;
        require(tau > 0.0, "`tau` must be above 0")?;
        require(eta_long.min(eta_short) >= 0.0, "`eta_long` and `eta_short` cannot be negative")?;
        require((0.0..=1.0).contains(&alpha), "`alpha` must be from 0 to 1")?;
        require((0.0..=1.0).contains(&decay), "`decay` must be from 0 to 1")?;
        Ok(Self { parameters, k })
    }

    fn start(&self, sum: &[f64], count: u64) -> Result<State> {
        let z_long = sum.iter().map(|sum| (sum / count.max(1) as f64) as f32).collect();
        Ok(State { z_long, ..self.blank() })
    }

    fn rank(&self, Query { state, candidates, base, count, seed }: Query) -> Result<Ranking> {
        let Parameters { beta_long, beta_short, tau, .. } = self.parameters;
        let (mut preference, mut scores) = (state.z_long, base);
        blend(&mut preference, beta_long, &state.z_short, beta_short);
        let add = if self.fits_tiles() { tiles::add_products } else { matrix::add_products };
        add(&mut scores, &candidates, &preference);
        require(all_finite(&scores), "a score is too large for float32")?;

        let best =
            f64::from(scores.iter().copied().fold(f32::MIN, |a, b| if b > a { b } else { a }));
        let logit = |&score: &f32| ((f64::from(score) - best) / tau) as f32;
        let logits = Vec::from_iter(scores.iter().map(logit));
        let chosen = match seed {
            Some(seed) => choice::draw(&logits, count as usize, Rng::new(seed)),
            None => choice::best(&scores, count as usize),
        };
        Ok(Ranking { chosen, scores, probabilities: choice::softmax(&logits) })
    }

    fn learn(&self, feedback: Feedback) -> Result<State> {
        let Feedback { mut state, candidates, mut chosen, probabilities, reward, gate } = feedback;
        let Parameters { eta_long, eta_short, tau, alpha, decay, .. } = self.parameters;
        let advantage = gate * (reward - state.reward_ma);
        if advantage.abs() < LEAST_ADVANTAGE || chosen.is_empty() {
            return Ok(state);
        }
        chosen.sort_unstable();
        chosen.dedup();

        // The mean of the chosen less the expected candidate, in one pass over the candidates.
        let mut weights = probabilities;
        weights.iter_mut().for_each(|weight| *weight = -*weight);
        chosen.iter().for_each(|&at| weights[at as usize] += 1.0 / chosen.len() as f32);
        let sum = if self.fits_tiles() { tiles::weighted_sum } else { matrix::weighted_sum };
        let direction = sum(&candidates, &weights, self.k);

        let step = |rate: f64| (rate * advantage / tau) as f32;
        blend(&mut state.z_long, 1.0, &direction, step(eta_long));
        blend(&mut state.z_short, (1.0 - decay) as f32, &direction, step(eta_short));
        state.reward_ma = (1.0 - alpha) * state.reward_ma + alpha * reward;
        let is_finite = all_finite(&state.z_long) && all_finite(&state.z_short);
        require(is_finite, "the update is too large for float32")?;
        Ok(state)
    }

    fn end_visit(&self, state: State) -> Result<State> {
        Ok(State { z_short: vec![0.0; self.k], ..state })
    }

    fn reset(&self, _: State) -> Result<State> {
        Ok(self.blank())
    }
}

impl PolicyGradient {
    fn fits_tiles(&self) -> bool {
        self.k.is_multiple_of(tiles::WIDTH)
    }

    fn blank(&self) -> State {
        State { z_long: vec![0.0; self.k], z_short: vec![0.0; self.k], reward_ma: 0.0 }
    }
}

fn blend(target: &mut [f32], own_weight: f32, other: &[f32], other_weight: f32) {
    target.iter_mut().zip(other).for_each(|(x, y)| *x = own_weight * *x + other_weight * y);
}

/// With no early exit, so that it vectorizes.
fn all_finite(values: &[f32]) -> bool {
    values.iter().fold(true, |all, value| all & value.is_finite())
}

fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::new(otherwise)) }
}
