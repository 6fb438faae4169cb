//! `tensormill kv`.

mod get;
mod put;

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use serde_json::{Map, json};
use tensormill::Host;
use tensormill::front::text::{counted, grouped, printable};
use tensormill::kv::{SampleFormat, Store, ValkeyBackend};

use crate::table::table;
use crate::terminal::Terminal;

#[derive(Subcommand)]
pub enum KvCommand {
    /// Store the samples of a file, all of them or none
    Put(put::Put),
    /// Write samples to a file
    Get(get::Get),
    /// Show a partition's fields, and the samples that have them
    List {
        #[command(flatten)]
        place: PartitionOptions,
        /// The fields that a sample needs to count as ready [default: all]
        #[arg(long, value_name = "NAME")]
        field: Vec<String>,
    },
    /// Remove a partition, or some of its samples or fields
    Clear {
        #[command(flatten)]
        place: PartitionOptions,
        /// The samples, such as 2,0,1 or 0:256 [default: all]
        #[arg(long, value_name = "LIST")]
        indexes: Option<Indexes>,
        /// A field to remove [default: all]
        #[arg(long, value_name = "NAME")]
        field: Vec<String>,
    },
}

#[derive(Args)]
pub struct PartitionOptions {
    /// A file, or a redis:// or rediss:// URL. TENSORMILL_KV_PASSWORD may hold the password
    store: PathBuf,
    /// The part of the store to work in
    #[arg(long, value_name = "NAME", default_value = Store::DEFAULT_PARTITION)]
    partition: String,
}

#[derive(Clone)]
pub struct Indexes(Vec<u64>);

impl KvCommand {
    pub fn run(self, host: &Host, terminal: &Terminal) -> Result<()> {
        match self {
            Self::Put(put) => put.run(host, terminal),
            Self::Get(get) => get.run(host, terminal),
            Self::List { place, field } => list(&place.open_existing(host)?, &field, terminal),
            Self::Clear { place, indexes, field } => {
                let indexes = indexes.as_ref().map(|indexes| &indexes.0[..]);
                let cells = place.open_existing(host)?.clear(indexes, chosen(&field).as_deref())?;
                let text = || format!("Cleared {}", counted(cells, "cell"));
                terminal.report(&json!({ "cleared": cells }), text)
            }
        }
    }
}

impl PartitionOptions {
    fn open(&self, host: &Host) -> Result<Store> {
        Ok(Store::open(&self.store, host)?.in_partition(&self.partition)?)
    }

    /// A mistyped name must not make a new store.
    fn open_existing(&self, host: &Host) -> Result<Store> {
        ensure!(!self.is_absent(), "{}: there is no such store", self.store.display());
        self.open(host)
    }

    fn is_absent(&self) -> bool {
        !ValkeyBackend::is_url(&self.store.to_string_lossy()) && !self.store.exists()
    }
}

impl FromStr for Indexes {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        const MOST: u64 = 100_000_000;
        let number = |text: &str| text.trim().parse::<u64>().ok();
        let mut indexes = Vec::new();
        for part in text.split(',') {
            let form = "they are written like 2,0,1 or 0:256, where a range excludes its stop";
            let Some((start, stop)) = part.split_once(':') else {
                indexes.push(number(part).context(form)?);
                continue;
            };
            let range = number(start).zip(number(stop)).filter(|(start, stop)| start <= stop);
            let (start, stop) = range.context(form)?;
            let room = MOST.saturating_sub(indexes.len() as u64);
            ensure!(stop - start <= room, "there can be {} of them", grouped(MOST));
            indexes.try_reserve((stop - start) as usize).context("they do not fit in memory")?;
            indexes.extend(start..stop);
        }
        Ok(Self(indexes))
    }
}

fn format_of(file: &Path) -> Result<SampleFormat> {
    let is_store = ValkeyBackend::is_url(&file.to_string_lossy());
    ensure!(!is_store, "the store comes first, and the file second");
    Ok(SampleFormat::of(file)?)
}

/// A flag that is never given stands for all fields.
fn chosen(fields: &[String]) -> Option<Vec<&str>> {
    (!fields.is_empty()).then(|| fields.iter().map(String::as_str).collect())
}

fn list(store: &Store, needed: &[String], terminal: &Terminal) -> Result<()> {
    let (listing, schema, partitions) = (store.list()?, store.schema()?, store.partitions()?);
    let ready = store.ready(chosen(needed).as_deref())?;
    let fields = || schema.iter().filter_map(|(name, it)| Some((name, it, listing.get(name)?)));
    let described = Map::from_iter(fields().map(|(name, field_type, indexes)| {
        (name.clone(), json!({ "type": field_type, "indexes": indexes }))
    }));
    let partition = store.partition();
    let report = json!({ "partition": partition, "fields": described, "ready": ready, "partitions": partitions });
    terminal.report(&report, || {
        let rows = fields().map(|(name, field_type, indexes)| {
            vec![
                name.clone(),
                field_type.to_string(),
                ranges(indexes),
                grouped(indexes.len() as u64),
            ]
        });
        let count = counted(ready.len() as u64, "sample");
        let mut text = format!("Partition '{}' has {count} ready\n", printable(partition));
        if !schema.is_empty() {
            text += &format!("\n{}\n", table(&["field", "type", "indexes", "samples"], 3, rows));
        }
        if partitions.iter().any(|other| other != partition) {
            text += &format!("\nPartitions: {}", printable(&partitions.join(", ")));
        }
        text
    })
}

/// Ascending indexes as `--indexes` takes them, cut short if they are scattered.
fn ranges(indexes: &[u64]) -> String {
    const MOST_SHOWN: usize = 6;
    let mut runs = indexes.chunk_by(|a, b| b - a == 1).map(|run| match run {
        [first, .., last] => format!("{first}:{}", u128::from(*last) + 1),
        _ => run[0].to_string(),
    });
    let shown = Vec::from_iter(runs.by_ref().take(MOST_SHOWN)).join(",");
    if runs.next().is_some() { shown + ",…" } else { shown }
}
