//! The commands that read and change one partition's cells.
//!
//! A put writes its cells to new bundles, which nothing refers to. Then one script points the
//! partition's index at them. So a put is whole or absent, however many nodes its cells lie on.
//! A script that drops cells notes them as garbage, which any client may then delete.

use crate::{Cell, Schema};
use tensormill_core::{Error, Result};
use tensormill_valkey::{Cmd, PREFIX, Server, cmd, unique_id};

use super::bundles::{Bundle, pack};

/// The kinds of a partition's records, in the order in which `shared.lua` names them.
const RECORDS: [&str; 13] = [
    "index",
    "schema",
    "bundles",
    "order",
    "puts",
    "staged",
    "garbage",
    "queues",
    "candidates",
    "taken",
    "claims",
    "leases",
    "committed",
];
/// This bounds what a server holds in its buffers for one client.
const BUNDLES_IN_FLIGHT: usize = 32;

macro_rules! script {
    ($name:literal) => {
        concat!(include_str!("shared.lua"), include_str!($name))
    };
}
pub(super) use script;

/// A put that is under way.
pub struct Put {
    id: String,
    bundles: usize,
}

impl Put {
    pub fn new() -> Self {
        Self { id: unique_id(), bundles: 0 }
    }
}

pub struct Partition<'a> {
    pub server: &'a Server,
    pub name: &'a str,
}

