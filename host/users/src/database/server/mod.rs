//! Users in Valkey or Redis.
//!
//! A store lies on one node of a cluster, since only there can a script change many users at once.

mod tally;

use std::time::{Duration, Instant};

use tensormill_core::{Error, Observer, Result, text};
use tensormill_valkey::{Address, Cmd, PREFIX, Server, cmd, unique_id};

use super::record::{checksum, decode, encode};
use super::{Change, Record, Snapshot};
use crate::UserState;
use tally::Tally;

/// How long a killed writer holds up the other writers of its users.
const FIRST_LEASE: Duration = Duration::from_secs(2);
/// A writer that outlasts its lease and is overtaken tries again with one this many times as long.
const LEASE_GROWTH: u32 = 4;
const MOST_TRIES: u32 = 5;
/// How long to wait for other writers' locks, as for a file.
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_millis(2);
/// A new user's start reads all tallies, so they are added up when there are this many.
const MOST_TALLIES: usize = 8;
/// By default, a server hangs up on a command of over 1 GiB.
const MOST_COMMIT_BYTES: usize = 1_000_000_000;

/// A verdict, the store's revision, and two lists.
type Reply = (String, i64, Vec<Option<Vec<u8>>>, Vec<Vec<u8>>);

pub struct UserServer {
    server: Server,
    name: String,
    /// The start of the store's keys.
    keys: String,
    /// Tells this store from one that was made after the server lost it.
    id: String,
    /// Tells this handle's receipts from those of others.
    handle: String,
    pub k: usize,
    /// The store's revision when it was opened.
    pub opened_at: i64,
}

