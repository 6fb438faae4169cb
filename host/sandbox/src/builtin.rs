//! The components that ship inside the host. `cargo xtask components` builds their files.

use std::sync::LazyLock;

use tensormill_core::{Error, Result};

use crate::Plugin;

type Builtin = (&'static str, LazyLock<Result<Plugin>>);

macro_rules! embed {
    ($($name:literal),+) => {
        static BUILTINS: [Builtin; [$($name),+].len()] = [$(($name, LazyLock::new(|| {
            let bytes = include_bytes!(concat!(
                env!("CARGO_MANIFEST_DIR"), "/../../components/built/", $name, ".wasm"
            ));
            Plugin::new($name, bytes[..].into(), true)
        }))),+];
    };
}

include!(concat!(env!("OUT_DIR"), "/builtins.rs"));

/// The name of each built-in.
pub fn names() -> impl Iterator<Item = &'static str> {
    BUILTINS.iter().map(|(name, _)| *name)
}

/// The built-in of this name, if there is one.
pub fn find(name: &str) -> Option<Result<Plugin>> {
    BUILTINS.iter().find(|(own, _)| *own == name).map(|(_, plugin)| (**plugin).clone())
}

/// The built-in of this name.
pub fn get(name: &str) -> Result<Plugin> {
    find(name).unwrap_or_else(|| Err(Error::usage(format!("there is no built-in '{name}'"))))
}

/// A built-in as a frozen recipe stored it, perhaps from an earlier release. It has no privileges,
/// but fingerprints know it by its name, so that a checkpoint outlives an upgrade.
pub fn stored(name: &str, bytes: Vec<u8>) -> Result<Plugin> {
    match find(name).transpose()? {
        // This release's own may have been compiled already.
        Some(unchanged) if unchanged.bytes() == bytes => Ok(unchanged),
        _ => Plugin::new(name, bytes.into(), true),
    }
}

/// Whether a plugin is a built-in that has the device capability without a grant. The bytes decide,
/// since a frozen recipe can call anything a built-in.
pub(crate) fn is_trusted_with_device(plugin: &Plugin) -> bool {
    /// The SHA-256 of each `random-shift` that a release has had, and so may have frozen.
    const RELEASED: [&str; 3] = [
        "a11f1c0e905362ae17aab69b96fde9a04c183f0a3659da7271abfed56aba40a9",
        "d6a775f2283b128e460c9edd06897e22087f184f47e9d34c8945d1c17a812788",
        "159b1ec2b69fd8e9682192d1663d502940b3400e26f2c078adcf85a2eb67bf42",
    ];
    plugin.identity() != plugin.sha256() && RELEASED.contains(&plugin.sha256())
}
