//! Importing and exporting a store's users.

use std::fs;
use std::path::Path;

use crate::UserState;
use crate::database::Record;
use serde_json::Map;
use tensormill_core::{Error, Result};

use super::{UserStore, npz};
use crate::UserRule;
use tensormill_files::At;
use tensormill_sandbox::Sandbox;

/// What an import may do in place of failing.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct ImportOptions {
    /// Replace stored users whose state differs.
    pub replace: bool,
    /// Leave out users that cannot be read or stored, with a warning for each.
    pub skip_invalid: bool,
}

impl ImportOptions {
    /// Sets [`replace`](field@Self::replace).
    pub fn replace(self, replace: bool) -> Self {
        Self { replace, ..self }
    }

    /// Sets [`skip_invalid`](field@Self::skip_invalid).
    pub fn skip_invalid(self, skip_invalid: bool) -> Self {
        Self { skip_invalid, ..self }
    }
}

impl UserStore {
    /// Stores all the users of an npz or none, and returns how many there were.
    pub fn import_npz(&mut self, npz: impl AsRef<Path>, options: ImportOptions) -> Result<usize> {
        let (k, host) = (self.rule.k(), self.rule.host());
        let states = npz::read(npz.as_ref(), Some(k), options.skip_invalid, host)?;
        self.import(&states, options)
    }

    /// Like [`import_npz`](Self::import_npz), but makes the store if need be, with the npz's k.
    pub fn import_into(
        path: impl AsRef<Path>,
        npz: impl AsRef<Path>,
        options: ImportOptions,
        host: &Sandbox,
    ) -> Result<usize> {
        let (path, npz) = (path.as_ref(), npz.as_ref());
        let database = Self::database_for(path);
        if fs::exists(&database).at(&database)? {
            return Self::open_existing(path, host)?.import_npz(npz, options);
        }
        let states = npz::read(npz, None, options.skip_invalid, host)?;
        let none = || Error::file(npz.display(), "it holds no user to take k from");
        let rule =
            UserRule::with(states.first().ok_or_else(none)?.z_long.len(), &Map::new(), host)?;
        // An npz that names the store is its first import, unless it is the one just read.
        let path = if is_same_file(path, npz) { &database } else { path };
        Self::open_with(path, rule)?.import(&states, options)
    }

    /// Writes the stored users to an npz, which appears whole. Returns how many there were.
    pub fn export_npz(&mut self, npz: impl AsRef<Path>) -> Result<usize> {
        self.check_target(npz.as_ref())?;
        npz::write(npz.as_ref(), self.collect("Exporting users", |state| state)?)
    }

    /// Like [`export_npz`](Self::export_npz), but leaves out damaged users, with a warning.
    pub fn salvage_npz(&mut self, npz: impl AsRef<Path>) -> Result<usize> {
        self.check_target(npz.as_ref())?;
        let (states, loss) = self.database.read(|users| users.salvage())?;
        loss.map_or(Ok(()), |loss| self.rule.host().warn_or_refuse(loss))?;
        npz::write(npz.as_ref(), states)
    }

    /// Something of every stored user.
    pub(super) fn collect<T>(&mut self, task: &str, pick: fn(UserState) -> T) -> Result<Vec<T>> {
        let (mut picked, host) = (Vec::new(), self.rule.host());
        self.database.read(|users| {
            let count = users.population().count;
            users.for_each(|state| {
                picked.push(pick(state));
                host.progress(task, picked.len() as u64, count)
            })
        })?;
        Ok(picked)
    }

    fn import(&mut self, states: &[UserState], options: ImportOptions) -> Result<usize> {
        let (file, host) = (self.path.display(), self.rule.host());
        let revision = self.database.write(|users| {
            for (done, state) in (0..).zip(states) {
                host.progress("Importing users", done, states.len() as u64)?;
                match users.get(&state.user_id)? {
                    Some(old) if Record::fingerprint(&old.state) == Record::fingerprint(state) => {}
                    Some(_) if !options.replace => {
                        let id = &state.user_id;
                        let cause = format!("it has another state for user '{id}'");
                        return Err(Error::file(&file, cause + "; use `replace` to overwrite it"));
                    }
                    _ => users.put(state)?,
                }
            }
            Ok(users.revision())
        })?;
        // A state that was read before is now stale, so an edit of it must still conflict.
        for state in states {
            if !self.session.has_seen(&state.user_id) {
                self.session.see(state, true, revision);
            }
        }
        Ok(states.len())
    }

    fn check_target(&self, npz: &Path) -> Result<()> {
        let cause = if !npz::has_npz_extension(npz) {
            "its name must end in .npz"
        } else if is_same_file(&Self::database_for(npz), &self.path) {
            "it names this store, whose own npz is never changed; choose another name"
        } else {
            return Ok(());
        };
        Err(Error::file(npz.display(), cause))
    }
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}