impl UserServer {
    /// Opens the store at a URL. With a `k`, it is made if there is none.
    pub fn open(
        url: &str,
        k: Option<usize>,
        observer: std::sync::Arc<dyn Observer>,
    ) -> Result<Option<Self>> {
        let address = Address::parse(url)?;
        let store = address.store.as_deref();
        let name = address.name.clone() + &store.map_or(String::new(), |it| format!("?store={it}"));
        let keys = format!("{PREFIX}:{{users:{}}}", store.unwrap_or("default"));
        let (server, id) = (Server::connect(address, observer)?, k.map(|_| unique_id()));
        let (id, handle) = (id.unwrap_or_default(), unique_id());
        let new = Self { server, name, keys, id, handle, k: k.unwrap_or(0), opened_at: 0 };
        let (verdict, opened_at, found, _) =
            new.checked(new.server.write(new.script("open").arg(new.k))?)?;
        if verdict == "absent" {
            return Ok(None);
        }
        let [id, k] =
            [0, 1].map(|at| found.get(at).and_then(|it| str::from_utf8(it.as_ref()?).ok()));
        let k = k.and_then(|k| k.parse().ok()).filter(|&k| UserState::check_k(k).is_ok());
        let (id, k) = id.zip(k).ok_or_else(|| new.damaged("its header is not whole"))?;
        Ok(Some(Self { id: id.into(), k, opened_at, ..new }))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// One round trip, however many users there are.
    pub fn read(&self, ids: &[&str]) -> Result<Snapshot> {
        self.snapshot(ids, self.ask(self.script("read").arg(ids))?)
    }

    pub fn write(
        &self,
        ids: &[&str],
        decide: &mut dyn FnMut(Snapshot) -> Result<Vec<Change>>,
    ) -> Result<(Vec<Change>, i64)> {
        let mut lease = FIRST_LEASE + Duration::from_micros(100) * ids.len() as u32;
        for _ in 0..MOST_TRIES {
            let (token, process) = (unique_id(), std::process::id());
            let reply = self.lock(ids, &token, lease)?;
            let outcome = self.snapshot(ids, reply).and_then(|snapshot| {
                let before = snapshot.records.clone();
                let changes = decide(snapshot)?;
                if process != std::process::id() {
                    return Err(Error::usage("a change cannot go on in a fork's child"));
                }
                Ok(self.commit(ids, &token, &before, &changes)?.map(|revision| (changes, revision)))
            });
            if let Ok(Some(written)) = outcome {
                return Ok(written);
            }
            if process == std::process::id() && !self.server.is_down() {
                // The locks would lapse anyway.
                let _ = self.ask(self.script("unlock").arg(&token).arg(ids));
            }
            outcome?;
            lease *= LEASE_GROWTH;
        }
        let users = ids.iter().map(|&id| id.into()).collect();
        Err(Error::Conflict { file: self.name.clone(), users })
    }

    /// Visits each user, or the error for a damaged one, with their number. Some may come twice.
    pub fn for_each(
        &self,
        mut visit: impl FnMut(Result<UserState>, u64) -> Result<()>,
    ) -> Result<()> {
        let count = self.read(&[])?.population.map_or(0, |it| it.count);
        self.scan(|state| visit(state, count))?;
        // A server that has lost the store meanwhile would have ended the scan early.
        self.read(&[]).map(drop)
    }

    /// Like [`for_each`](Self::for_each), without a look at the rest of the store.
    pub fn scan(&self, mut visit: impl FnMut(Result<UserState>) -> Result<()>) -> Result<()> {
        let (mut cursor, page) = (String::from("0"), ((1 << 19) / self.k).clamp(1, 1000));
        loop {
            let mut scan = cmd("HSCAN");
            scan.arg(format!("{}:states", self.keys)).arg(&cursor).arg("COUNT").arg(page);
            let records: Vec<(String, Vec<u8>)>;
            (cursor, records) = self.server.ask(&scan)?;
            for (id, bytes) in records {
                visit(self.record(&id, &bytes).map(|record| record.state))?;
            }
            if cursor == "0" {
                return Ok(());
            }
        }
    }

    fn lock(&self, ids: &[&str], token: &str, lease: Duration) -> Result<Reply> {
        let mut lock = self.script("lock");
        lock.arg(token).arg(lease.as_millis() as u64).arg(ids);
        let (start, mut pause) = (Instant::now(), LONGEST_PAUSE / 16);
        loop {
            let reply = self.ask(&lock)?;
            if reply.0 != "busy" {
                return Ok(reply);
            }
            if start.elapsed() > LOCK_TIMEOUT {
                let cause = format!("other writers have kept a user locked for {LOCK_TIMEOUT:?}");
                return Err(Error::file(&self.name, cause));
            }
            self.server.pause(pause)?;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Returns the new revision, unless another writer has changed one of these users.
    fn commit(
        &self,
        ids: &[&str],
        token: &str,
        before: &[Option<Record>],
        changes: &[Change],
    ) -> Result<Option<i64>> {
        let (mut tally, mut users, mut bytes) = (Tally::zero(self.k), Vec::new(), 0);
        for ((&id, old), change) in ids.iter().zip(before).zip(changes) {
            let stored = match change {
                Change::Keep => Vec::new(),
                Change::Delete => b"-".into(),
                Change::Put(state) => {
                    state.check(self.k)?;
                    tally.add(state, 1);
                    let numbers = encode(state);
                    [&numbers[..], &checksum([id.as_bytes(), &numbers])].concat()
                }
            };
            old.iter().filter(|_| !stored.is_empty()).for_each(|old| tally.add(&old.state, -1));
            bytes += id.len() + stored.len() + 64;
            users.push((
                id,
                old.as_ref().map_or(String::new(), |it| it.revision.to_string()),
                stored,
            ));
        }
        if bytes > MOST_COMMIT_BYTES {
            let [size, most] = [bytes, MOST_COMMIT_BYTES].map(|it| text::bytes(it as u64));
            let cause = format!("a server takes {most} of users at once, not {size}; write fewer");
            return Err(Error::file(&self.name, cause));
        }
        let tally = if tally == Tally::zero(self.k) { Vec::new() } else { tally.to_bytes() };
        let only_frees = !changes.iter().any(|change| matches!(change, Change::Put(_)));
        let mut commit = self.script("commit");
        commit.arg(token).arg(tally).arg(only_frees).arg(users);
        let (verdict, revision, tallies, _) = self.checked(self.server.write(&commit)?)?;
        if verdict == "stale" {
            return Ok(None);
        }
        // Until it is added up, a deleted user's last tally is their `z_long`.
        let has_deleted = changes.iter().any(|change| matches!(change, Change::Delete));
        if has_deleted || number(tallies.first()).is_some_and(|len| len >= MOST_TALLIES as i64) {
            // The write has succeeded, and the next one will add up the tallies too.
            while self.fold().is_ok_and(|has_folded| has_deleted && !has_folded) {}
        }
        Ok(Some(revision))
    }

    /// Replaces the tallies with their total, unless another writer is faster.
    fn fold(&self) -> Result<bool> {
        let (_, _, folds, tallies) = self.ask(&self.script("tallies"))?;
        let mut fold = self.script("fold");
        fold.arg(folds).arg(tallies.len()).arg(self.total(&tallies)?.to_bytes());
        Ok(self.ask(&fold)?.0 == "ok")
    }

    fn snapshot(&self, ids: &[&str], (_, revision, records, tallies): Reply) -> Result<Snapshot> {
        let population =
            number(records.get(ids.len())).map(|count| match self.total(&tallies)? {
                total if total.count == count => Ok(total.population()),
                _ => Err(self.damaged("its sum is not of all its users")),
            });
        let record = |(id, bytes): (&&str, &Option<Vec<u8>>)| {
            bytes.as_ref().map(|bytes| self.record(id, bytes)).transpose()
        };
        let records = ids.iter().zip(&records).map(record).collect::<Result<_>>()?;
        Ok(Snapshot { records, population: population.transpose()?, revision })
    }

    fn record(&self, id: &str, bytes: &[u8]) -> Result<Record> {
        let read = || {
            let (revision, rest) = bytes.split_at(bytes.iter().position(|&byte| byte == b':')?);
            let (numbers, &stored) = rest[1..].split_last_chunk()?;
            let state = decode(id.into(), numbers, self.k)?;
            let revision = str::from_utf8(revision).ok()?.parse().ok()?;
            (checksum([id.as_bytes(), numbers]) == stored).then_some(Record { state, revision })
        };
        read().ok_or_else(|| self.damaged(&format!("user '{id}' fails its checksum")))
    }

    fn total(&self, tallies: &[Vec<u8>]) -> Result<Tally> {
        Tally::total(tallies, self.k).ok_or_else(|| self.damaged("its sum fails its checksum"))
    }

    fn script(&self, action: &str) -> Cmd {
        // A fork has its parent's handle.
        let receipt = format!("receipt:{}.{}", self.handle, std::process::id());
        let keys = ["header", "states", "tallies", "locks", &receipt];
        let keys = keys.map(|kind| format!("{}:{kind}", self.keys));
        let mut script = cmd("EVAL");
        script.arg(include_str!("users.lua")).arg(keys.len()).arg(&keys).arg(action).arg(&self.id);
        script
    }

    fn ask(&self, script: &Cmd) -> Result<Reply> {
        self.checked(self.server.ask(script)?)
    }

    /// A stored user must never pass for a new one.
    fn checked(&self, reply: Reply) -> Result<Reply> {
        let lost = match reply.0.as_str() {
            "gone" => "the store since it was opened",
            "lost" => "a part of the store",
            _ => return Ok(reply),
        };
        let cause = format!("the server has lost {lost}, by eviction, a flush or a restart");
        Err(Error::file(&self.name, cause))
    }

    fn damaged(&self, cause: &str) -> Error {
        Error::file(&self.name, format!("it is damaged: {cause}"))
    }
}

fn number(digits: Option<&Option<Vec<u8>>>) -> Option<i64> {
    str::from_utf8(digits?.as_ref()?).ok()?.parse().ok()
}