fn on(name: &str, key: &str) -> Cmd {
    let mut command = cmd(name);
    command.arg(key);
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

pub fn names(server: &Server) -> Result<Vec<String>> {
    let names: Vec<String> = server.ask(&on("SMEMBERS", &partitions_key()))?;
    let checks = Vec::from_iter(names.iter().map(|it| on("EXISTS", &record_key(it, "schema"))));
    let in_use: Vec<bool> = server.ask_all(&checks)?;
    Ok(names.into_iter().zip(in_use).filter_map(|(name, in_use)| in_use.then_some(name)).collect())
}

impl Partition<'_> {
    pub fn schema(&self) -> Result<Vec<(String, String)>> {
        self.server.ask(&self.on("HGETALL", "schema"))
    }

    pub fn keys(&self) -> Result<Vec<String>> {
        self.server.ask(&self.on("HKEYS", "index"))
    }

    /// Writes more of a put's cells, and returns the key of each one's bundle.
    pub fn write(&self, put: &mut Put, cells: &[(&str, Cell)]) -> Result<Vec<Option<String>>> {
        let (bundles, mut homes) = (pack(cells), Vec::new());
        let nothing = bundles.is_empty().then_some(&[][..]);
        for round in bundles.chunks(BUNDLES_IN_FLIGHT).chain(nothing) {
            let first = put.bundles;
            self.stage(put, round)?;
            let write = |(number, cells): (usize, &Bundle<'_>)| {
                let home = self.bundle_key(&format!("{}.{number}", put.id));
                let mut command = on("HSET", &home);
                cells.iter().fold(&mut command, |it, (key, cell)| it.arg(key).arg(cell.stored()));
                homes.extend(std::iter::repeat_n(Some(home), cells.len()));
                command
            };
            self.server.write_all::<()>(&Vec::from_iter((first..).zip(round).map(write)))?;
        }
        Ok(homes)
    }

    /// Returns false if another writer has given a field another type.
    pub fn commit(&self, put: &Put, schema: &Schema) -> Result<bool> {
        let mut commit = self.script(script!("commit.lua"));
        commit.arg(&put.id).arg(put.bundles);
        for (name, field_type) in schema {
            commit.arg(name).arg(field_type.to_string());
        }
        match self.server.write::<String>(&commit)?.as_str() {
            "ended" => Err(self.ended()),
            verdict => Ok(verdict == "stored"),
        }
    }

    /// Frees what a put has replaced, or else what it wrote in vain. Whatever cannot be freed now
    /// stays listed, for the next client that tidies up.
    pub fn finish(&self, put: &Put, is_stored: bool) {
        if !self.server.is_down() {
            let _ = self.tidy(&put.id, (!is_stored).then_some(put));
        }
    }

    /// The id of each cell's bundle. It is one command, so that all keys are seen at one moment.
    pub fn look_up(&self, keys: &[&str]) -> Result<Vec<Option<String>>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        self.server.ask(self.on("HMGET", "index").arg(keys))
    }

    pub fn remove(&self, keys: &[&str]) -> Result<u64> {
        let id = unique_id();
        let count = self.server.write(self.script_once(script!("remove.lua"), &id).arg(keys))?;
        self.tidy(&id, None).map(|()| count)
    }

    pub fn clear(&self) -> Result<u64> {
        let id = unique_id();
        let count = self.server.write(&self.script_once(script!("clear.lua"), &id))?;
        self.tidy(&id, None)?;
        self.server.write::<()>(on("SREM", &partitions_key()).arg(self.name))?;
        // A put that began meanwhile may have listed the partition just before that.
        let mut is_in_use = self.on("EXISTS", "puts");
        if self.server.ask(is_in_use.arg(record_key(self.name, "schema")))? {
            self.list()?;
        }
        Ok(count)
    }

    /// A script's command, without its arguments.
    pub fn script(&self, source: &str) -> Cmd {
        self.script_once(source, "")
    }

    /// A script whose reply would differ the second time, and that leaves a receipt under `id`.
    fn script_once(&self, source: &str, id: &str) -> Cmd {
        let mut command = cmd("EVAL");
        command.arg(source).arg(RECORDS.len() + 1);
        RECORDS.iter().fold(&mut command, |it, kind| it.arg(record_key(self.name, kind)));
        command.arg(record_key(self.name, &format!("receipt:{id}")));
        command
    }

    fn stage(&self, put: &mut Put, bundles: &[Bundle<'_>]) -> Result<()> {
        // A writer that is alive is back within one wait for the server, and one for its replicas.
        let grace = self.server.timeout().saturating_mul(2).as_millis().min(u32::MAX.into());
        let mut stage = self.script(script!("stage.lua"));
        stage.arg(&put.id).arg(grace as u64).arg(put.bundles);
        for cells in bundles {
            stage.arg(Vec::from_iter(cells.iter().map(|(key, _)| *key)).join("\0"));
        }
        if !self.server.write::<bool>(&stage)? {
            return Err(self.ended());
        }
        let is_first = put.bundles == 0;
        put.bundles += bundles.len();
        if is_first { self.list() } else { Ok(()) }
    }

    fn ended(&self) -> Error {
        let (name, grace) = (self.name, self.server.timeout().saturating_mul(2));
        let cause = format!(
            "partition '{name}' was cleared during a put, or the put stalled for {grace:?}; it \
             stored nothing"
        );
        Error::file(self.server.name(), cause)
    }

    fn list(&self) -> Result<()> {
        self.server.write(on("SADD", &partitions_key()).arg(self.name))
    }

    /// Drops a receipt, and deletes the partition's garbage and the bundles of abandoned puts.
    fn tidy(&self, receipt: &str, mut failed: Option<&Put>) -> Result<()> {
        let (mut gone, mut garbage) = (Vec::<String>::new(), Vec::<String>::new());
        loop {
            let mut tidy = self.script_once(script!("tidy.lua"), receipt);
            tidy.arg(failed.take().map_or(("", 0), |put| (&put.id, put.bundles)));
            garbage = self.server.write(tidy.arg(gone.len()).arg(&gone).arg(&garbage))?;
            if garbage.is_empty() {
                return Ok(());
            }
            let entries = garbage.iter().map(|it| it.split_once('\0').unwrap_or((it, "")));
            let deletions = Vec::from_iter(entries.clone().map(|(id, keys)| {
                let name = if keys.is_empty() { "UNLINK" } else { "HDEL" };
                let mut deletion = on(name, &self.bundle_key(id));
                deletion.arg(Vec::from_iter(keys.split_terminator('\0')));
                deletion
            }));
            self.server.write_all::<()>(&deletions)?;
            let checks = entries.clone().map(|(id, _)| on("EXISTS", &self.bundle_key(id)));
            let remain: Vec<bool> = self.server.ask_all(&Vec::from_iter(checks))?;
            let emptied = entries.zip(remain).filter(|(_, remains)| !remains);
            gone = emptied.map(|((id, _), _)| id.into()).collect();
        }
    }

    pub fn bundle_key(&self, id: &str) -> String {
        format!("{PREFIX}:cells:{{{id}}}:{}", self.name)
    }

    fn on(&self, name: &str, kind: &str) -> Cmd {
        on(name, &record_key(self.name, kind))
    }
}
