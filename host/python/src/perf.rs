//! Sources of latencies. Calls and answers cross as tuples, and reports as JSON.

use std::path::PathBuf;

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use serde::Serialize;
use tensormill::Error;
use tensormill::perf::{
    self, Answer, Call, Completeness, Estimate, Lookup, Measurement, Operand, Part, Profile,
};

use crate::calls;
use crate::errors::OrRaise;
use crate::host::Host;

/// Up to this many calls or points take some tens of microseconds.
const MOST_CALLS_HOLDING_GIL: usize = 8;

type Pairs<T> = Vec<(String, T)>;
type GivenOperand = (Vec<u64>, String, String);
type GivenCall = (String, Vec<GivenOperand>, Vec<GivenOperand>, Pairs<f64>, Pairs<String>);
type Estimated = (f64, f64, f64, f64, u8);
type KernelTuple = (String, Vec<Vec<u64>>, Vec<Vec<u64>>, String, String, Option<Estimated>);
type Answered = (Option<Estimated>, Vec<KernelTuple>, bool);
type Numbers<'py> = Bound<'py, PyArray1<f64>>;
type Listed<'py> = (String, Pairs<String>, Vec<String>, Numbers<'py>, Numbers<'py>);

#[pyo3::pymodule(submodule, name = "perf")]
pub mod module {
    #[pymodule_export]
    use super::{Source, best_answers, validate};
}

#[pyclass(frozen, module = "tensormill._native.perf")]
pub struct Source(perf::Source);

#[pymethods]
impl Source {
    #[staticmethod]
    fn open(py: Python<'_>, paths: Vec<PathBuf>, host: &Host) -> PyResult<(Self, String)> {
        calls::without_gil(py, || {
            let (profile, reports) = perf::import(&paths, &host.0)?;
            Ok((Self(perf::Source::from_profile(profile, &host.0)?), to_json(&reports)?))
        })
    }

    #[staticmethod]
    fn open_writable(py: Python<'_>, path: PathBuf, host: &Host) -> PyResult<Self> {
        calls::without_gil(py, || perf::Source::open_writable(&path, &host.0)).map(Self)
    }

    /// The host's component, with no measurements.
    #[staticmethod]
    fn configured(py: Python<'_>, config: &str, host: &Host) -> PyResult<Self> {
        let mut profile = Profile::default();
        profile.config = serde_json::from_str(config).map_err(Error::usage).or_raise()?;
        calls::without_gil(py, || perf::Source::from_profile(profile.clone(), &host.0)).map(Self)
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        calls::without_gil(py, || self.0.save(&path))
    }

    fn store(&self, py: Python<'_>, timed: Vec<(GivenCall, f64)>) -> PyResult<()> {
        let measurement =
            |(given, took)| Measurement { call: call(given), latencies_us: vec![took] };
        let measurements = Vec::from_iter(timed.into_iter().map(measurement));
        calls::without_gil(py, || self.0.store_many(&measurements))
    }

    fn lookup(&self, py: Python<'_>, given: Vec<GivenCall>) -> PyResult<Vec<Answered>> {
        let asked = Vec::from_iter(given.into_iter().map(call));
        let answers = self.run(py, asked.len(), || self.0.lookup_many(&asked))?;
        Ok(answers.into_iter().map(answered).collect())
    }

    fn price(&self, py: Python<'_>, trace: PathBuf, host: &Host) -> PyResult<String> {
        calls::without_gil(py, || {
            to_json(&perf::price(&self.0, &perf::read(&trace, &host.0)?.rows)?)
        })
    }

    fn suggest(
        &self,
        py: Python<'_>,
        operators: Vec<String>,
        keys: Pairs<String>,
        count: usize,
    ) -> PyResult<String> {
        calls::without_gil(py, || {
            let found = perf::suggest_for_tables(&self.0, &operators, &keys, count)?;
            to_json(&Vec::from_iter(found.into_iter().map(|it| it.call)))
        })
    }

