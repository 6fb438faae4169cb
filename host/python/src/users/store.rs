//! The store. Python keeps the states that it has handed out, and passes them in as `held`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Mutex, TryLockError};

use pyo3::prelude::*;
use pyo3::types::PyDict;
use tensormill::users::ImportOptions;
use tensormill::{Error, Result, UserState};

use super::UserRule;
use super::convert::{self, GivenFeedback, Numbers, Object};
use crate::calls;
use crate::errors::OrRaise;

type Inner = tensormill::UserStore;
type Held<'py> = Bound<'py, PyDict>;

#[pyclass(frozen, module = "tensormill._native")]
pub struct UserStore {
    inner: Mutex<Inner>,
    k: usize,
}

#[pymethods]
impl UserStore {
    #[new]
    fn new(py: Python<'_>, path: PathBuf, rule: &UserRule) -> PyResult<Self> {
        let inner = calls::without_gil(py, || Inner::open_with(&path, rule.0.clone()))?;
        Ok(Self { inner: inner.into(), k: rule.0.k() })
    }

    fn database(&self, py: Python<'_>) -> PyResult<OsString> {
        self.with(py, |store| Ok(store.path().into()))
    }

    fn reload<'py>(&self, id: &Object<'py>) -> PyResult<Numbers<'py>> {
        let (py, id) = (id.py(), convert::id(id)?);
        Ok(convert::numbers(py, &self.with(py, |store| store.reload(&id).cloned())?))
    }

    /// Each user's unsaved edit, or else their present state.
    fn peek<'py>(&self, held: &Held<'py>, ids: Vec<Object<'py>>) -> PyResult<Vec<Numbers<'py>>> {
        let (py, names) = (held.py(), ids.iter().map(convert::id).collect::<PyResult<Vec<_>>>()?);
        let edit = |id| held.get_item(id)?.map(|state| held_state(id, &state)).transpose();
        let edits = ids.iter().map(edit).collect::<PyResult<Vec<_>>>()?;
        let names = Vec::from_iter(names.iter().map(String::as_str));
        let states = self.with(py, |store| store.latest(&names, edits.clone()))?;
        Ok(states.iter().map(|state| convert::numbers(py, state)).collect())
    }

    fn start<'py>(&self, py: Python<'py>) -> PyResult<Numbers<'py>> {
        let start =
            |store: &mut Inner| store.population().and_then(|it| store.rule().start("new", &it));
        Ok(convert::numbers(py, &self.with(py, start)?))
    }

    fn check(&self, state: &Object<'_>) -> PyResult<()> {
        convert::state(state)?.check(self.k).or_raise()
    }

    fn persist(&self, held: &Held<'_>) -> PyResult<()> {
        let states = held.iter().map(|(id, state)| held_state(&id, &state));
        let states = states.collect::<PyResult<Vec<_>>>()?;
        self.with(held.py(), |store| save_all(store, &states).and_then(|()| store.persist()))
    }

    /// `change` takes a state's numbers, and returns the state to be stored.
    fn update<'py>(
        &self,
        held: &Held<'py>,
        id: Object<'py>,
        change: Py<PyAny>,
    ) -> PyResult<Numbers<'py>> {
        let mut raised = None;
        let changed = self.change_one(held, id, |store, id| {
            store.update(id, |state| {
                let new = Python::attach(|py| {
                    convert::state(&change.bind(py).call1(convert::numbers(py, state))?)
                });
                new.map(|new| *state = new).map_err(|error| {
                    raised = Some(error);
                    Error::usage("the function raised an exception")
                })
            })
        });
        raised.map_or(changed, Err)
    }

    fn learn(&self, held: &Held<'_>, requests: Vec<(Object<'_>, Object<'_>)>) -> PyResult<()> {
        let read = |(id, it): &(_, _)| Ok((convert::id(id)?, GivenFeedback::new(it, self.k)?));
        let given = requests.iter().map(read).collect::<PyResult<Vec<_>>>()?;
        let feedback = given.iter().map(|(id, it)| Ok((id.as_str(), it.view()?)));
        let feedback = feedback.collect::<PyResult<Vec<_>>>()?;
        let ids = requests.into_iter().map(|(id, _)| id);
        self.change(held, ids, |store| store.learn_many(&feedback)).map(drop)
    }

    fn end_visit<'py>(&self, held: &Held<'py>, id: Object<'py>) -> PyResult<()> {
        self.change_one(held, id, Inner::end_visit).map(drop)
    }

    fn reset<'py>(&self, held: &Held<'py>, id: Object<'py>) -> PyResult<()> {
        self.change_one(held, id, Inner::reset).map(drop)
    }

    fn delete(&self, held: &Held<'_>, id: &Object<'_>) -> PyResult<bool> {
        let text = convert::id(id)?;
        let was_stored = self.with(held.py(), |store| store.delete(&text))?;
        if held.contains(id)? {
            held.del_item(id)?;
        }
        Ok(was_stored)
    }

    fn ids(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.with(py, Inner::list)
    }

    fn import_npz(
        &self,
        py: Python<'_>,
        path: PathBuf,
        replace: bool,
        skip_invalid: bool,
    ) -> PyResult<usize> {
        self.with(py, |store| {
            store.import_npz(
                &path,
                ImportOptions::default().replace(replace).skip_invalid(skip_invalid),
            )
        })
    }

    fn export_npz(&self, py: Python<'_>, path: PathBuf, salvage: bool) -> PyResult<usize> {
        self.with(py, |it| if salvage { it.salvage_npz(&path) } else { it.export_npz(&path) })
    }
}

