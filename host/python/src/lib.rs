//! `tensormill._native`: the Rust API, with NumPy arrays for tensors.
//!
//! The Python sources beside this crate check arguments and give it its public shape, and
//! the `_native` folder there states its types. Recipes and statistics cross as JSON.

mod arrays;
mod calls;
mod dataset;
mod digest;
mod errors;
mod farm;
mod frozen;
mod graph;
mod host;
mod kv;
mod loader;
mod perf;
mod recipe;
mod step;
mod taken;
mod users;

use pyo3::prelude::*;

#[pymodule(gil_used = true)]
mod _native {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        dataset::{Dataset, correct_statistics, fetch_pusht},
        digest::Digest,
        farm::{do_task, farming, likeness},
        frozen::{Frozen, is_frozen},
        host::{Host, Plugin},
        loader::{Batches, Loader, Position},
        recipe::Recipe,
        step::Step,
        taken::Taken,
        users::{UserRule, UserStore},
    };

    #[pymodule_export]
    use crate::graph::module as graph;

    #[pymodule_export]
    use crate::kv::module as kv;

    #[pymodule_export]
    use crate::perf::module as perf;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::calls::watch_forks(module.py())
    }

    /// Has these folders searched first for a libavcodec.
    #[pyfunction]
    fn search_for_libavcodec_in(folders: Vec<PathBuf>) {
        tensormill::front::search_for_libavcodec_in(folders);
    }

    /// Whether a path is an address, and if so, whether that holds a password or a query.
    #[pyfunction]
    fn is_secret_address(path: PathBuf) -> Option<bool> {
        tensormill::front::scheme_of(&path)
            .map(|_| tensormill::front::has_secrets(&path.to_string_lossy()))
    }

    /// Reads a size such as `20GB`.
    #[pyfunction]
    fn parse_bytes(text: &str) -> Option<u64> {
        tensormill::front::parse_bytes(text).ok()
    }

    /// Runs the `tensormill` command, and returns its exit status.
    #[pyfunction]
    fn run_command(py: Python<'_>, relaunch: Vec<OsString>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| tensormill_cli::run_embedded(&relaunch, arguments))
    }
}