    /// The places of the chosen calls.
    fn suggest_among(
        &self,
        py: Python<'_>,
        given: Vec<GivenCall>,
        count: usize,
    ) -> PyResult<Vec<usize>> {
        let given = Vec::from_iter(given.into_iter().map(call));
        let found = calls::without_gil(py, || perf::suggest_among(&self.0, &given, count))?;
        Ok(found.into_iter().map(|it| it.place).collect())
    }

    fn check_keys(&self, py: Python<'_>, keys: Pairs<String>) -> PyResult<()> {
        calls::without_gil(py, || perf::check_keys(&self.0.tables()?, &keys))
    }

    fn tables<'py>(&self, py: Python<'py>) -> PyResult<Vec<Listed<'py>>> {
        let tables = calls::without_gil(py, || self.0.tables())?;
        Ok(Vec::from_iter(tables.iter().cloned().map(|table| {
            let [points, took] =
                [table.points, table.latencies_us].map(|it| PyArray1::from_vec(py, it));
            (table.operator, table.keys, table.axes, points, took)
        })))
    }

    /// The five values of each estimate, joined.
    fn estimate<'py>(
        &self,
        py: Python<'py>,
        table: usize,
        points: PyReadonlyArray1<'py, f64>,
    ) -> PyResult<Numbers<'py>> {
        let points = points.as_slice()?.to_vec();
        let estimates = self.run(py, points.len(), || self.0.estimate(table, &points))?;
        let values =
            estimates.into_iter().map(estimated).flat_map(|(a, b, c, d, e)| [a, b, c, d, e.into()]);
        Ok(PyArray1::from_iter(py, values))
    }
}

impl Source {
    /// A call without an idle instance may have to fit, which is never brief.
    fn run<T: Send>(
        &self,
        py: Python<'_>,
        size: usize,
        work: impl FnMut() -> tensormill::Result<T> + Send,
    ) -> PyResult<T> {
        if size <= MOST_CALLS_HOLDING_GIL && self.0.has_idle_instance() {
            calls::holding_gil(work)
        } else {
            calls::without_gil(py, work)
        }
    }
}

#[pyfunction]
fn validate(
    py: Python<'_>,
    train: PathBuf,
    test: Option<PathBuf>,
    host: &Host,
) -> PyResult<String> {
    calls::without_gil(py, || to_json(&perf::validate(&train, test.as_deref(), &host.0)?))
}

/// The rule of a `Stack`. `ask(source, calls)` gives a pair for each call: its answer's completeness,
/// from 0 for a miss to 2 for a whole one, and the answer.
#[pyfunction]
fn best_answers<'py>(
    sources: Vec<Bound<'py, PyAny>>,
    calls: Vec<Bound<'py, PyAny>>,
    ask: Bound<'py, PyAny>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let ask = |source: &Bound<'py, PyAny>, calls: &[Bound<'py, PyAny>]| {
        ask.call1((source, calls))?.extract()
    };
    let completeness = |(level, _): &(u8, Bound<'py, PyAny>)| match level {
        0 => Completeness::Miss,
        1 => Completeness::Partial,
        _ => Completeness::Whole,
    };
    let answers = perf::best_answers(&sources, &calls, ask, completeness)?;
    Ok(answers.into_iter().map(|(_, answer)| answer).collect())
}

fn to_json(report: &impl Serialize) -> tensormill::Result<String> {
    serde_json::to_string(report).map_err(Error::usage)
}

fn call((operator, inputs, outputs, axes, keys): GivenCall) -> Call {
    let [inputs, outputs] = [inputs, outputs].map(|operands| {
        operands
            .into_iter()
            .map(|(shape, dtype, format)| Operand { shape, dtype, format })
            .collect()
    });
    Call { operator, inputs, outputs, axes, keys }
}

fn estimated(Estimate { latency_us, low_us, high_us, confidence, source }: Estimate) -> Estimated {
    (latency_us, low_us, high_us, confidence, source as u8)
}

fn answered(Answer { estimate, parts, composite }: Answer) -> Answered {
    let found = |Part { kernel, query_shapes, matched_shapes, rule, note, estimate }| {
        (kernel, query_shapes, matched_shapes, rule, note, estimate.map(estimated))
    };
    (estimate.map(estimated), parts.into_iter().map(found).collect(), composite)
}
