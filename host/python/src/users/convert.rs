//! States, queries and feedback from Python's objects, and answers back into them.
//!
//! Another thread may write to an array once the GIL is let go, so all that is checked is copied
//! first. Candidates are only passed on to the sandbox, and are too large to copy twice.

use numpy::prelude::*;
use numpy::{PyArray1, PyArrayDyn, PyReadonlyArrayDyn};
use pyo3::intern;
use pyo3::prelude::*;
use tensormill::front::text;
use tensormill::users::{Feedback, Query, Ranking, UserState};

use crate::errors::UsageError;

pub type Object<'py> = Bound<'py, PyAny>;
/// `z_long`, `z_short` and `reward_ma`.
pub type Numbers<'py> = (Bound<'py, PyArray1<f32>>, Bound<'py, PyArray1<f32>>, f64);
/// `chosen`, `scores` and `probabilities`.
pub type Ranked<'py> =
    (Bound<'py, PyArray1<i64>>, Bound<'py, PyArray1<f32>>, Bound<'py, PyArray1<f32>>);

/// Reads any object with the attributes of a `UserState`.
pub fn state(object: &Object<'_>) -> PyResult<UserState> {
    let py = object.py();
    let attribute = |name| {
        let unfit = |_| UsageError::new_err(format!("a state must be a UserState, with `{name}`"));
        object.getattr(name).map_err(unfit)
    };
    let user_id = id(&attribute(intern!(py, "user_id"))?)?;
    let numbers = || {
        let z_long = vector("z_long", &attribute(intern!(py, "z_long"))?)?;
        let z_short = vector("z_short", &attribute(intern!(py, "z_short"))?)?;
        PyResult::Ok((z_long, z_short, number("reward_ma", &attribute(intern!(py, "reward_ma"))?)?))
    };
    let (z_long, z_short, reward_ma) = numbers().map_err(|error| {
        let named = format!("user '{}': {}", text::printable(&user_id), error.value(py));
        if error.is_instance_of::<UsageError>(py) { UsageError::new_err(named) } else { error }
    })?;
    Ok(UserState { user_id, z_long, z_short, reward_ma })
}

pub fn id(object: &Object<'_>) -> PyResult<String> {
    object.extract().map_err(|_| unfit("a user's id", "valid text", object))
}

pub fn numbers<'py>(py: Python<'py>, state: &UserState) -> Numbers<'py> {
    // Copies own their memory, which the store relies on to tell that nothing else refers to it.
    let array = |values| PyArray1::from_slice(py, values);
    (array(&state.z_long), array(&state.z_short), state.reward_ma)
}

/// Gives an object new arrays. Its old ones may be shared, even with another user.
pub fn assign(object: &Object<'_>, state: &UserState) -> PyResult<()> {
    let py = object.py();
    let (z_long, z_short, reward_ma) = numbers(py, state);
    object.setattr(intern!(py, "z_long"), z_long)?;
    object.setattr(intern!(py, "z_short"), z_short)?;
    object.setattr(intern!(py, "reward_ma"), reward_ma)
}

pub fn ranked<'py>(py: Python<'py>, ranking: &Ranking) -> Ranked<'py> {
    let chosen = Vec::from_iter(ranking.chosen.iter().copied().map(i64::from));
    let array = |values| PyArray1::from_slice(py, values);
    (PyArray1::from_slice(py, &chosen), array(&ranking.scores), array(&ranking.probabilities))
}

pub struct GivenQuery<'py> {
    candidates: PyReadonlyArrayDyn<'py, f32>,
    base: Option<Vec<f32>>,
    count: usize,
    seed: Option<u64>,
}

