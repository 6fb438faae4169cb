//! The commands that read and change one partition.
//!
//! A put writes its cells to new bundles, which nothing refers to. Then one script points the
//! partition's index at them. So a put is whole or absent, however many nodes its cells lie on.

use crate::{Cell, Schema};
use redis::{Cmd, ErrorKind, FromRedisValue, RedisError, RedisResult, cmd};

use super::bundles::{Bundle, group, pack, unique_id};
use super::link::Link;

/// The 1 is the format's version.
const PREFIX: &str = "tensormill:1";
/// This bounds what a server holds in its buffers for one client.
const BUNDLES_IN_FLIGHT: usize = 32;
/// A read starts again if a writer replaces one of its cells meanwhile.
const MOST_READS: usize = 1000;

/// How a put ended, if the server answered.
pub enum PutOutcome {
    /// The cells were stored. This has the key of each cell's bundle.
    Stored(Vec<Option<String>>),
    /// Another writer has given a field another type.
    Conflict,
    /// The partition was cleared meanwhile.
    Cleared,
}

/// What lies under a key.
#[derive(Clone)]
pub enum StoredCell {
    /// A cell, or what is wrong with it.
    Cell(Result<Cell, String>),
    Nothing,
    /// The cell is in the index, but not in its bundle.
    Lost,
}

pub struct Partition<'a> {
    pub link: &'a mut Link,
    pub name: &'a str,
}

fn on(name: &str, key: &str) -> Cmd {
    let mut command = cmd(name);
    command.arg(key);
    command
}

fn with(mut command: Cmd, arguments: impl redis::ToRedisArgs) -> Cmd {
    command.arg(arguments);
    command
}

fn partitions_key() -> String {
    format!("{PREFIX}:partitions")
}

/// The server's key for one kind of a partition's records. The braces keep those on one node, and
/// are never empty, whatever the partition's name.
fn record_key(partition: &str, kind: &str) -> String {
    format!("{PREFIX}:{{partition:{partition}}}:{kind}")
}

fn bundle_key(partition: &str, id: &str) -> String {
    format!("{PREFIX}:cells:{{{id}}}:{partition}")
}

/// Whether a server has reached its `maxmemory`. Redis 6 wraps a script's error in another.
pub fn is_full(error: &RedisError) -> bool {
    error.code() == Some("OOM") || error.detail().is_some_and(|detail| detail.contains("-OOM "))
}

pub fn names(link: &mut Link) -> RedisResult<Vec<String>> {
    let names: Vec<String> = link.ask(&on("SMEMBERS", &partitions_key()))?;
    let in_use: Vec<bool> =
        link.ask_all(names.iter().map(|it| on("EXISTS", &record_key(it, "schema"))))?;
    Ok(names.into_iter().zip(in_use).filter_map(|(name, in_use)| in_use.then_some(name)).collect())
}

