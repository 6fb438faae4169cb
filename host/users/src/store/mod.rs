//! The store as its users see it.

mod npz;
mod open;
mod own_npz;
mod session;
mod transfer;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::database::{Change, Record, Snapshot, UserDatabase};
use crate::{Feedback, Population, Query, Ranking, UserState};
use tensormill_core::{Error, Result};

use self::session::{Plan, Session};
pub use self::transfer::ImportOptions;
use crate::UserRule;

/// Users' states in a SQLite file or on Valkey, which any number of processes may share.
///
/// [`update`](Self::update) and the methods of the rule are stored when they return. Edits
/// through [`get_state`](Self::get_state) and [`save_state`](Self::save_state) wait for
/// [`persist`](Self::persist).
pub struct UserStore {
    database: UserDatabase,
    session: Session,
    rule: UserRule,
    path: PathBuf,
}

impl UserStore {
    /// The store's name in messages. It holds no password.
    pub fn name(&self) -> &str {
        self.database.name()
    }

    /// The database's file, or else its server's address without the password.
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
                let (state, was_stored, revision) = self.fetch(&[id])?.remove(0);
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
        let ids = Vec::from_iter(unsaved.iter().map(|state| state.user_id.as_str()));
        let decide = |Snapshot { records, .. }| {
            let mut conflicts = Vec::new();
            let changes = unsaved.iter().zip(records).map(|(&state, record)| {
                match session.plan(state, record.as_ref()) {
                    Plan::Write => return Change::Put(state.clone()),
                    Plan::Conflict => conflicts.push(state.user_id.clone()),
                    Plan::Yield => {}
                }
                Change::Keep
            });
            let changes = changes.collect();
            if conflicts.is_empty() { Ok(changes) } else { Err(conflict(path, conflicts)) }
        };
        let (changes, revision) =
            if ids.is_empty() { (Vec::new(), 0) } else { database.write(&ids, decide)? };
        session.held.clear();
        written(changes).for_each(|state| session.see(&state, true, revision));
        Ok(())
    }

    /// Drops a user's unsaved edits and reads them anew, as after a conflict.
    pub fn reload(&mut self, id: &str) -> Result<&mut UserState> {
        self.session.held.remove(id);
        self.get_state(id)
    }

    /// Reads, changes and writes a user while other writers wait, and returns the new state.
    ///
    /// Unsaved edits to that user are written with it, unless they conflict. On a server, `change`
    /// is called again if it takes seconds and another writer changes the user meanwhile.
    pub fn update(
        &mut self,
        id: &str,
        mut change: impl FnMut(&mut UserState) -> Result<()>,
    ) -> Result<UserState> {
        let changed = self.change_all(&[id], |mut states| change(&mut states[0]).map(|()| states));
        Ok(changed?.remove(0))
    }

    /// Ranks candidates for a user, who is neither stored nor held because of it.
    pub fn rank(&mut self, id: &str, query: Query<'_>) -> Result<Ranking> {
        let state = self.peek(id)?;
        self.rule.rank(&state, query)
    }

    /// Like [`rank`](Self::rank) for each pair, with one read of the store and one call of the rule.
    pub fn rank_many(&mut self, queries: &[(&str, Query<'_>)]) -> Result<Vec<Ranking>> {
        let states = self.peek_many(&Vec::from_iter(queries.iter().map(|(id, _)| *id)))?;
        self.rule.rank_many(&Vec::from_iter(states.iter().zip(queries.iter().map(|(_, it)| *it))))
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
            for round in &rounds {
                let requests = Vec::from_iter(round.iter().map(|&(user, it)| (&states[user], it)));
                for (state, &(user, _)) in rule.learn_many(&requests)?.into_iter().zip(round) {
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
        let decide = |it: Snapshot| {
            Ok(vec![if it.records[0].is_some() { Change::Delete } else { Change::Keep }])
        };
        let (changes, revision) = self.database.write(&[id], decide)?;
        self.session.see_absent(id, revision);
        Ok(matches!(changes[..], [Change::Delete]))
    }

    /// The ids of the stored users, in the order of their bytes. It verifies every record.
    pub fn list(&mut self) -> Result<Vec<String>> {
        self.collect("Reading users", |state| state.user_id)
    }

    /// What is stored for a user.
    pub fn stored(&mut self, id: &str) -> Result<Option<UserState>> {
        Ok(self.database.read(&[id])?.records.remove(0).map(|record| record.state))
    }

    /// A copy of a user's unsaved edit, or else of their present state. The store does not hold it.
    pub fn peek(&mut self, id: &str) -> Result<UserState> {
        Ok(self.peek_many(&[id])?.remove(0))
    }

    /// Like [`peek`](Self::peek) for each id, with one read of the store.
    pub fn peek_many(&mut self, ids: &[&str]) -> Result<Vec<UserState>> {
        self.latest(ids, ids.iter().map(|&id| self.session.held.get(id).cloned()).collect())
    }

    /// For each user, the state that was handed out if it has been edited, or else the present one.
    #[doc(hidden)]
    pub fn latest(&mut self, ids: &[&str], held: Vec<Option<UserState>>) -> Result<Vec<UserState>> {
        let present = self.fetch(ids)?;
        let Self { session, .. } = self;
        let choose =
            |((state, is_stored, _), held): ((UserState, bool, i64), Option<UserState>)| {
                held.filter(|it| session.is_edited(it) || !is_stored && session.is_unsaved(it))
                    .unwrap_or(state)
            };
        Ok(present.into_iter().zip(held).map(choose).collect())
    }

    /// How many users are stored, and the sum of their `z_long`.
    pub fn population(&mut self) -> Result<Population> {
        let none = || Population { sum: vec![0.0; self.rule.k()], count: 0 };
        Ok(self.database.read(&[])?.population.unwrap_or_else(none))
    }

    /// Each user's state, whether that is stored, and the store's revision.
    fn fetch(&mut self, ids: &[&str]) -> Result<Vec<(UserState, bool, i64)>> {
        let Snapshot { records, population, revision } = self.database.read(ids)?;
        let state = |(id, record): (&&str, Option<Record>)| match record {
            Some(record) => Ok((record.state, true, revision)),
            None => Ok((start(&self.rule, id, population.as_ref())?, false, revision)),
        };
        ids.iter().zip(records).map(state).collect()
    }

    fn change_all(
        &mut self,
        ids: &[&str],
        mut change: impl FnMut(Vec<UserState>) -> Result<Vec<UserState>>,
    ) -> Result<Vec<UserState>> {
        let Self { database, session, rule, path } = self;
        rule.prepare()?;
        let (changes, revision) =
            database.write(ids, |Snapshot { records, population, .. }| {
                let current = |(&id, record): (&&str, Option<Record>)| {
                    let held =
                        session.held.get(id).map(|it| (it, session.plan(it, record.as_ref())));
                    match (held, record) {
                        (Some((held, Plan::Write)), _) => Ok(held.clone()),
                        (Some((_, Plan::Conflict)), _) => Err(conflict(path, vec![id.into()])),
                        (_, Some(record)) => Ok(record.state),
                        (_, None) => start(rule, id, population.as_ref()),
                    }
                };
                let states = change(ids.iter().zip(records).map(current).collect::<Result<_>>()?)?;
                for (state, id) in states.iter().zip(ids) {
                    if state.user_id != *id {
                        return Err(state.refuse(&format!("an update of '{id}' must keep that id")));
                    }
                }
                Ok(states.into_iter().map(Change::Put).collect())
            })?;
        let states = Vec::from_iter(written(changes));
        for state in &states {
            session.held.remove(&state.user_id);
            session.see(state, true, revision);
        }
        Ok(states)
    }
}

fn start(rule: &UserRule, id: &str, population: Option<&Population>) -> Result<UserState> {
    rule.start(
        id,
        population.ok_or_else(|| Error::usage("the store has not given its users' sum"))?,
    )
}

fn written(changes: Vec<Change>) -> impl Iterator<Item = UserState> {
    changes
        .into_iter()
        .filter_map(|it| if let Change::Put(state) = it { Some(state) } else { None })
}

fn conflict(path: &Path, users: Vec<String>) -> Error {
    Error::Conflict { file: path.display().to_string(), users }
}