impl<'py> GivenQuery<'py> {
    /// Reads the tuple of `candidates`, `base`, `count` and `seed`.
    pub fn new(query: &Object<'py>, k: usize) -> PyResult<Self> {
        let (candidates, base, count, seed): (_, Option<_>, Object, Option<Object>) =
            query.extract()?;
        let whole = |name, value: &Object<'_>| {
            value.extract::<u64>().map_err(|_| unfit(name, "a whole number from 0 up", value))
        };
        Ok(Self {
            candidates: floats("candidates", &candidates, Some(k))?.try_readonly()?,
            base: base.map(|base| vector("base", &base)).transpose()?,
            count: whole("count", &count)?.try_into().unwrap_or(usize::MAX),
            seed: seed.map(|seed| whole("seed", &seed)).transpose()?,
        })
    }

    pub fn view(&self) -> PyResult<Query<'_>> {
        let Self { candidates, base, count, seed } = self;
        let candidates = candidates.as_slice()?;
        Ok(Query { candidates, base: base.as_deref(), count: *count, seed: *seed })
    }
}

pub struct GivenFeedback<'py> {
    candidates: PyReadonlyArrayDyn<'py, f32>,
    chosen: Vec<u32>,
    probabilities: Vec<f32>,
    reward: f64,
    gate: f64,
}

impl<'py> GivenFeedback<'py> {
    /// Reads the tuple of `candidates`, a ranking, `reward` and `gate`.
    pub fn new(feedback: &Object<'py>, k: usize) -> PyResult<Self> {
        let (candidates, ranking, reward, gate): (_, Object, _, _) = feedback.extract()?;
        let (chosen, _, probabilities): (_, Object, _) =
            ranking.extract().map_err(|_| unfit("ranking", "what `rank` returns", &ranking))?;
        Ok(Self {
            candidates: floats("candidates", &candidates, Some(k))?.try_readonly()?,
            chosen: indexes(&chosen)?,
            probabilities: vector("probabilities", &probabilities)?,
            reward: number("reward", &reward)?,
            gate: number("gate", &gate)?,
        })
    }

    pub fn view(&self) -> PyResult<Feedback<'_>> {
        let Self { candidates, chosen, probabilities, reward, gate } = self;
        let candidates = candidates.as_slice()?;
        Ok(Feedback { candidates, chosen, probabilities, reward: *reward, gate: *gate })
    }
}

/// A vector, or a matrix with this many columns, rounded to float32.
fn floats<'py>(
    name: &str,
    value: &Object<'py>,
    columns: Option<usize>,
) -> PyResult<Bound<'py, PyArrayDyn<f32>>> {
    let array = match value.cast::<PyArrayDyn<f32>>() {
        Ok(array) if array.is_c_contiguous() && array.data().is_aligned() => array.clone(),
        _ => {
            let helpers = value.py().import("tensormill._arrays")?;
            helpers.call_method1("as_float32", (name, value))?.cast_into()?
        }
    };
    match (array.shape(), columns) {
        ([_], None) | ([0], Some(_)) => {}
        (&[_, found], Some(columns)) if found == columns => {}
        (shape, _) => {
            let wanted = columns.map_or("one axis".into(), |k| format!("the shape [n, {k}]"));
            return Err(UsageError::new_err(format!("{name} must have {wanted}, not {shape:?}")));
        }
    }
    Ok(array)
}

fn vector(name: &str, value: &Object<'_>) -> PyResult<Vec<f32>> {
    Ok(floats(name, value, None)?.to_vec()?)
}

fn indexes(value: &Object<'_>) -> PyResult<Vec<u32>> {
    let whole = value.cast::<PyArray1<i64>>().ok().and_then(|array| array.to_vec().ok());
    let whole = whole.or_else(|| value.extract().ok());
    let indexes = whole.and_then(|whole| whole.into_iter().map(|at| at.try_into().ok()).collect());
    indexes.ok_or_else(|| unfit("chosen", "a list of indexes from 0 up", value))
}

fn number(name: &str, value: &Object<'_>) -> PyResult<f64> {
    value.extract().map_err(|_| unfit(name, "a number", value))
}

fn unfit(name: &str, wanted: &str, value: &Object<'_>) -> PyErr {
    let shown = text::shortened(&format!("{value:?}"));
    UsageError::new_err(format!("{name} must be {wanted}, not {}", text::printable(&shown)))
}
