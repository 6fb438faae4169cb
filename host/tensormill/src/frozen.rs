//! Frozen recipes: a recipe, its statistics and its plugins in one file.

use std::fs;
use std::io::{Read, Write};
use std::ops::Deref;
use std::path::Path;

use tensormill_core::graph::GraphData;
use tensormill_core::recipe::Recipe;
use tensormill_core::{Dataset, Device, Error, Frozen, Result, StoredPlugin};
use tensormill_files::{read_within, write_atomically};
use tensormill_sandbox::{Plugin, builtin};

use crate::Host;
use crate::resolve::HostEnvironment;

const MOST_FILE_BYTES: u64 = 1_000_000_000;

/// A recipe with its fitted statistics and its plugins. It needs no dataset.
///
/// ```
/// use tensormill::{FrozenRecipe, Host, Mode, Recipe, Tensor};
///
/// let recipe = Recipe::new().window("state", 0).window("action", 0..16).normalize(Mode::MinMax);
/// let frozen = FrozenRecipe::fit(&tensormill::demo_dataset()?, &recipe, &Host::new())?;
/// let frozen = FrozenRecipe::from_bytes("policy.frozen", &frozen.to_bytes()?, &Host::new())?;
///
/// let predicted = Tensor::from_slice(&[16, 2], &[0.0f32; 32])?;
/// let raw = frozen.denormalize([("action".into(), predicted)].into())?;
/// assert_eq!(raw["action"].shape(), [16, 2]);
/// # Ok::<(), tensormill::Error>(())
/// ```
#[derive(Clone)]
pub struct FrozenRecipe(pub(crate) Frozen);

impl FrozenRecipe {
    /// Fits a recipe on the training episodes of a dataset, or of each source of a mixture.
    pub fn fit(dataset: &Dataset, recipe: &Recipe, host: &Host) -> Result<Self> {
        Frozen::fit(dataset, recipe, &HostEnvironment::new(host)).map(Self)
    }

    /// A graph's normalization. [`normalize`](Frozen::normalize) takes a window of raw arrays to the
    /// groups, and [`denormalize`](Frozen::denormalize) takes `y` or a group back to real units.
    pub fn of_graph<D: Device>(graph: &GraphData<D>) -> Self {
        Self(Frozen::of_graph(graph))
    }

    /// One source of a mixture, by its name. It normalizes with that source's statistics, and pads
    /// and masks as the mixture's batches do.
    pub fn source(&self, name: &str) -> Result<Self> {
        self.0.source(name).map(Self)
    }

    /// Writes the file, atomically.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let bytes = self.to_bytes()?;
        write_atomically(path, |out| out.write_all(&bytes))
    }

    /// Reads a file. Its plugins run under the host's limits, like any others.
    pub fn load(path: impl AsRef<Path>, host: &Host) -> Result<Self> {
        let path = path.as_ref();
        Self::from_bytes(&path.display().to_string(), &read_within(path, MOST_FILE_BYTES)?, host)
    }

    /// Whether a file starts as a frozen recipe does, and not as a TOML one.
    pub fn is_frozen(path: impl AsRef<Path>) -> bool {
        let (path, mut start) = (path.as_ref(), [0; 4]);
        // A pipe would lose the bytes that are read here.
        let read = path.is_file().then(|| fs::File::open(path)?.read_exact(&mut start));
        matches!(read, Some(Ok(()))) && start == *b"PK\x03\x04"
    }

    /// Reads the bytes of a file. `origin` names it in messages.
    pub fn from_bytes(origin: &str, bytes: &[u8], host: &Host) -> Result<Self> {
        let policy = host.policy.for_job();
        let load = |StoredPlugin { name, is_builtin, bytes }: StoredPlugin<'_>| {
            if host.replacements.contains_key(name) {
                let cause = format!("its step '{name}' is frozen, and cannot be replaced");
                return Err(Error::file(origin, cause));
            }
            policy.load(&match is_builtin {
                true => builtin::stored(name, bytes)?,
                false => Plugin::from_bytes(name, bytes)?,
            })
        };
        Frozen::read(origin, bytes, &policy.limits, &load).map(Self)
    }
}

/// The rest needs no host and no files, and is the same in the JavaScript package.
impl Deref for FrozenRecipe {
    type Target = Frozen;

    fn deref(&self) -> &Frozen {
        &self.0
    }
}
