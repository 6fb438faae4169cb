//! Jobs that a Python function hands to other processes, and doing those.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyIterator};
use tensormill::front::{Runner, Task};
use tensormill::{Digest, Result};

use crate::calls;
use crate::dataset::Dataset;
use crate::host::Host;
use crate::recipe::{from_json, to_json};

struct Function {
    /// It takes tasks as JSON and their common bytes, and yields bytes or an error's text for each.
    run: Py<PyAny>,
    width: usize,
}

impl Runner for Function {
    fn width(&self) -> usize {
        self.width
    }

    fn run(
        &self,
        tasks: &[Task],
        common: &[u8],
    ) -> Box<dyn Iterator<Item = Result<Result<Vec<u8>, String>>>> {
        let answers: Result<Py<PyIterator>> = calls::back_in_python(|py| {
            let tasks = tasks.iter().map(to_json).collect::<PyResult<Vec<_>>>()?;
            Ok(self.run.bind(py).call1((tasks, PyBytes::new(py, common)))?.try_iter()?.unbind())
        });
        let next = |answers: &Py<PyIterator>| {
            calls::back_in_python(|py| {
                let Some(answer) = answers.bind(py).clone().next().transpose()? else {
                    return Ok(None);
                };
                Ok(Some(
                    answer
                        .extract::<PyBackedBytes>()
                        .map(|it| it.to_vec())
                        .map_err(|_| answer.to_string()),
                ))
            })
        };
        Box::new(std::iter::from_fn(move || {
            answers.as_ref().map_err(Clone::clone).and_then(next).transpose()
        }))
    }
}

/// The same host, which has `run` do the jobs on this dataset.
#[pyfunction]
pub fn farming(host: &Host, dataset: &Dataset, run: Py<PyAny>, width: usize) -> Host {
    Host(host.0.clone().farm(&dataset.0, Arc::new(Function { run, width })))
}

#[pyfunction]
pub fn do_task(
    py: Python<'_>,
    host: &Host,
    dataset: &Dataset,
    task: &str,
    common: &[u8],
) -> PyResult<Vec<u8>> {
    let task = from_json(task)?;
    calls::without_gil(py, || host.0.do_task(&dataset.0, &task, common))
}

/// A hash of a dataset's episodes and of a few frames, by which a worker knows a copy that differs.
#[pyfunction]
pub fn likeness(py: Python<'_>, dataset: &Dataset) -> PyResult<String> {
    calls::without_gil(py, || {
        let mut digest = Digest::new();
        for dataset in dataset.0.sources().iter().map(|it| &it.dataset).chain([&dataset.0]) {
            let ends = dataset.episode_ends();
            digest.update_field("", &tensormill::Tensor::from_slice(&[ends.len()], &ends)?);
            for field in dataset.fields().filter(|field| field.encoding().is_none()) {
                for frame in [0, field.frames() / 2, field.frames().saturating_sub(1)] {
                    field
                        .read(frame..frame + 1)
                        .iter()
                        .for_each(|it| digest.update_field(field.name(), it));
                }
            }
        }
        Ok(digest.hex())
    })
}
