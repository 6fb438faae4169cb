//! The components that ship inside the host. `cargo xtask components` builds their files.

use std::sync::LazyLock;

use tensormill_core::{Result, Role};
use tensormill_sandbox::Plugin;

macro_rules! embed {
    ($($name:literal),+) => {
        [$(($name, LazyLock::new(|| {
            let bytes = include_bytes!(concat!("../../../components/built/", $name, ".wasm"));
            tensormill_sandbox::builtin($name, &bytes[..])
        }))),+]
    };
}

static BUILTINS: [(&str, LazyLock<Result<Plugin>>); 10] = embed!(
    "chunk-sampler",
    "normalize",
    "delta-actions",
    "image",
    "noise",
    "random-shift",
    "user-state",
    "graph-sampler",
    "kv-merge",
    "perf-lookup"
);

pub fn names() -> impl Iterator<Item = &'static str> {
    BUILTINS.iter().map(|(name, _)| *name)
}

pub fn find(name: &str) -> Option<Result<Plugin>> {
    BUILTINS.iter().find(|(own, _)| *own == name).map(|(_, plugin)| (**plugin).clone())
}

/// The name of the built-in that plays a role.
pub fn playing(role: Role) -> &'static str {
    if role == Role::Sampler { "chunk-sampler" } else { "normalize" }
}
