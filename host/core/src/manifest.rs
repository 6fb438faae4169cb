//! What a plugin's file says of itself, read without compiling or running it.

use std::fmt;

use wasmparser::{Encoding, Parser, Payload};

/// The version of the `tensormill:data` package that this host implements.
pub const WIT_VERSION: &str = "0.1.0";
const PACKAGE: &str = "tensormill:data/";
const PROVIDED: [&str; 3] = ["types", "log", "device"];

/// An interface that a plugin exports in order to play a role.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interface {
    /// A step of a recipe.
    Transform,
    /// Statistics of a field.
    Statistics,
    /// Plans of samples.
    Sampler,
    /// A step of a recipe whose fields stay on the device.
    DeviceTransform,
    /// The rule that ranks for users and updates their state.
    UserState,
    /// Subgraphs, time windows and masks.
    GraphSampler,
    /// Keys for cells, and plans that merge them.
    KvMerge,
    /// Estimates of operators' latency.
    PerfLookup,
    /// Plans of which source each sample of a mixture comes from.
    Mixer,
    /// A step of a recipe that may work on text, ragged tensors and files.
    PackedTransform,
}

impl Interface {
    const ALL: [Self; 10] = [
        Self::Transform,
        Self::Statistics,
        Self::Sampler,
        Self::DeviceTransform,
        Self::UserState,
        Self::GraphSampler,
        Self::KvMerge,
        Self::PerfLookup,
        Self::Mixer,
        Self::PackedTransform,
    ];

    /// Its name in the WIT package.
    pub fn name(self) -> &'static str {
        [
            "transform",
            "statistics",
            "sampler",
            "device-transform",
            "user-state",
            "graph-sampler",
            "kv-merge",
            "perf-lookup",
            "mixer",
            "packed-transform",
        ][self as usize]
    }

    /// Whether it makes a plugin a step of a recipe.
    pub fn is_step(self) -> bool {
        matches!(self, Self::Transform | Self::DeviceTransform | Self::PackedTransform)
    }
}

impl fmt::Display for Interface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A component's imports and exports.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Manifest {
    /// The full name of each import.
    pub imports: Vec<String>,
    /// The full name of each export.
    pub exports: Vec<String>,
    /// Whether components inside it have functions of their own.
    is_composed: bool,
}

impl Manifest {
    /// Reads a component, or says what else the bytes are.
    pub fn read(bytes: &[u8]) -> Result<Self, String> {
        if !bytes.starts_with(b"\0asm") {
            return Err(why_not_a_component(bytes).into());
        }
        Self::parse(bytes).map_err(|error| format!("it is truncated or damaged: {error}"))?.ok_or(
            "it is a core WebAssembly module, not a component; `tensormill plugin build` makes one"
                .into(),
        )
    }

    fn parse(bytes: &[u8]) -> wasmparser::Result<Option<Self>> {
        let (mut manifest, mut depth) = (Self::default(), 0);
        for payload in Parser::new(0).parse_all(bytes) {
            match (payload?, depth) {
                (Payload::Version { encoding: Encoding::Module, .. }, 0) => return Ok(None),
                (Payload::Version { .. }, _) => depth += 1,
                (Payload::End(_), _) => depth -= 1,
                (Payload::ComponentImportSection(imports), 1) => {
                    for import in imports {
                        manifest.imports.push(import?.name.name.into());
                    }
                }
                (Payload::ComponentExportSection(exports), 1) => {
                    for export in exports {
                        manifest.exports.push(export?.name.name.into());
                    }
                }
                (Payload::ComponentCanonicalSection(_), 2..) => manifest.is_composed = true,
                _ => {}
            }
        }
        Ok(Some(manifest))
    }

    /// The interfaces of Tensormill's that it exports.
    pub fn interfaces(&self) -> Vec<Interface> {
        let exported = |interface: &Interface| {
            self.exports.iter().any(|export| {
                interface_and_version(export).is_some_and(|(name, _)| name == interface.name())
            })
        };
        Interface::ALL.into_iter().filter(exported).collect()
    }

    /// The names of the roles that it can play. Both interfaces of a transform play the same.
    pub fn roles(&self) -> Vec<&'static str> {
        let role = |it| if it == Interface::PackedTransform { Interface::Transform } else { it };
        let roles = Vec::from_iter(self.interfaces().into_iter().map(role));
        Interface::ALL.into_iter().filter(|it| roles.contains(it)).map(Interface::name).collect()
    }

    /// The interface through which it runs as a step of a recipe.
    pub fn step_interface(&self) -> Interface {
        let exported = self.interfaces();
        let mut preferred = [Interface::DeviceTransform, Interface::PackedTransform].into_iter();
        preferred.find(|it| exported.contains(it)).unwrap_or(Interface::Transform)
    }

    /// Whether it imports the `device` capability, and so runs only where that is granted.
    pub fn needs_device(&self) -> bool {
        self.imports
            .iter()
            .any(|import| interface_and_version(import).is_some_and(|(name, _)| name == "device"))
    }

    /// The version of the WIT package that the component was built against.
    pub fn wit_version(&self) -> Option<&str> {
        self.exports.iter().find_map(|export| Some(interface_and_version(export)?.1))
    }

    /// Why this host will not run the component, if a reason shows without compiling it.
    pub fn objection(&self) -> Option<String> {
        let versions =
            self.exports.iter().chain(&self.imports).filter_map(|name| interface_and_version(name));
        if let Some((_, version)) =
            versions.into_iter().find(|(_, version)| !is_compatible(version))
        {
            return Some(format!(
                "it was built for tensormill:data@{version}, and this host has {WIT_VERSION}; \
                 rebuild it, or use a Tensormill of its version"
            ));
        }
        let is_provided = |import: &&String| {
            interface_and_version(import).is_some_and(|(name, _)| PROVIDED.contains(&name))
        };
        if let Some(import) = self.imports.iter().find(|import| !is_provided(import)) {
            let hint = match import.starts_with("wasi:") {
                true => {
                    "plugins get no files, network or clock, so build for wasm32-unknown-unknown, \
                     or with componentize-py's --stub-wasi"
                }
                false => "this host provides only tensormill:data's own interfaces",
            };
            return Some(format!("it imports '{import}'; {hint}"));
        }
        // The engine converts strings between inner components at no cost in fuel, so a loop over
        // such calls could outlast the time limit.
        if self.is_composed {
            return Some("it is composed of several components; link them into one".into());
        }
        self.interfaces().is_empty().then(|| "it exports none of tensormill:data's roles".into())
    }
}

/// The interface and version in a name from Tensormill's package.
fn interface_and_version(name: &str) -> Option<(&str, &str)> {
    let name = name.strip_prefix(PACKAGE)?;
    Some(name.split_once('@').unwrap_or((name, "(no version)")))
}

fn is_compatible(version: &str) -> bool {
    let series = |version: &'_ str| version.rsplit_once('.').map(|(series, _)| series.to_owned());
    series(version) == series(WIT_VERSION)
}

fn why_not_a_component(bytes: &[u8]) -> &'static str {
    match bytes {
        [] => "the file is empty",
        [0x7f, b'E', b'L', b'F', ..] => {
            "it is precompiled or native code, which would run outside the sandbox; give the .wasm"
        }
        _ if bytes.starts_with(b"version https://git-lfs") => {
            "it is a Git LFS pointer; run `git lfs pull`"
        }
        _ => "it is not WebAssembly",
    }
}
