//! Rust's errors as the exceptions of `tensormill.errors`.

use pyo3::import_exception;
use pyo3::prelude::*;
use tensormill::front::text;
use tensormill::{Error, Fault};

import_exception!(tensormill.errors, ConflictError);
import_exception!(tensormill.errors, DataError);
import_exception!(tensormill.errors, LimitError);
import_exception!(tensormill.errors, OutOfMemoryError);
import_exception!(tensormill.errors, PluginError);
import_exception!(tensormill.errors, RefusedError);
import_exception!(tensormill.errors, UsageError);

pub fn exception(error: Error) -> PyErr {
    // A traceback ends up on a terminal, and messages quote datasets and plugins.
    let message = text::printable(&error.to_string()).into_owned();
    match error {
        Error::Conflict { users, .. } => Python::attach(|py| {
            let conflict = ConflictError::new_err(message);
            conflict.value(py).setattr("user_ids", users).err().unwrap_or(conflict)
        }),
        Error::Data { .. } => DataError::new_err(message),
        Error::Memory(_) => OutOfMemoryError::new_err(message),
        Error::Refused { .. } => RefusedError::new_err(message),
        Error::Plugin { fault: Fault::Limit { .. }, .. } => LimitError::new_err(message),
        Error::Plugin { .. } => PluginError::new_err(message),
        _ => UsageError::new_err(message),
    }
}

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for tensormill::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(exception)
    }
}
