//! What one handle on a store has read and edited, and so what it may write.

use std::collections::{BTreeMap, HashMap};

use crate::UserState;
use crate::database::Record;

/// A user as this handle last read or wrote them.
#[derive(Clone, Copy)]
struct Seen {
    /// The store's revision at the time.
    revision: i64,
    was_stored: bool,
    fingerprint: u128,
}

/// What to do with a held state, given what is stored now.
pub enum Plan {
    Write,
    /// There is no edit to lose, so what is stored stays.
    Yield,
    Conflict,
}

pub struct Session {
    /// The states that were handed out or saved since the last persist.
    pub held: BTreeMap<String, UserState>,
    /// Each user as last read or written. This outlives `held`, since a caller may save a copy of a
    /// state much later.
    seen: HashMap<String, Seen>,
    /// A user who was never read counts as seen when the store was opened.
    opened_at: i64,
}

impl Session {
    pub fn new(opened_at: i64) -> Self {
        Self { held: BTreeMap::new(), seen: HashMap::new(), opened_at }
    }

    pub fn see(&mut self, state: &UserState, was_stored: bool, revision: i64) {
        let seen = Seen { revision, was_stored, fingerprint: Record::fingerprint(state) };
        self.seen.insert(state.user_id.clone(), seen);
    }

    /// Notes that a user has no record. Whatever is saved for them next counts as an edit.
    pub fn see_absent(&mut self, id: &str, revision: i64) {
        self.held.remove(id);
        self.see(&UserState::zeros(id, 0), false, revision);
    }

    pub fn has_seen(&self, id: &str) -> bool {
        self.seen.contains_key(id)
    }

    /// Whether a state is edited, or is a new user's.
    pub fn is_unsaved(&self, state: &UserState) -> bool {
        self.is_edited(state) || self.seen.get(&state.user_id).is_some_and(|it| !it.was_stored)
    }

    pub fn plan(&self, state: &UserState, stored: Option<&Record>) -> Plan {
        let seen = self.seen.get(&state.user_id);
        let has_moved = match stored {
            Some(record) => record.revision > seen.map_or(self.opened_at, |seen| seen.revision),
            None => seen.is_some_and(|seen| seen.was_stored),
        };
        match has_moved {
            false => Plan::Write,
            true if self.is_edited(state) => Plan::Conflict,
            true => Plan::Yield,
        }
    }

    pub fn is_edited(&self, state: &UserState) -> bool {
        let seen = self.seen.get(&state.user_id);
        seen.is_none_or(|seen| seen.fingerprint != Record::fingerprint(state))
    }
}
