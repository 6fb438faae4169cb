//! The user-state role: ranking candidates for a user, and learning from rewards.

use serde::de::DeserializeOwned;

use crate::Result;
use crate::bindings::user_state::exports::tensormill::data::user_state as wit;
use crate::error::parse_config;
use crate::log::report_panics;
pub use wit::{Feedback, Query, Ranking, State};

/// A rule for one user at a time. The host has checked all lengths and indexes.
pub trait Rule: Sized + 'static {
    /// The rule's parameters.
    type Config: DeserializeOwned;

    /// A rule for vectors of length `k`.
    fn new(config: Self::Config, k: usize) -> Result<Self>;

    /// The state of a new user. `sum` adds up the `z_long` of the `count` stored users.
    fn start(&self, sum: &[f64], count: u64) -> Result<State>;

    /// Scores candidates and chooses among them.
    fn rank(&self, query: Query) -> Result<Ranking>;

    /// The state after a reward.
    fn learn(&self, feedback: Feedback) -> Result<State>;

    /// The state after its user's visit has ended.
    fn end_visit(&self, state: State) -> Result<State>;

    /// The state after all that was learned is forgotten.
    fn reset(&self, state: State) -> Result<State>;
}

/// Makes a [`Rule`] the component's export.
#[macro_export]
macro_rules! export_user_state {
    ($rule:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Export = $crate::user_state::Export<$rule>;
            $crate::bindings::user_state::export!(Export with_types_in $crate::bindings::user_state);
        };
        #[cfg(not(target_arch = "wasm32"))]
        const _: Option<$crate::user_state::Export<$rule>> = None;
    };
}

#[doc(hidden)]
pub struct Export<R>(R);

impl<R: Rule> wit::Guest for Export<R> {
    type Rule = Self;
}

impl<R: Rule> wit::GuestRule for Export<R> {
    fn create(config: String, k: u32) -> Result<wit::Rule> {
        report_panics();
        Ok(wit::Rule::new(Self(R::new(parse_config(&config)?, k as usize)?)))
    }

    fn start(&self, sum: Vec<f64>, count: u64) -> Result<State> {
        self.0.start(&sum, count)
    }

    fn rank(&self, queries: Vec<Query>) -> Result<Vec<Ranking>> {
        queries.into_iter().map(|query| self.0.rank(query)).collect()
    }

    fn learn(&self, feedback: Vec<Feedback>) -> Result<Vec<State>> {
        feedback.into_iter().map(|feedback| self.0.learn(feedback)).collect()
    }

    fn end_visit(&self, states: Vec<State>) -> Result<Vec<State>> {
        states.into_iter().map(|state| self.0.end_visit(state)).collect()
    }

    fn reset(&self, states: Vec<State>) -> Result<Vec<State>> {
        states.into_iter().map(|state| self.0.reset(state)).collect()
    }
}
