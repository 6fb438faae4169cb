//! The rule, on states in Python's memory.

use pyo3::prelude::*;
use tensormill::{Error, Result, UserState};

use super::convert::{self, GivenFeedback, GivenQuery, Object, Ranked};
use crate::calls;
use crate::errors::OrRaise;
use crate::host::Host;

/// Up to this many values of candidates, a call takes some tens of microseconds.
const MOST_VALUES_HOLDING_GIL: usize = 1 << 16;

#[pyclass(frozen, module = "tensormill._native")]
pub struct UserRule(pub tensormill::UserRule);

#[pymethods]
impl UserRule {
    #[new]
    fn new(py: Python<'_>, k: usize, config: &str, host: &Host) -> PyResult<Self> {
        let config = serde_json::from_str(config).map_err(Error::usage).or_raise()?;
        calls::without_gil(py, || tensormill::UserRule::with(k, &config, &host.0)).map(Self)
    }

    fn rank<'py>(
        &self,
        py: Python<'py>,
        requests: Vec<(Object<'py>, Object<'py>)>,
    ) -> PyResult<Vec<Ranked<'py>>> {
        let given = self.read(&requests, GivenQuery::new)?;
        let queries = given.iter().map(|(state, query)| Ok((state, query.view()?)));
        let queries = queries.collect::<PyResult<Vec<_>>>()?;
        let values = queries.iter().map(|(_, query)| query.candidates.len()).sum();
        let rankings = self.run(py, values, || self.0.rank_many(&queries))?;
        Ok(rankings.iter().map(|ranking| convert::ranked(py, ranking)).collect())
    }

    fn learn(&self, py: Python<'_>, requests: Vec<(Object<'_>, Object<'_>)>) -> PyResult<()> {
        let given = self.read(&requests, GivenFeedback::new)?;
        let feedback = given.iter().map(|(state, it)| Ok((state, it.view()?)));
        let feedback = feedback.collect::<PyResult<Vec<_>>>()?;
        let values = feedback.iter().map(|(_, feedback)| feedback.candidates.len()).sum();
        let states = self.run(py, values, || self.0.learn_many(&feedback))?;
        requests.iter().zip(&states).try_for_each(|((object, _), new)| convert::assign(object, new))
    }

    fn end_visit(&self, py: Python<'_>, states: Vec<Object<'_>>) -> PyResult<()> {
        self.change(py, &states, tensormill::UserRule::end_visit)
    }

    fn reset(&self, py: Python<'_>, states: Vec<Object<'_>>) -> PyResult<()> {
        self.change(py, &states, tensormill::UserRule::reset)
    }
}

impl UserRule {
    fn read<'py, T>(
        &self,
        requests: &[(Object<'py>, Object<'py>)],
        read: fn(&Object<'py>, usize) -> PyResult<T>,
    ) -> PyResult<Vec<(UserState, T)>> {
        let pairs = requests.iter();
        pairs.map(|(state, it)| Ok((convert::state(state)?, read(it, self.0.k())?))).collect()
    }

    /// A call without an idle instance may have to compile, which is never brief.
    fn run<T: Send>(
        &self,
        py: Python<'_>,
        values: usize,
        work: impl FnMut() -> Result<T> + Send,
    ) -> PyResult<T> {
        let holds_gil = values <= MOST_VALUES_HOLDING_GIL && self.0.has_idle_instance();
        if holds_gil { calls::holding_gil(work) } else { calls::without_gil(py, work) }
    }

    fn change(
        &self,
        py: Python<'_>,
        objects: &[Object<'_>],
        change: fn(&tensormill::UserRule, &[UserState]) -> Result<Vec<UserState>>,
    ) -> PyResult<()> {
        let states = objects.iter().map(convert::state).collect::<PyResult<Vec<_>>>()?;
        let changed = self.run(py, states.len() * self.0.k(), || change(&self.0, &states))?;
        objects.iter().zip(&changed).try_for_each(|(object, new)| convert::assign(object, new))
    }
}
