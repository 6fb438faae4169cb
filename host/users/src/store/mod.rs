//! The store as its users see it.

mod npz;
mod session;
mod transfer;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::database::{UserDatabase, Users};
use crate::{Feedback, Population, Query, Ranking, UserState};
use serde_json::Map;
use tensormill_core::{Error, Result};

use self::session::{Plan, Session};
pub use self::transfer::ImportOptions;
use crate::UserRule;
use tensormill_files::At;
use tensormill_sandbox::Sandbox;

/// Users' states in a SQLite file, which any number of processes may share.
///
/// [`update`](Self::update) and the methods of the rule are on the disk when they return. Edits
/// through [`get_state`](Self::get_state) and [`save_state`](Self::save_state) wait for
/// [`persist`](Self::persist).
pub struct UserStore {
    database: UserDatabase,
    session: Session,
    rule: UserRule,
    path: PathBuf,
}

impl UserStore {
    /// Opens the store at `path`, or makes it, with the built-in rule for vectors of length `k`.
    ///
    /// A path that ends in `.npz` stands for the store at that path with `.sqlite` added. If there
    /// is none yet, it starts with the users in the npz, which is never changed.
    pub fn open(k: usize, path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, UserRule::new(k)?)
    }

    /// Like [`open`](Self::open), with this rule and its host.
    pub fn open_with(path: impl AsRef<Path>, rule: UserRule) -> Result<Self> {
        let (given, host) = (path.as_ref(), rule.host());
        let path = Self::database_for(given);
        if !fs::exists(&path).at(&path)? {
            let states = match path != given && fs::exists(given).at(given)? {
                true => npz::read(given, Some(rule.k()), false, host)?,
                false => Vec::new(),
            };
            UserDatabase::create(&path, rule.k(), &states, host.policy.observer.clone())?;
        }
        Self::connect(path, host, |k| match k == rule.k() {
            true => Ok(rule.clone()),
            false => {
                let cause = format!("it holds vectors of k = {k}, not {}", rule.k());
                Err(Error::file(given.display(), cause))
            }
        })
    }

    /// Opens a store that must exist, whatever its k, with the host's rule.
    pub fn open_existing(path: impl AsRef<Path>, host: &Sandbox) -> Result<Self> {
        Self::connect(Self::database_for(path.as_ref()), host, |k| {
            UserRule::with(k, &Map::new(), host)
        })
    }

    fn connect(
        path: PathBuf,
        host: &Sandbox,
        rule_for: impl FnOnce(usize) -> Result<UserRule>,
    ) -> Result<Self> {
        let mut database = UserDatabase::open(&path, host.policy.observer.clone())?;
        let (k, revision) = database.read(|users| Ok((users.k(), users.revision())))?;
        let path = std::path::absolute(&path).at(&path)?;
        Ok(Self { database, session: Session::new(revision), rule: rule_for(k)?, path })
    }

    /// The file of the store that a path stands for.
    pub fn database_for(path: &Path) -> PathBuf {
        if npz::has_npz_extension(path) { path.with_added_extension("sqlite") } else { path.into() }
    }

    /// The database's file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The rule, for work on states in memory.
    pub fn rule(&self) -> &UserRule {
        &self.rule
    }

    /// A user's state, to be edited in place. A new user's is made by the rule.
    pub fn get_state(&mut self, id: &str) -> Result<&mut UserState> {
        let state = match self.session.held.remove(id) {
            Some(state) => state,
            None => {
                let (state, was_stored, revision) = self.fetch(id)?;
                self.session.see(&state, was_stored, revision);
                state
            }
        };
        Ok(self.session.held.entry(id.into()).or_insert(state))
    }

    /// Takes a state in the place of its user's, for the next [`persist`](Self::persist).
    pub fn save_state(&mut self, state: UserState) -> Result<()> {
        state.check(self.rule.k())?;
        self.session.held.insert(state.user_id.clone(), state);
        Ok(())
    }

    /// Writes all new and edited states, or none. After an error the edits are still held.
    ///
    /// It is an [`Error::Conflict`] if another writer has changed an edited user since this handle
    /// read them.
    pub fn persist(&mut self) -> Result<()> {
        let Self { database, session, path, .. } = self;
        if let Some((id, state)) = session.held.iter().find(|(id, state)| **id != state.user_id) {
            return Err(state.refuse(&format!("it is the state of '{id}'; save a copy instead")));
        }
        let unsaved = Vec::from_iter(session.held.values().filter(|it| session.is_unsaved(it)));
        let mut written = BTreeSet::new();
        let write = |users: &mut Users<'_>| {
            let mut conflicts = Vec::new();
            for state in &unsaved {
                match session.plan(state, users.get(&state.user_id)?.as_ref()) {
                    Plan::Write => {
                        users.put(state)?;
                        written.insert(state.user_id.clone());
                    }
                    Plan::Conflict => conflicts.push(state.user_id.clone()),
                    Plan::Yield => {}
                }
            }
            if conflicts.is_empty() { Ok(users.revision()) } else { Err(conflict(path, conflicts)) }
        };
        let revision = if unsaved.is_empty() { 0 } else { database.write(write)? };
        let held = std::mem::take(&mut session.held);
        written.iter().for_each(|id| session.see(&held[id], true, revision));
        Ok(())
    }

    /// Drops a user's unsaved edits and reads them anew, as after a conflict.
    pub fn reload(&mut self, id: &str) -> Result<&mut UserState> {
        self.session.held.remove(id);
        self.get_state(id)
    }

    /// Reads, changes and writes a user while other writers wait, and returns the new state.
    ///
    /// Unsaved edits to that user are written with it, unless they conflict.
    pub fn update(
        &mut self,
        id: &str,
        change: impl FnOnce(&mut UserState) -> Result<()>,
    ) -> Result<UserState> {
        let changed = self.change_all(&[id], |mut states| change(&mut states[0]).map(|()| states));
        Ok(changed?.remove(0))
    }

    /// Ranks candidates for a user, who is neither stored nor held because of it.
    pub fn rank(&mut self, id: &str, query: Query<'_>) -> Result<Ranking> {
        let state = self.peek(id)?;
        self.rule.rank(&state, query)
    }

    /// An [`update`](Self::update) that applies a reward.
    pub fn learn(&mut self, id: &str, feedback: Feedback<'_>) -> Result<UserState> {
        Ok(self.learn_many(&[(id, feedback)])?.remove(0))
    }

    /// Applies rewards in order, in one transaction. Returns each user's last state, in id order.
    pub fn learn_many(&mut self, feedback: &[(&str, Feedback<'_>)]) -> Result<Vec<UserState>> {
        let ids = Vec::from_iter(BTreeSet::from_iter(feedback.iter().map(|(id, _)| *id)));
        // A user's second reward must see the first, so it goes into a second call.
        let (mut rounds, mut turns) = (Vec::new(), vec![0; ids.len()]);
        for (id, feedback) in feedback {
            let user = ids.partition_point(|other| other < id);
            rounds.resize_with(rounds.len().max(turns[user] + 1), Vec::new);
            rounds[turns[user]].push((user, *feedback));
            turns[user] += 1;
        }
        let rule = self.rule.clone();
        self.change_all(&ids, |mut states| {
            for round in rounds {
                let requests = Vec::from_iter(round.iter().map(|&(user, it)| (&states[user], it)));
                for (state, (user, _)) in rule.learn_many(&requests)?.into_iter().zip(round) {
                    states[user] = state;
                }
            }
            Ok(states)
        })
    }

    /// An [`update`](Self::update) that ends a user's visit.
    pub fn end_visit(&mut self, id: &str) -> Result<UserState> {
        let rule = self.rule.clone();
        Ok(self.change_all(&[id], |states| rule.end_visit(&states))?.remove(0))
    }

    /// An [`update`](Self::update) that forgets all that was learned of a user.
    pub fn reset(&mut self, id: &str) -> Result<UserState> {
        let rule = self.rule.clone();
        Ok(self.change_all(&[id], |states| rule.reset(&states))?.remove(0))
    }

    /// Removes a user at once, unsaved edits too. Tells whether they were stored.
    pub fn delete(&mut self, id: &str) -> Result<bool> {
        let (was_stored, revision) =
            self.database.write(|users| Ok((users.delete(id)?, users.revision())))?;
        self.session.see_absent(id, revision);
        Ok(was_stored)
    }

    /// The ids of the stored users, in the order of their bytes. It verifies every record.
    pub fn list(&mut self) -> Result<Vec<String>> {
        self.collect("Reading users", |state| state.user_id)
    }

    /// What is on the disk for a user.
    pub fn stored(&mut self, id: &str) -> Result<Option<UserState>> {
        self.database.read(|users| Ok(users.get(id)?.map(|record| record.state)))
    }

    /// A copy of a user's unsaved edit, or else of their present state. The store does not hold it.
    pub fn peek(&mut self, id: &str) -> Result<UserState> {
        match self.session.held.get(id).cloned() {
            Some(held) => self.latest(held),
            None => Ok(self.fetch(id)?.0),
        }
    }

    /// A state that was handed out if it has been edited, and otherwise its user's present one.
    #[doc(hidden)]
    pub fn latest(&mut self, held: UserState) -> Result<UserState> {
        if self.session.is_edited(&held) {
            return Ok(held);
        }
        let (state, is_stored, _) = self.fetch(&held.user_id)?;
        Ok(if !is_stored && self.session.is_unsaved(&held) { held } else { state })
    }

    /// How many users are stored, and the sum of their `z_long`.
    pub fn population(&mut self) -> Result<Population> {
        self.database.read(|users| Ok(users.population()))
    }

    /// A user's state, whether that is stored, and the store's revision.
    fn fetch(&mut self, id: &str) -> Result<(UserState, bool, i64)> {
        let (record, revision) = self.database.read(|users| {
            Ok((users.get(id)?.ok_or_else(|| users.population()), users.revision()))
        })?;
        match record {
            Ok(record) => Ok((record.state, true, revision)),
            Err(population) => Ok((self.rule.start(id, &population)?, false, revision)),
        }
    }

    fn change_all(
        &mut self,
        ids: &[&str],
        change: impl FnOnce(Vec<UserState>) -> Result<Vec<UserState>>,
    ) -> Result<Vec<UserState>> {
        let Self { database, session, rule, path } = self;
        rule.prepare()?;
        let (states, revision) = database.write(|users| {
            let current = |&id: &&str| {
                let record = users.get(id)?;
                let held = session.held.get(id).map(|it| (it, session.plan(it, record.as_ref())));
                match (held, record) {
                    (Some((held, Plan::Write)), _) => Ok(held.clone()),
                    (Some((_, Plan::Conflict)), _) => Err(conflict(path, vec![id.into()])),
                    (_, Some(record)) => Ok(record.state),
                    (_, None) => rule.start(id, &users.population()),
                }
            };
            let states = change(ids.iter().map(current).collect::<Result<_>>()?)?;
            for (state, id) in states.iter().zip(ids) {
                if state.user_id != *id {
                    return Err(state.refuse(&format!("an update of '{id}' must keep that id")));
                }
                users.put(state)?;
            }
            Ok((states, users.revision()))
        })?;
        for state in &states {
            session.held.remove(&state.user_id);
            session.see(state, true, revision);
        }
        Ok(states)
    }
}

fn conflict(path: &Path, users: Vec<String>) -> Error {
    Error::Conflict { file: path.display().to_string(), users }
}
