//! Importing and exporting a store's users.

use std::collections::BTreeMap;
use std::path::Path;

use crate::UserState;
use crate::database::{Change, Record, Snapshot, UserDatabase};
use tensormill_core::{Error, Result};

use super::own_npz::Contents;
use super::{UserStore, npz, open};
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
        let (npz, k, host) = (npz.as_ref(), self.rule.k(), self.rule.host());
        refuse_url(npz)?;
        self.import(npz, &Contents::read(npz, Some(k), options.skip_invalid, host)?, options)
    }

    /// Like [`import_npz`](Self::import_npz), but makes the store if need be, with the npz's k.
    pub fn import_into(
        path: impl AsRef<Path>,
        npz: impl AsRef<Path>,
        options: ImportOptions,
        host: &Sandbox,
    ) -> Result<usize> {
        let (path, npz) = (path.as_ref(), npz.as_ref());
        refuse_url(npz)?;
        if let Some(opened) = open::find(path, host)? {
            return Self::start_as_it_is(path, opened, host)?.import_npz(npz, options);
        }
        let contents = Contents::read(npz, None, options.skip_invalid, host)?;
        let none = || Error::file(npz.display(), "it holds no user to take k from");
        let k = contents.states.first().ok_or_else(none)?.z_long.len();
        // An npz that names the store is its first import, unless it is the one just read.
        let first = if is_same_file(path, npz) { Path::new("") } else { path };
        let opened = open::create(path, k, first, host)?;
        Self::start_as_it_is(path, opened, host)?.import(npz, &contents, options)
    }

    /// Writes the stored users to an npz, which appears whole. Returns how many there were.
    pub fn export_npz(&mut self, npz: impl AsRef<Path>) -> Result<usize> {
        self.check_target(npz.as_ref())?;
        npz::write(npz.as_ref(), self.collect("Exporting users", |state| state)?)
    }

    /// Like [`export_npz`](Self::export_npz), but leaves out damaged users, with a warning.
    pub fn salvage_npz(&mut self, npz: impl AsRef<Path>) -> Result<usize> {
        self.check_target(npz.as_ref())?;
        let (states, loss) = match &mut self.database {
            UserDatabase::File(file) => file.read(|users| users.salvage())?,
            UserDatabase::Server(server) => {
                let (mut states, mut loss) = (BTreeMap::new(), server.read(&[]).err());
                server.scan(|state| {
                    match state {
                        Ok(state) => drop(states.insert(state.user_id.clone(), state)),
                        Err(damage) => loss = Some(damage),
                    }
                    Ok(())
                })?;
                (states.into_values().collect(), loss)
            }
        };
        loss.map_or(Ok(()), |loss| self.rule.host().warn_or_refuse(loss))?;
        npz::write(npz.as_ref(), states)
    }

    /// Something of every stored user.
    pub(super) fn collect<T>(&mut self, task: &str, pick: fn(UserState) -> T) -> Result<Vec<T>> {
        let (mut done, host) = (0, self.rule.host());
        self.database.collect(|state, count| {
            done += 1;
            host.progress(task, done, count.max(done)).map(|()| pick(state))
        })
    }

    fn import(&mut self, npz: &Path, contents: &Contents, options: ImportOptions) -> Result<usize> {
        let (file, host, states) = (self.path.display(), self.rule.host(), &contents.states);
        let change = |(done, (state, old)): (u64, (&UserState, Option<Record>))| {
            host.progress("Importing users", done, states.len() as u64)?;
            match old {
                Some(old) if Record::fingerprint(&old.state) == Record::fingerprint(state) => {
                    Ok(Change::Keep)
                }
                Some(_) if !options.replace => {
                    let cause = format!("it has another state for user '{}'", state.user_id);
                    Err(Error::file(&file, cause + "; use `replace` to overwrite it"))
                }
                _ => Ok(Change::Put(state.clone())),
            }
        };
        let ids = Vec::from_iter(states.iter().map(|state| state.user_id.as_str()));
        let decide = |it: Snapshot| (0..).zip(states.iter().zip(it.records)).map(change).collect();
        let (_, revision) = self.database.write(&ids, decide)?;
        if let UserDatabase::File(file) = &mut self.database
            && npz::has_npz_extension(npz)
            && is_same_file(&Self::database_for(npz), &self.path)
        {
            file.write(|users| contents.note(users))?;
        }
        // A state that was read before is now stale, so an edit of it must still conflict.
        for state in states {
            if !self.session.has_seen(&state.user_id) {
                self.session.see(state, true, revision);
            }
        }
        Ok(states.len())
    }

    fn check_target(&self, npz: &Path) -> Result<()> {
        refuse_url(npz)?;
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

/// No message may quote a URL that stands in the place of the npz.
fn refuse_url(npz: &Path) -> Result<()> {
    match tensormill_valkey::is_url(&npz.to_string_lossy()) {
        true => Err(Error::usage("users are imported from and exported to an npz file, not a URL")),
        false => Ok(()),
    }
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}