impl Partition<'_> {
    pub fn schema(&mut self) -> RedisResult<Vec<(String, String)>> {
        self.link.ask(&self.on("HGETALL", "schema"))
    }

    pub fn keys(&mut self) -> RedisResult<Vec<String>> {
        self.link.ask(&self.on("HKEYS", "index"))
    }

    pub fn put(&mut self, schema: &Schema, cells: &[(&str, Cell)]) -> RedisResult<PutOutcome> {
        let bundles = pack(cells);
        let ids = Vec::from_iter(bundles.iter().map(|bundle| bundle.id.as_str()));
        // What cannot be tidied up now stays listed, and goes when the partition is cleared.
        self.write(&bundles).inspect_err(|error| {
            if !error.is_io_error() {
                let _ = self.delete(&ids);
            }
        })?;

        let mut commit = with(self.script(include_str!("commit.lua")), schema.len());
        for (name, field_type) in schema {
            commit.arg(name).arg(field_type.to_string());
        }
        for Bundle { id, cells } in &bundles {
            cells.iter().fold(commit.arg(id).arg(cells.len()), |commit, (key, _)| commit.arg(key));
        }
        // A full server stops a script at its first write. After other errors it may have run.
        let reply: Vec<String> = self.link.ask(&commit).inspect_err(|error| {
            if is_full(error) {
                let _ = self.delete(&ids);
            }
        })?;
        let verdict = match reply.split_first() {
            Some((verdict, replaced)) if verdict == "stored" => {
                let _ = self.release(replaced);
                let homes = bundles.iter().flat_map(|Bundle { id, cells }| {
                    std::iter::repeat_n(Some(bundle_key(self.name, id)), cells.len())
                });
                return Ok(PutOutcome::Stored(homes.collect()));
            }
            Some((verdict, _)) if verdict == "conflict" => PutOutcome::Conflict,
            _ => PutOutcome::Cleared,
        };
        let _ = self.delete(&ids);
        Ok(verdict)
    }

    pub fn get(&mut self, keys: &[&str]) -> RedisResult<Vec<StoredCell>> {
        let mut homes = self.look_up(keys)?;
        for _ in 0..MOST_READS {
            let found = self.read(keys, &homes)?;
            if !found.iter().any(|found| matches!(found, StoredCell::Lost)) {
                return Ok(found);
            }
            // Unless the index still says the same, a writer has only replaced or removed the cell.
            let earlier = std::mem::replace(&mut homes, self.look_up(keys)?);
            if earlier == homes {
                return Ok(found);
            }
        }
        Err((ErrorKind::Client, "writers keep replacing these cells faster than they are read")
            .into())
    }

    pub fn remove(&mut self, keys: &[&str]) -> RedisResult<u64> {
        let removed: Vec<String> = self.run_script_once(include_str!("remove.lua"), keys)?;
        self.release(&removed).map(|()| removed.len() as u64 / 2)
    }

    pub fn clear(&mut self) -> RedisResult<u64> {
        let (count, ids): (u64, Vec<String>) =
            self.run_script_once(include_str!("clear.lua"), &[])?;
        self.delete(&Vec::from_iter(ids.iter().map(String::as_str)))?;
        self.link.ask::<()>(&with(on("SREM", &partitions_key()), self.name))?;
        // A put that began meanwhile may have listed the partition just before that.
        if self.link.ask(&with(self.on("EXISTS", "bundles"), record_key(self.name, "schema")))? {
            self.list()?;
        }
        Ok(count)
    }

    fn list(&mut self) -> RedisResult<()> {
        self.link.ask(&with(on("SADD", &partitions_key()), self.name))
    }

    /// Bundles are listed before they exist, so that those of a killed writer can be found.
    fn write(&mut self, bundles: &[Bundle<'_>]) -> RedisResult<()> {
        let pending = Vec::from_iter(bundles.iter().map(|bundle| (&bundle.id, "pending")));
        if !pending.is_empty() {
            self.link.ask::<()>(&with(self.on("HSET", "bundles"), pending))?;
        }
        self.list()?;
        let write = |Bundle { id, cells }: &Bundle<'_>| {
            let empty = on("HSET", &bundle_key(self.name, id));
            cells.iter().fold(empty, |command, (key, cell)| with(command, (key, cell.stored())))
        };
        let mut rounds = bundles.chunks(BUNDLES_IN_FLIGHT);
        rounds.try_for_each(|round| self.link.ask_all::<()>(round.iter().map(write)).map(drop))
    }

    /// In one command, so that all keys are seen at one moment.
    fn look_up(&mut self, keys: &[&str]) -> RedisResult<Vec<Option<String>>> {
        let command = (!keys.is_empty()).then(|| with(self.on("HMGET", "index"), keys));
        command.map_or(Ok(Vec::new()), |command| self.link.ask(&command))
    }

    fn read(&mut self, keys: &[&str], homes: &[Option<String>]) -> RedisResult<Vec<StoredCell>> {
        let mut found = vec![StoredCell::Nothing; keys.len()];
        let places = (0..keys.len()).zip(homes).filter_map(|(at, id)| Some((at, id.as_ref()?)));
        for round in group(places).chunks(BUNDLES_IN_FLIGHT) {
            let replies: Vec<Vec<Option<Vec<u8>>>> =
                self.link.ask_all(round.iter().map(|(id, places)| {
                    let empty = on("HMGET", &bundle_key(self.name, id));
                    places.iter().fold(empty, |command, &at| with(command, keys[at]))
                }))?;
            let places = round.iter().flat_map(|(_, places)| places);
            places.clone().for_each(|&at| found[at] = StoredCell::Lost);
            let replies = places.zip(replies.into_iter().flatten());
            let (places, stored): (Vec<usize>, _) =
                replies.filter_map(|(&at, stored)| Some((at, stored?))).unzip();
            let cells = Cell::from_stored_together(stored)
                .map_err(|error| (ErrorKind::Client, "out of memory", error.to_string()))?;
            places.into_iter().zip(cells).for_each(|(at, cell)| found[at] = StoredCell::Cell(cell));
        }
        Ok(found)
    }

    /// Deletes cells that have left the index, given as a key and a bundle each.
    fn release(&mut self, cells: &[String]) -> RedisResult<()> {
        let groups = group(cells.as_chunks().0.iter().map(|[key, id]| (key, id.as_str())));
        let command = |name, id| on(name, &bundle_key(self.name, id));
        self.link.ask_all::<()>(groups.iter().map(|(id, keys)| with(command("HDEL", id), keys)))?;
        let remain: Vec<bool> =
            self.link.ask_all(groups.iter().map(|(id, _)| command("EXISTS", id)))?;
        let emptied = groups.iter().zip(remain).filter(|(_, remains)| !remains);
        self.unlist(&Vec::from_iter(emptied.map(|((id, _), _)| *id)))
    }

    fn delete(&mut self, ids: &[&str]) -> RedisResult<()> {
        self.link.ask_all::<()>(ids.iter().map(|id| on("UNLINK", &bundle_key(self.name, id))))?;
        self.unlist(ids)
    }

    fn unlist(&mut self, ids: &[&str]) -> RedisResult<()> {
        if ids.is_empty() { Ok(()) } else { self.link.ask(&with(self.on("HDEL", "bundles"), ids)) }
    }

    fn on(&self, name: &str, kind: &str) -> Cmd {
        on(name, &record_key(self.name, kind))
    }

    fn script(&self, source: &str) -> Cmd {
        self.script_with(source, None)
    }

    fn script_with(&self, source: &str, further_book: Option<&str>) -> Cmd {
        let kinds = ["index", "schema", "bundles"].into_iter().chain(further_book);
        let record_keys = Vec::from_iter(kinds.map(|kind| record_key(self.name, kind)));
        with(cmd("EVAL"), (source, record_keys.len(), record_keys))
    }

    /// Runs a script whose reply would differ the second time, and so leaves a receipt.
    fn run_script_once<T: FromRedisValue>(
        &mut self,
        source: &str,
        arguments: &[&str],
    ) -> RedisResult<T> {
        let receipt = format!("receipt:{}", unique_id());
        let reply = self.link.ask(&with(self.script_with(source, Some(&receipt)), arguments))?;
        self.link.ask::<()>(&self.on("UNLINK", &receipt)).map(|()| reply)
    }
}
