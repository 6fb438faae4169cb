//! The npz that a store is named after, which may arrive or change after the store was made.
//!
//! The store keeps a fingerprint of each user as the npz last had them. That tells which side has
//! changed a user since.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::time::{Duration, SystemTime};

use tensormill_core::{Error, Result, text};
use tensormill_files::At;
use tensormill_sandbox::Sandbox;
use twox_hash::XxHash3_128;

use super::npz;
use crate::UserState;
use crate::database::{Record, UserFile, Users};

/// A zip file ends with its last members' checksums.
const TAIL_BYTES: u64 = 4096;
/// Two files that were copied together have times as near as this.
const COPYING_TIME: Duration = Duration::from_secs(2);

/// What an npz holds.
#[derive(Default)]
pub struct Contents {
    /// Empty if there is no file.
    stamp: Vec<u8>,
    pub states: Vec<UserState>,
}

/// Changes with the file, and takes no longer for a large one. Empty if there is no file.
fn stamp(path: &Path) -> Result<Vec<u8>> {
    if !fs::exists(path).at(path)? {
        return Ok(Vec::new());
    }
    let read = || {
        let (mut file, mut facts) = (File::open(path)?, Vec::new());
        let (len, modified) = file.metadata().and_then(|it| Ok((it.len(), it.modified()?)))?;
        file.seek(SeekFrom::Start(len.saturating_sub(TAIL_BYTES)))?;
        file.take(TAIL_BYTES).read_to_end(&mut facts)?;
        let age = modified.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        facts.extend(len.to_le_bytes().into_iter().chain(age.as_nanos().to_le_bytes()));
        std::io::Result::Ok(XxHash3_128::oneshot(&facts).to_le_bytes().into())
    };
    read().at(path)
}

impl Contents {
    pub fn read(path: &Path, k: Option<usize>, skip_invalid: bool, host: &Sandbox) -> Result<Self> {
        let stamp = stamp(path)?;
        Ok(Self { states: npz::read(path, k, skip_invalid, host)?, stamp })
    }

    /// Notes that the store has taken these users in.
    pub fn note(&self, users: &Users<'_>) -> Result<()> {
        // Users that have left the npz stay noted, so that deleted ones do not return with them.
        let mut noted = noted(users)?;
        noted.extend(self.states.iter().map(|state| (key(state), Record::fingerprint(state))));
        let numbers = noted.into_iter().flat_map(|(key, print)| [key, print]);
        users.set_npz(&self.stamp, Vec::from_iter(numbers.map(u128::to_le_bytes)).as_flattened())
    }
}

/// A hash, so that no id outlasts its user's deletion.
fn key(state: &UserState) -> u128 {
    XxHash3_128::oneshot(state.user_id.as_bytes())
}

fn noted(users: &Users<'_>) -> Result<BTreeMap<u128, u128>> {
    let bytes = users.npz("users")?.unwrap_or_default();
    let pairs = bytes.as_chunks::<16>().0.as_chunks().0.iter();
    Ok(pairs.map(|&[key, print]| (u128::from_le_bytes(key), u128::from_le_bytes(print))).collect())
}

/// Stores the users that only the npz has changed, or fails if both sides have changed one.
pub fn take_in(path: &Path, database: &Path, file: &mut UserFile, host: &Sandbox) -> Result<()> {
    let (k, earlier) = file.read(|users| Ok((users.k(), users.npz("stamp")?)))?;
    let stamp = stamp(path)?;
    if stamp.is_empty() || earlier.as_ref() == Some(&stamp) {
        return Ok(());
    }
    // An earlier release kept no fingerprints. Its store has started from an npz that is no newer.
    let modified = |path| fs::metadata(path).and_then(|it| it.modified()).at(path);
    let is_taken_in = earlier.is_none() && modified(path)? <= modified(database)? + COPYING_TIME;
    let contents = match Contents::read(path, Some(k), is_taken_in, host) {
        // Such a store has opened whatever was in the npz, and must go on doing so.
        Err(Error::Data { .. }) if is_taken_in => Contents { stamp, states: Vec::new() },
        contents => contents?,
    };
    let changes = |users: &Users<'_>| {
        let (noted, mut changed, mut conflicts) = (noted(users)?, Vec::new(), Vec::new());
        for state in &contents.states {
            let (base, theirs) =
                (noted.get(&key(state)).copied(), Some(Record::fingerprint(state)));
            if theirs == base || is_taken_in {
                continue;
            }
            match users.get(&state.user_id)?.map(|record| Record::fingerprint(&record.state)) {
                ours if ours == theirs => {}
                ours if ours == base => changed.push(state),
                _ => conflicts.push(state.user_id.as_str()),
            }
        }
        conflicts.first().map_or(Ok(changed), |first| Err(refusal(path, first, conflicts.len())))
    };
    let is_needed = file.read(|users| {
        let lacks = |state: &&UserState| matches!(users.get(&state.user_id), Ok(None));
        if let Some(state) = contents.states.iter().filter(|_| is_taken_in).find(lacks) {
            let cause = format!("its store lacks user '{}', who counts as deleted", state.user_id);
            host.warn_or_refuse(Error::file(
                path.display(),
                cause + "; import it if that is wrong",
            ))?;
        }
        Ok(!changes(users)?.is_empty())
    })?;
    let written = file.write(|users| {
        changes(users)?.into_iter().try_for_each(|state| users.put(state))?;
        contents.note(users)
    });
    // A store that may only be read still opens, as long as the npz has nothing new for it.
    if is_needed || matches!(written, Err(Error::Cancelled)) { written } else { Ok(()) }
}

fn refusal(path: &Path, first: &str, count: usize) -> Error {
    let others = if count > 1 {
        format!(" and {} more", text::grouped(count as u64 - 1))
    } else {
        String::new()
    };
    let cause = format!(
        "both it and its store have changed user '{first}'{others}. To keep the store's states, move \
         the npz away. To take the npz's, run `tensormill users import {0} {0} --replace`",
        path.display()
    );
    Error::file(path.display(), cause)
}
