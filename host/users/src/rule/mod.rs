//! The component in the `user-state` role, with its inputs and answers checked.

mod bindings;
mod checks;
mod instance;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::{Feedback, Population, Query, Ranking, UserState};
use serde_json::{Map, Value};
use tensormill_core::{Error, Fault, Result};
use tensormill_sandbox::{Interface, Plugin};

use self::instance::RuleInstance;
use tensormill_sandbox::Sandbox;

/// Ranks candidates for users and computes their next states, in the sandbox. It stores nothing.
///
/// Clones and threads share its instances. One that fails is replaced, so the rule stays usable.
#[derive(Clone)]
pub struct UserRule(Arc<Inner>);

struct Inner {
    k: usize,
    config: String,
    plugin: Plugin,
    host: Sandbox,
    idle: Mutex<Vec<RuleInstance>>,
}

impl UserRule {
    /// The built-in rule with its default parameters, for vectors of length `k`.
    pub fn new(k: usize) -> Result<Self> {
        Self::with(k, &Map::new(), &Sandbox::default())
    }

    /// The host's `user-state` component, with this configuration.
    pub fn with(k: usize, config: &Map<String, Value>, host: &Sandbox) -> Result<Self> {
        UserState::check_k(k)?;
        let plugin = host.playing(Interface::UserState)?;
        let is_replaced = host.replacements.contains_key(Interface::UserState.name());
        let (is_default, config) = (config.is_empty(), Value::from(config.clone()).to_string());
        let rule =
            Self(Arc::new(Inner { k, config, plugin, host: host.clone(), idle: <_>::default() }));
        // The plain built-in has nothing to refuse, so a store that never needs it never compiles it.
        if is_replaced || !is_default {
            rule.prepare()?;
        }
        Ok(rule)
    }

    /// The length of every vector.
    pub fn k(&self) -> usize {
        self.0.k
    }

    /// Whether an instance is waiting, so that the next call need not compile or start one.
    pub fn has_idle_instance(&self) -> bool {
        !self.idle().is_empty()
    }

    /// The state that a new user gets beside these stored ones.
    pub fn start(&self, user_id: &str, population: &Population) -> Result<UserState> {
        let like = UserState::zeros(user_id, self.k());
        like.check(self.k())?;
        if population.sum.len() != self.k() || !population.sum.iter().all(|sum| sum.is_finite()) {
            return Err(like.refuse("the population's sum is not k finite numbers"));
        }
        self.call(|rule| self.checked_state(rule.start(population)?, &like))
    }

    /// Scores candidates for a user, and chooses among them.
    pub fn rank(&self, state: &UserState, query: Query<'_>) -> Result<Ranking> {
        Ok(self.rank_many(&[(state, query)])?.remove(0))
    }

    /// Like [`rank`](Self::rank) for each pair, in one call into the sandbox.
    pub fn rank_many(&self, queries: &[(&UserState, Query<'_>)]) -> Result<Vec<Ranking>> {
        self.check_inputs(queries, checks::query)?;
        let rows = |query: &Query<'_>| query.candidates.len() / self.k();
        let zeros = vec![0.0; queries.iter().map(|(_, query)| rows(query)).max().unwrap_or(0)];
        let filled = Vec::from_iter(queries.iter().map(|&(state, query)| {
            let base = query.base.or(Some(&zeros[..rows(&query)]));
            (state, Query { base, count: query.count.min(rows(&query)), ..query })
        }));
        let rankings = self.call(|rule| {
            self.pair(rule.rank(&filled)?, &filled, |ranking, (_, query)| {
                let verdict = checks::ranking(&ranking, rows(query), query.count);
                verdict.map(|()| ranking).map_err(|cause| self.breach(cause))
            })
        });
        rankings.or_else(|error| {
            self.check_inputs(queries, |it, k| checks::finite_candidates(it.candidates, k))?;
            Err(error)
        })
    }

    /// A user's state after a reward.
    pub fn learn(&self, state: &UserState, feedback: Feedback<'_>) -> Result<UserState> {
        Ok(self.learn_many(&[(state, feedback)])?.remove(0))
    }

    /// Like [`learn`](Self::learn) for each pair by itself, in one call into the sandbox.
    pub fn learn_many(&self, feedback: &[(&UserState, Feedback<'_>)]) -> Result<Vec<UserState>> {
        self.check_inputs(feedback, checks::feedback)?;
        let states = self.call(|rule| {
            self.pair(rule.learn(feedback)?, feedback, |new, (old, _)| self.checked_state(new, old))
        });
        states.or_else(|error| {
            self.check_inputs(feedback, |it, k| checks::finite_candidates(it.candidates, k))?;
            Err(error)
        })
    }

    /// These users' states once their visits have ended.
    pub fn end_visit(&self, states: &[UserState]) -> Result<Vec<UserState>> {
        states.iter().try_for_each(|state| state.check(self.k()))?;
        self.call(|rule| {
            self.pair(rule.end_visit(states)?, states, |new, old| self.checked_state(new, old))
        })
    }

    /// These users' states with all that was learned forgotten.
    pub fn reset(&self, states: &[UserState]) -> Result<Vec<UserState>> {
        states.iter().try_for_each(|state| state.check(self.k()))?;
        self.call(|rule| {
            self.pair(rule.reset(states)?, states, |new, old| self.checked_state(new, old))
        })
    }

    /// Compiles it now, so that no lock is held meanwhile.
    pub(crate) fn prepare(&self) -> Result<()> {
        self.call(|_| Ok(()))
    }

    pub(crate) fn host(&self) -> &Sandbox {
        &self.0.host
    }

    fn call<T>(&self, call: impl FnOnce(&mut RuleInstance) -> Result<T>) -> Result<T> {
        let Inner { k, config, plugin, host, .. } = &*self.0;
        let idle = self.idle().pop();
        let new = || RuleInstance::new(plugin, &host.policy, config, *k as u32);
        let mut instance = idle.map_or_else(new, Ok)?;
        call(&mut instance).inspect(|_| self.idle().push(instance))
    }

    fn idle(&self) -> MutexGuard<'_, Vec<RuleInstance>> {
        self.0.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn check_inputs<T>(
        &self,
        requests: &[(&UserState, T)],
        check: impl Fn(&T, usize) -> Result<(), String>,
    ) -> Result<()> {
        requests.iter().try_for_each(|(state, request)| {
            state.check(self.k())?;
            check(request, self.k()).map_err(|cause| state.refuse(&cause))
        })
    }

    /// Checks each answer against its request.
    fn pair<A, R>(
        &self,
        answers: Vec<A>,
        requests: &[R],
        check: impl Fn(A, &R) -> Result<A>,
    ) -> Result<Vec<A>> {
        let (given, wanted) = (answers.len(), requests.len());
        if given != wanted {
            return Err(self.breach(format!("it gave {given} answers, not {wanted}")));
        }
        answers.into_iter().zip(requests).map(|(answer, request)| check(answer, request)).collect()
    }

    fn checked_state(&self, new: UserState, old: &UserState) -> Result<UserState> {
        new.check_numbers(self.k()).map_err(|cause| self.breach(cause))?;
        Ok(UserState { user_id: old.user_id.clone(), ..new })
    }

    fn breach(&self, cause: String) -> Error {
        Error::plugin(self.0.plugin.name(), Fault::Contract(cause))
    }
}