impl UserStore {
    /// Threads take turns in Python, so only a call from within another finds the store in use.
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        mut work: impl FnMut(&mut Inner) -> Result<T> + Send,
    ) -> PyResult<T> {
        calls::without_gil(py, || match self.inner.try_lock() {
            Ok(mut store) => work(&mut store),
            Err(TryLockError::Poisoned(poisoned)) => work(&mut poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => {
                Err(Error::usage("a store cannot be used from within its own `update`"))
            }
        })
    }

    /// Takes in these users' held states, and brings them up to date afterwards. Were that left to
    /// Python, Ctrl-C could come between, and the next persist would undo the change.
    fn change<'py>(
        &self,
        held: &Held<'py>,
        ids: impl IntoIterator<Item = Object<'py>>,
        mut change: impl FnMut(&mut Inner) -> Result<Vec<UserState>> + Send,
    ) -> PyResult<Vec<UserState>> {
        let mut states = Vec::new();
        for id in ids {
            states.extend(held.get_item(&id)?.map(|state| held_state(&id, &state)).transpose()?);
        }
        let changed =
            self.with(held.py(), |store| save_all(store, &states).and_then(|()| change(store)))?;
        for state in &changed {
            let object = held.get_item(&state.user_id)?;
            object.map_or(Ok(()), |object| convert::assign(&object, state))?;
        }
        Ok(changed)
    }

    fn change_one<'py>(
        &self,
        held: &Held<'py>,
        id: Object<'py>,
        mut change: impl FnMut(&mut Inner, &str) -> Result<UserState> + Send,
    ) -> PyResult<Numbers<'py>> {
        let text = convert::id(&id)?;
        let changed = self.change(held, [id], |store| Ok(vec![change(store, &text)?]))?;
        Ok(convert::numbers(held.py(), &changed[0]))
    }
}

/// A state stays its user's even if its `user_id` is then edited, as to save it for another too.
fn held_state(id: &Object<'_>, state: &Object<'_>) -> PyResult<UserState> {
    Ok(UserState { user_id: convert::id(id)?, ..convert::state(state)? })
}

fn save_all(store: &mut Inner, states: &[UserState]) -> Result<()> {
    states.iter().try_for_each(|state| store.save_state(state.clone()))
}
