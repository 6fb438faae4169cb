//! A component with one profile in it, and its answers checked.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use super::instance::SourceInstance;
use crate::Profile;
use crate::{Answer, Call, Estimate, Table, is_axis_value};
use serde_json::Value;
use tensormill_core::{Error, Fault, Result, text};
use tensormill_sandbox::{Plugin, Policy};

/// Batches are cut to these sizes, so that no call nears the time limit.
const CALLS_AT_ONCE: usize = 1024;
const POINTS_AT_ONCE: usize = 16_384;
/// The most steps of fitting. Each step has a time limit, so their number needs one too.
const MOST_STEPS: usize = 100;

/// A component with a profile, which is fitted when first used. Threads share its instances, and
/// one that fails is replaced.
pub struct Fitted {
    pub profile: Profile,
    pub plugin: Plugin,
    pub policy: Policy,
    outcome: OnceLock<Outcome>,
    idle: Mutex<Vec<SourceInstance>>,
}

pub struct Outcome {
    pub tables: Arc<[Table]>,
    pub models: Vec<Vec<u8>>,
}

impl Fitted {
    pub fn new(profile: Profile, plugin: Plugin, policy: Policy) -> Self {
        Self { profile, plugin, policy, outcome: OnceLock::new(), idle: Mutex::default() }
    }

    pub fn has_idle_instance(&self) -> bool {
        !self.idle().is_empty()
    }

    /// The latest models that there are, without fitting any.
    pub fn models(&self) -> &[Vec<u8>] {
        self.outcome.get().map_or(&self.profile.models, |outcome| &outcome.models)
    }

    pub fn outcome(&self) -> Result<&Outcome> {
        if let Some(outcome) = self.outcome.get() {
            return Ok(outcome);
        }
        let mut instance = self.instantiate()?;
        let tables = instance.tables()?;
        tables.iter().try_for_each(Table::check).map_err(|cause| self.breach(cause))?;
        let rows = |tables: &[Table]| tables.iter().map(|it| it.latencies_us.len() as u64).sum();
        let (mut models, mut done, total) = (Vec::new(), 0, rows(&tables));
        for at in 0..tables.len() {
            let model = (0..MOST_STEPS).find_map(|_| instance.fit(at as u32).transpose());
            let endless = || self.breach(format!("a table is not fitted after {MOST_STEPS} steps"));
            models.push(model.ok_or_else(endless)??);
            done += rows(&tables[at..=at]);
            self.policy.observer.progress("Fitting", done, total);
        }
        self.idle().push(instance);
        Ok(self.outcome.get_or_init(|| Outcome { tables: tables.into(), models }))
    }

    pub fn lookup(&self, calls: &[Call]) -> Result<Vec<Answer>> {
        for call in calls {
            call.check()
                .map_err(|cause| Error::usage(format!("a call of '{}': {cause}", call.operator)))?;
        }
        let mut answers = Vec::with_capacity(calls.len());
        for calls in calls.chunks(CALLS_AT_ONCE) {
            let some = self.ask(calls.len(), Answer::check, |instance| instance.lookup(calls));
            answers.extend(some?);
        }
        Ok(answers)
    }

    pub fn estimate(&self, table: usize, points: &[f64]) -> Result<Vec<Estimate>> {
        let absent = || Error::usage(format!("there is no table {table}"));
        let axes = &self.outcome()?.tables.get(table).ok_or_else(absent)?.axes;
        if !points.len().is_multiple_of(axes.len()) {
            return Err(Error::usage(format!(
                "a point has a value for each of {}",
                axes.join(", ")
            )));
        }
        if let Some(at) = points.iter().position(|&value| !is_axis_value(value)) {
            return Err(Error::usage(format!(
                "{} cannot be {:e}",
                axes[at % axes.len()],
                points[at]
            )));
        }
        let mut estimates = Vec::with_capacity(points.len() / axes.len());
        for points in points.chunks(POINTS_AT_ONCE * axes.len()) {
            let ask = |instance: &mut SourceInstance| instance.estimate(table as u32, points);
            estimates.extend(self.ask(points.len() / axes.len(), Estimate::check, ask)?);
        }
        Ok(estimates)
    }

    fn ask<T>(
        &self,
        wanted: usize,
        check: impl Fn(&T) -> Result<(), String>,
        ask: impl FnOnce(&mut SourceInstance) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        self.outcome()?;
        let idle = self.idle().pop();
        let mut instance = idle.map_or_else(|| self.instantiate(), Ok)?;
        let answers = ask(&mut instance)?;
        if answers.len() != wanted {
            return Err(self.breach(format!("it gave {} answers, not {wanted}", answers.len())));
        }
        answers.iter().try_for_each(check).map_err(|cause| self.breach(cause))?;
        self.idle().push(instance);
        Ok(answers)
    }

    fn instantiate(&self) -> Result<SourceInstance> {
        let Profile { config, tables, measurements, .. } = &self.profile;
        let config = Value::from(config.clone()).to_string();
        SourceInstance::new(
            &self.plugin,
            &self.policy,
            &config,
            tables,
            measurements,
            self.models(),
        )
    }

    fn idle(&self) -> MutexGuard<'_, Vec<SourceInstance>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn breach(&self, cause: String) -> Error {
        Error::plugin(self.plugin.name(), Fault::Contract(text::shortened(&cause)))
    }
}
