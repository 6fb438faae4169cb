//! What the tests of several crates share: real data, the Python reference and servers.
//!
//! A test that needs real data is marked `#[ignore = "needs TENSORMILL_FIXTURES"]` and has
//! `real_data` in its path. One that needs only Python is marked `"needs TENSORMILL_PYTHON"`, and
//! one for the GPU `"needs a wgpu adapter"`. `cargo xtask test` provides those two, and runs what it can.

mod shorthands;
pub mod valkey;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;

pub use shorthands::{Noise, Silent, alone, limit_of, limited, plugin};

/// A path inside the folder that `TENSORMILL_FIXTURES` names.
pub fn fixture(path: &str) -> PathBuf {
    let root = std::env::var_os("TENSORMILL_FIXTURES").expect("TENSORMILL_FIXTURES is not set");
    PathBuf::from(root).join(path)
}

/// The real Push-T store.
pub fn pusht() -> PathBuf {
    fixture("data/episodes/pusht_cchi_v7_replay.zarr")
}

/// The file of a checked-in component.
pub fn component(name: &str) -> PathBuf {
    // Read at run time, since checkouts may share one target folder.
    let package = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").expect("cargo runs tests"));
    let folder = if name.starts_with("misbehaving") { "tests/plugins" } else { "components" };
    let mut files =
        package.ancestors().map(|root| root.join(format!("{folder}/built/{name}.wasm")));
    files.find(|file| file.exists()).expect("the component is checked in")
}

/// The folder that cargo has put this profile's programs and libraries in.
pub fn artifacts() -> PathBuf {
    let test = std::env::current_exe().expect("a test knows its own path");
    test.ancestors().nth(2).expect("tests lie in deps").into()
}

/// Runs Python source with NumPy, zarr and PyTorch at hand, and returns what it prints.
pub fn python<A: AsRef<OsStr>>(source: &str, args: impl IntoIterator<Item = A>) -> String {
    let python = std::env::var_os("TENSORMILL_PYTHON").expect("TENSORMILL_PYTHON is not set");
    let output = Command::new(python).args(["-c", source]).args(args).output();
    let output = output.expect("Python does not start");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}
