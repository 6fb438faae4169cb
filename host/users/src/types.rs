//! A user's state, and what a rule is asked about it.

use tensormill_core::{Error, Result, text};

/// What is known of one user.
#[derive(Clone, Debug, PartialEq)]
pub struct UserState {
    /// Any text of 1 to [`MOST_ID_BYTES`](Self::MOST_ID_BYTES) bytes without a NUL.
    pub user_id: String,
    /// The lasting preference.
    pub z_long: Vec<f32>,
    /// The preference in this visit.
    pub z_short: Vec<f32>,
    /// The moving average of the user's rewards.
    pub reward_ma: f64,
}

impl UserState {
    /// The longest id.
    pub const MOST_ID_BYTES: usize = 1024;
    /// The longest vector.
    pub const LARGEST_K: usize = 1 << 20;

    /// A state of zeros.
    pub fn zeros(user_id: &str, k: usize) -> Self {
        Self {
            user_id: user_id.into(),
            z_long: vec![0.0; k],
            z_short: vec![0.0; k],
            reward_ma: 0.0,
        }
    }

    /// Refuses a length that vectors cannot have.
    pub(crate) fn check_k(k: usize) -> Result<()> {
        if (1..=Self::LARGEST_K).contains(&k) {
            return Ok(());
        }
        let largest = text::grouped(Self::LARGEST_K as u64);
        Err(Error::usage(format!("k must be from 1 to {largest}, not {k}")))
    }

    /// Refuses an id that could not be stored and exported.
    pub(crate) fn check_id(id: &str) -> Result<()> {
        Err(Error::usage(match id.len() {
            0 => "a user's id cannot be empty".into(),
            len if len > Self::MOST_ID_BYTES => {
                format!("a user's id can have {} bytes, and one has {len}", Self::MOST_ID_BYTES)
            }
            _ if id.contains('\0') => format!("a user's id cannot hold NUL, as {id:?} does"),
            _ => return Ok(()),
        }))
    }

    /// Refuses a bad id, vectors of another length than `k`, and numbers that are not finite.
    pub fn check(&self, k: usize) -> Result<()> {
        Self::check_id(&self.user_id)?;
        self.check_numbers(k).map_err(|cause| self.refuse(&cause))
    }

    /// What is wrong with its numbers, if anything.
    pub(crate) fn check_numbers(&self, k: usize) -> Result<(), String> {
        check_values("z_long", &self.z_long, k)?;
        check_values("z_short", &self.z_short, k)?;
        match self.reward_ma.is_finite() {
            true => Ok(()),
            false => Err(format!("reward_ma is {}", self.reward_ma)),
        }
    }

    /// The error for bad input that concerns this user.
    pub(crate) fn refuse(&self, cause: &str) -> Error {
        Error::usage(format!("user '{}': {cause}", self.user_id))
    }
}

/// Says what is wrong unless there are `len` values, all finite.
pub fn check_values(name: &str, values: &[f32], len: usize) -> Result<(), String> {
    if values.len() != len {
        return Err(format!(
            "{name} has {}, not {len}",
            text::counted(values.len() as u64, "value")
        ));
    }
    // With no early exit, the usual case vectorizes.
    if values.iter().fold(true, |all, value| all & value.is_finite()) {
        return Ok(());
    }
    let odd = values.iter().enumerate().find(|(_, value)| !value.is_finite());
    odd.map_or(Ok(()), |(at, value)| Err(format!("{name}[{at}] is {value}")))
}

/// The stored users, as a new one's start depends on them.
#[derive(Clone, Debug, PartialEq)]
pub struct Population {
    /// The sum of the users' `z_long`.
    pub sum: Vec<f64>,
    /// How many there are.
    pub count: u64,
}

/// A request to choose among candidates.
#[derive(Clone, Copy, Debug)]
pub struct Query<'a> {
    /// One vector of `k` values for each candidate, joined.
    pub candidates: &'a [f32],
    /// Each candidate's score before the user is considered. Zeros, if unset.
    pub base: Option<&'a [f32]>,
    /// How many to choose, if there are that many.
    pub count: usize,
    /// With a seed the choice is drawn without replacement, and without one it is the best.
    pub seed: Option<u64>,
}

impl<'a> Query<'a> {
    /// Asks for the best five.
    pub fn new(candidates: &'a [f32]) -> Self {
        Self { candidates, base: None, count: 5, seed: None }
    }
}

/// The answer to a [`Query`].
#[derive(Clone, Debug, PartialEq)]
pub struct Ranking {
    /// The indexes of the chosen candidates, the first choice first.
    pub chosen: Vec<u32>,
    /// Each candidate's score.
    pub scores: Vec<f32>,
    /// Each candidate's chance of being drawn first.
    pub probabilities: Vec<f32>,
}

/// How a choice turned out.
#[derive(Clone, Copy, Debug)]
pub struct Feedback<'a> {
    /// The query's candidates.
    pub candidates: &'a [f32],
    /// The indexes of the candidates that earned the reward.
    pub chosen: &'a [u32],
    /// The ranking's probabilities.
    pub probabilities: &'a [f32],
    /// How good the outcome was.
    pub reward: f64,
    /// How much of the outcome is put down to the choice.
    pub gate: f64,
}

impl<'a> Feedback<'a> {
    /// A reward that is put down wholly to all that a ranking chose.
    pub fn new(candidates: &'a [f32], ranking: &'a Ranking, reward: f64) -> Self {
        let Ranking { chosen, probabilities, .. } = ranking;
        Self { candidates, chosen, probabilities, reward, gate: 1.0 }
    }
}
