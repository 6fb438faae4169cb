//! The user-state role, as calls into wasmtime.

use crate::{Feedback, Population, Query, Ranking, UserState};
use tensormill_core::Result;
use wasmtime::component::ResourceAny;

use super::bindings::user_state as wit;
use tensormill_sandbox::{Instance, Interface, Plugin, Policy};

/// One instance of a rule. `wit/user-state.wit` documents each call.
///
/// Its answers are not checked, and the states among them have no id.
pub struct RuleInstance {
    instance: Instance,
    guest: wit::Guest,
    resource: ResourceAny,
}

impl RuleInstance {
    /// Compiles the plugin if need be.
    pub fn new(plugin: &Plugin, policy: &Policy, config: &str, k: u32) -> Result<Self> {
        let (mut instance, guest) =
            policy.instantiate(plugin, Interface::UserState, |compiled, store, exports| {
                wit::GuestIndices::new(compiled)?.load(store, exports)
            })?;
        let resource = instance.ask(async |s| guest.rule().call_create(s, config, k).await)?;
        Ok(Self { instance, guest, resource })
    }

    pub fn start(&mut self, Population { sum, count }: &Population) -> Result<UserState> {
        let rule = self.guest.rule();
        self.instance.ask(async |s| rule.call_start(s, self.resource, sum, *count).await).map(lift)
    }

    /// Each query must have its `base`, and a `count` that fits.
    pub fn rank(&mut self, queries: &[(&UserState, Query<'_>)]) -> Result<Vec<Ranking>> {
        let queries = Vec::from_iter(queries.iter().map(|(state, query)| wit::Query {
            state: lower(state),
            candidates: query.candidates,
            base: query.base.unwrap_or_default(),
            count: query.count as u32,
            seed: query.seed,
        }));
        let rule = self.guest.rule();
        let rankings =
            self.instance.ask(async |s| rule.call_rank(s, self.resource, &queries).await)?;
        let lift = |wit::Ranking { chosen, scores, probabilities }| Ranking {
            chosen,
            scores,
            probabilities,
        };
        Ok(rankings.into_iter().map(lift).collect())
    }

    pub fn learn(&mut self, feedback: &[(&UserState, Feedback<'_>)]) -> Result<Vec<UserState>> {
        let feedback = Vec::from_iter(feedback.iter().map(|(state, feedback)| {
            let Feedback { candidates, chosen, probabilities, reward, gate } = *feedback;
            wit::Feedback { state: lower(state), candidates, chosen, probabilities, reward, gate }
        }));
        let rule = self.guest.rule();
        let states =
            self.instance.ask(async |s| rule.call_learn(s, self.resource, &feedback).await);
        states.map(lift_all)
    }

    pub fn end_visit(&mut self, states: &[UserState]) -> Result<Vec<UserState>> {
        let (rule, states) = (self.guest.rule(), Vec::from_iter(states.iter().map(lower)));
        let states =
            self.instance.ask(async |s| rule.call_end_visit(s, self.resource, &states).await);
        states.map(lift_all)
    }

    pub fn reset(&mut self, states: &[UserState]) -> Result<Vec<UserState>> {
        let (rule, states) = (self.guest.rule(), Vec::from_iter(states.iter().map(lower)));
        self.instance.ask(async |s| rule.call_reset(s, self.resource, &states).await).map(lift_all)
    }
}

fn lower(state: &UserState) -> wit::StateParam<'_> {
    wit::StateParam { z_long: &state.z_long, z_short: &state.z_short, reward_ma: state.reward_ma }
}

fn lift(wit::StateResult { z_long, z_short, reward_ma }: wit::StateResult) -> UserState {
    UserState { user_id: String::new(), z_long, z_short, reward_ma }
}

fn lift_all(states: Vec<wit::StateResult>) -> Vec<UserState> {
    states.into_iter().map(lift).collect()
}
