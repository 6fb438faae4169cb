//! Opening a store, and making one.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Map;
use tensormill_core::{Error, Result};
use tensormill_files::{At, scheme_of};
use tensormill_sandbox::Sandbox;

use super::own_npz::{self, Contents};
use super::session::Session;
use super::{UserStore, npz};
use crate::UserRule;
use crate::database::{UserDatabase, UserFile, UserServer};

/// A database, and the k of its vectors.
pub type Opened = (UserDatabase, usize);

impl UserStore {
    /// Opens the store in a file or at a `redis://` URL, or makes it, with the built-in rule for
    /// vectors of length `k`.
    ///
    /// A path that ends in `.npz` stands for the store at that path with `.sqlite` added. The store
    /// takes in the users that are new or changed in the npz, and never changes that file.
    pub fn open(k: usize, path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, UserRule::new(k)?)
    }

    /// Like [`open`](Self::open), with this rule and its host.
    pub fn open_with(path: impl AsRef<Path>, rule: UserRule) -> Result<Self> {
        let given = path.as_ref();
        let opened = match find(given, rule.host())? {
            Some(opened) => opened,
            None => create(given, rule.k(), given, rule.host())?,
        };
        Self::start(given, opened, rule)?.with_own_npz(given)
    }

    /// Opens a store that must exist, whatever its k, with the host's rule.
    pub fn open_existing(path: impl AsRef<Path>, host: &Sandbox) -> Result<Self> {
        let given = path.as_ref();
        let opened = match (find(given, host)?, url_of(given)) {
            (Some(opened), _) => opened,
            (None, None) => open_file(given, host)?,
            (None, Some(url)) => {
                let name = tensormill_valkey::Address::parse(&url)?.name;
                return Err(Error::file(name, "it has no such store of users"));
            }
        };
        Self::start_as_it_is(given, opened, host)?.with_own_npz(given)
    }

    /// The file of the store that a path stands for.
    pub fn database_for(path: &Path) -> PathBuf {
        if npz::has_npz_extension(path) { path.with_added_extension("sqlite") } else { path.into() }
    }

    pub(super) fn start_as_it_is(given: &Path, opened: Opened, host: &Sandbox) -> Result<Self> {
        let rule = UserRule::with(opened.1, &Map::new(), host)?;
        Self::start(given, opened, rule)
    }

    fn start(given: &Path, (mut database, k): Opened, rule: UserRule) -> Result<Self> {
        let (name, path) = match &database {
            UserDatabase::Server(server) => (server.name().into(), server.name().into()),
            UserDatabase::File(_) => {
                let path = Self::database_for(given);
                (given.display().to_string(), std::path::absolute(&path).at(&path)?)
            }
        };
        if k != rule.k() {
            return Err(Error::file(
                name,
                format!("it holds vectors of k = {k}, not {}", rule.k()),
            ));
        }
        let session = Session::new(database.revision()?);
        Ok(Self { database, session, rule, path })
    }

    fn with_own_npz(mut self, given: &Path) -> Result<Self> {
        if let UserDatabase::File(file) = &mut self.database
            && npz::has_npz_extension(given)
        {
            own_npz::take_in(given, &self.path, file, self.rule.host())?;
            self.session = Session::new(self.database.revision()?);
        }
        Ok(self)
    }
}

fn url_of(given: &Path) -> Option<String> {
    Some(given.to_string_lossy().into_owned()).filter(|it| tensormill_valkey::is_url(it))
}

fn open_server(url: &str, k: Option<usize>, host: &Sandbox) -> Result<Option<Opened>> {
    let server = UserServer::open(url, k, host.policy.observer.clone())?;
    Ok(server.map(|server| (server.k, UserDatabase::Server(server.into()))).map(|(k, it)| (it, k)))
}

fn open_file(given: &Path, host: &Sandbox) -> Result<Opened> {
    let mut file = UserFile::open(&UserStore::database_for(given), host.policy.observer.clone())?;
    let k = file.read(|users| Ok(users.k()))?;
    Ok((UserDatabase::File(file), k))
}

/// The store that `given` stands for, if there is one.
pub fn find(given: &Path, host: &Sandbox) -> Result<Option<Opened>> {
    if let Some(url) = url_of(given) {
        return open_server(&url, None, host);
    }
    let path = UserStore::database_for(given);
    // Opening refuses an address, without quoting it.
    let is_there = scheme_of(given).is_some() || fs::exists(&path).at(&path)?;
    is_there.then(|| open_file(given, host)).transpose()
}

/// Makes a store, unless another process is faster. It starts with the users of `first`, if that
/// is an npz.
pub fn create(given: &Path, k: usize, first: &Path, host: &Sandbox) -> Result<Opened> {
    if let Some(url) = url_of(given) {
        let gone = || Error::usage("the server has lost the store that it has just made");
        return open_server(&url, Some(k), host)?.ok_or_else(gone);
    }
    let contents = match npz::has_npz_extension(first) && fs::exists(first).at(first)? {
        true => Contents::read(first, Some(k), false, host)?,
        false => Contents::default(),
    };
    UserFile::create(&UserStore::database_for(given), k, host.policy.observer.clone(), |users| {
        contents.states.iter().try_for_each(|state| users.put(state))?;
        if npz::has_npz_extension(given) { contents.note(users) } else { Ok(()) }
    })?;
    open_file(given, host)
}
