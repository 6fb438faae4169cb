//! Measurements, ready to be asked.

mod bindings;
mod files;
mod fitted;
mod instance;
mod validation;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::Profile;
use crate::{Answer, Call, Estimate, Measurement, Table};
use serde_json::{Map, Value};
use tensormill_core::{Error, Result};
use tensormill_sandbox::{Interface, Plugin};

pub use self::files::{import, read, write_shapes};
use self::fitted::Fitted;
pub use self::validation::{Accuracy, validate};
use self::writer::{Bookmark, Writer};
use crate::Lookup;
use tensormill_files::At;
use tensormill_sandbox::Sandbox;

/// Answers calls from a profile, in the sandbox. Threads may share it.
pub struct Source {
    state: Mutex<State>,
    /// Its file, if it was opened for writing.
    path: Option<PathBuf>,
}

struct State {
    fitted: Arc<Fitted>,
    /// What was stored since the last question. It joins the profile at the next one.
    stored: Vec<Measurement>,
    bookmark: Option<Bookmark>,
}

impl State {
    fn replace_profile(&mut self, mut profile: Profile) {
        let Fitted { plugin, policy, .. } = &*self.fitted;
        profile.models = self.fitted.models().into();
        self.fitted = Arc::new(Fitted::new(profile, plugin.clone(), policy.clone()));
        self.stored.clear();
    }
}

impl Source {
    /// Opens a saved source, or imports and fits a profile or a folder of them. It is read-only.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &Sandbox::default())
    }

    /// Like [`open`](Self::open), with the host's limits and its `perf-lookup` component.
    pub fn open_with(path: impl AsRef<Path>, host: &Sandbox) -> Result<Self> {
        Self::from_profile(import(&[path], host)?.0, host)
    }

    /// Opens a saved source so that [`store`](Self::store) adds to it, or starts an empty one.
    pub fn open_writable(path: impl AsRef<Path>, host: &Sandbox) -> Result<Self> {
        let path = std::path::absolute(&path).at(path.as_ref())?;
        let (profile, bookmark) = Writer::lock(&path)?.read_or_start(Profile::default)?;
        let source = Self { path: Some(path), ..Self::from_profile(profile, host)? };
        source.state().bookmark = Some(bookmark);
        Ok(source)
    }

    /// Fits whatever the profile has no model for.
    pub fn from_profile(profile: Profile, host: &Sandbox) -> Result<Self> {
        Self::new(profile, host.playing(Interface::PerfLookup)?, host)
    }

    /// A plugin that needs no measurements, such as a model of a device.
    pub fn from_plugin(plugin: Plugin, config: Map<String, Value>, host: &Sandbox) -> Result<Self> {
        Self::new(Profile { config, ..Profile::default() }, plugin, host)
    }

    fn new(profile: Profile, plugin: Plugin, host: &Sandbox) -> Result<Self> {
        profile.check().map_err(Error::usage)?;
        let fitted = Fitted::new(profile, plugin, host.policy.clone());
        fitted.outcome()?;
        let state = State { fitted: Arc::new(fitted), stored: Vec::new(), bookmark: None };
        Ok(Self { state: Mutex::new(state), path: None })
    }

    /// Writes its measurements and models to one file. It replaces no other kind of file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let fitted = self.current();
        let (mut profile, models) = (fitted.profile.clone(), fitted.outcome()?.models.clone());
        let writer = Writer::lock(path.as_ref())?;
        let own = self.path.as_ref().and_then(|own| own.canonicalize().ok());
        if own.is_some() && own == path.as_ref().canonicalize().ok() {
            // Other writers may have stored more meanwhile.
            profile = writer.read_or_start(|| profile)?.0;
        }
        profile.models = models;
        writer.write(&profile)
    }

    /// Adds a measurement, which is on the disk when this returns.
    pub fn store(&self, call: &Call, latency_us: f64) -> Result<()> {
        self.store_many(&[Measurement { call: call.clone(), latencies_us: vec![latency_us] }])
    }

    /// Adds all of these or none, in one write. It also takes in what other writers have stored.
    pub fn store_many(&self, measurements: &[Measurement]) -> Result<()> {
        let path = self.path.as_ref().ok_or_else(|| {
            Error::usage("this source is read-only; open it for writing to store in it")
        })?;
        let added = Profile { measurements: measurements.into(), ..Profile::default() };
        added.check().map_err(Error::usage)?;
        let writer = Writer::lock(path)?;
        let mut known = self.state().bookmark.clone();
        let news = known.as_mut().map(|it| writer.read_on(it)).transpose()?.flatten();
        let (whole, mut bookmark, news) = match known.zip(news) {
            Some((bookmark, news)) => (None, bookmark, news),
            None => {
                let (profile, bookmark) =
                    writer.read_or_start(|| self.current().profile.clone())?;
                (Some(profile), bookmark, Vec::new())
            }
        };
        if !measurements.is_empty() {
            writer.append(&mut bookmark, measurements)?;
        }
        let mut state = self.state();
        if let Some(profile) = whole {
            state.replace_profile(profile);
        }
        state.stored.extend(news.into_iter().chain(added.measurements));
        state.bookmark = Some(bookmark);
        Ok(())
    }

    /// Whether it was opened for writing.
    pub fn is_writable(&self) -> bool {
        self.path.is_some()
    }

    /// Whether an instance is waiting, so that the next call need not fit or start one.
    pub fn has_idle_instance(&self) -> bool {
        let state = self.state();
        state.stored.is_empty() && state.fitted.has_idle_instance()
    }

    /// The tables that it estimates from, with repeats merged. Storing may add to their end.
    pub fn tables(&self) -> Result<Arc<[Table]>> {
        Ok(self.current().outcome()?.tables.clone())
    }

    /// Estimates for points on the axes of one of the [`tables`](Self::tables), joined.
    pub fn estimate(&self, table: usize, points: &[f64]) -> Result<Vec<Estimate>> {
        self.current().estimate(table, points)
    }

    fn current(&self) -> Arc<Fitted> {
        let mut state = self.state();
        if !state.stored.is_empty() {
            let mut profile = state.fitted.profile.clone();
            profile.measurements.append(&mut state.stored);
            state.replace_profile(profile);
        }
        state.fitted.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Lookup for Source {
    fn lookup_many(&self, calls: &[Call]) -> Result<Vec<Answer>> {
        self.current().lookup(calls)
    }
}
