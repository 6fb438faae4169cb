//! A partition of a store, as batches.

mod claim;
mod fetched;
mod put;
mod ready;
mod types;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use crate::{Backend, BackendMeta, BatchMeta, Columns, FieldType, Schema, check_name};
use crate::{FileBackend, MemoryBackend, ValkeyBackend};
use tensormill_core::{Error, Result, text};

use crate::Merger;
pub use claim::{Claim, ClaimLost, ClaimOptions};
pub use fetched::Fetched;
pub(crate) use put::{Typing, check_distinct};
pub use ready::{TimedOut, Wanted};
use tensormill_sandbox::Sandbox;
pub(crate) use types::{Types, floats, integers};

/// Puts batches in one partition of a [`Backend`], and gets them back. Threads may share it.
///
/// Where a method takes `fields`, `None` stands for all that the partition has.
#[derive(Clone)]
pub struct Store {
    backend: Arc<dyn Backend>,
    merger: Merger,
    partition: String,
}

impl Store {
    /// The partition that a store starts in.
    pub const DEFAULT_PARTITION: &str = "default";

    /// A new store in this process's memory.
    pub fn in_memory() -> Result<Self> {
        Self::new(MemoryBackend::default(), &Sandbox::default())
    }

    /// Connects to a `redis://` or `rediss://` URL, or opens a file, which is made if need be.
    pub fn open(location: impl AsRef<Path>, host: &Sandbox) -> Result<Self> {
        let (location, observer) = (location.as_ref(), host.policy.observer.clone());
        match location.to_string_lossy() {
            url if ValkeyBackend::is_url(&url) => {
                Self::new(ValkeyBackend::connect_with(&url, observer)?, host)
            }
            _ => Self::new(FileBackend::open(location, observer)?, host),
        }
    }

    /// Works on any backend.
    pub fn new(backend: impl Backend + 'static, host: &Sandbox) -> Result<Self> {
        let (backend, partition) = (Arc::new(backend), Self::DEFAULT_PARTITION.into());
        Ok(Self { backend, merger: Merger::new(host)?, partition })
    }

    /// Another partition of the same store.
    pub fn in_partition(&self, name: &str) -> Result<Self> {
        check_name("partition", name).map(|()| Self { partition: name.into(), ..self.clone() })
    }

    /// The store's name in messages. It holds no password.
    pub fn name(&self) -> &str {
        self.backend.name()
    }

    /// This partition's name.
    pub fn partition(&self) -> &str {
        &self.partition
    }

    /// The component that plans how this store's cells are split and merged.
    pub fn merger(&self) -> &Merger {
        &self.merger
    }

    /// The store's partitions that have a field, sorted.
    pub fn partitions(&self) -> Result<Vec<String>> {
        let mut names = self.backend.partitions()?;
        names.sort_unstable();
        Ok(names)
    }

    /// The types of the partition's fields.
    pub fn schema(&self) -> Result<Schema> {
        Ok(self.types()?.schema())
    }

    /// The fields that are `int64[]` only because they have had nothing but plain integers so far.
    #[doc(hidden)]
    pub fn open_fields(&self) -> Result<BTreeSet<String>> {
        Ok(self.types()?.open())
    }

    pub(crate) fn types(&self) -> Result<Types> {
        self.backend.schema(&self.partition).map(Types)
    }

    /// These samples as a batch in host memory. An index may repeat.
    pub fn get(&self, indexes: &[u64], fields: Option<&[&str]>) -> Result<Columns> {
        self.fetch(indexes, fields)?.merge()
    }

    /// These samples' cells, to be padded, or merged on a device.
    pub fn fetch(&self, indexes: &[u64], fields: Option<&[&str]>) -> Result<Fetched> {
        let types = self.types()?;
        let schema = types.schema();
        if schema.is_empty() && fields.is_none() && !indexes.is_empty() {
            let hint =
                text::suggest(&self.partition, self.partitions()?.iter().map(String::as_str));
            return Err(self.fault(format!("is empty; of those in use, {hint}")));
        }
        self.fetch_with(&types, indexes, &chosen(&schema, fields), &[])
    }

    /// The cells that metadata describes, from its own partition, as they are now.
    pub fn fetch_batch(&self, batch: &BatchMeta) -> Result<Fetched> {
        batch.check().map_err(Error::usage)?;
        let backend = Vec::from_iter(batch.columns.values().flat_map(|it| it.backend.clone()));
        let home = self.in_partition(&batch.partition)?;
        home.fetch_with(&home.types()?, &batch.indexes, &batch.fields(), &backend)
    }

    /// Removes these fields of these samples, or of all. With neither, the schema goes too.
    /// Returns how many cells there were.
    pub fn clear(&self, indexes: Option<&[u64]>, fields: Option<&[&str]>) -> Result<u64> {
        let indexes = match (indexes, fields) {
            (None, None) => return self.backend.clear(&self.partition, None),
            (None, Some(_)) => &self.indexes()?,
            (Some(indexes), _) => indexes,
        };
        let keys = self.merger.keys(&chosen(&self.schema()?, fields), indexes)?;
        self.backend.clear(&self.partition, Some(&Vec::from_iter(keys.iter())))
    }

    /// The bytes that these fields of each sample take.
    pub(crate) fn sizes(&self, indexes: &[u64], fields: &[&str]) -> Result<Vec<usize>> {
        let (keys, mut sizes) = (self.merger.keys(fields, indexes)?, vec![0; indexes.len()]);
        let cells = self.backend.sizes(&self.partition, &Vec::from_iter(keys.iter()))?;
        (0..indexes.len()).cycle().zip(cells).for_each(|(at, size)| sizes[at] += size);
        Ok(sizes)
    }

    pub(crate) fn fetch_with(
        &self,
        types: &Types,
        indexes: &[u64],
        fields: &[&str],
        backend: &[BackendMeta],
    ) -> Result<Fetched> {
        let (schema, keys) = (&types.schema(), self.merger.keys(fields, indexes)?);
        let keys = Vec::from_iter(keys.iter());
        let cells = self.backend.get(&self.partition, &keys, backend)?;
        if cells.len() != keys.len() {
            return Err(self.fault(format!("gave {} cells for {} keys", cells.len(), keys.len())));
        }
        let unknown = fields.iter().find(|&&name| !schema.contains_key(name));
        let missing = || keys.iter().zip(&cells).filter(|(_, cell)| cell.is_none());
        let lacks =
            missing().next().map(|_| format!("lacks {}", some_of(missing().map(|it| it.0))));
        let has_no = unknown.map(|name| {
            format!("has no field '{name}'; {}", text::suggest(name, chosen(schema, None)))
        });
        if lacks.is_some() || has_no.is_some() {
            return Err(self.fault(Vec::from_iter(lacks.into_iter().chain(has_no)).join(", and ")));
        }
        let mut cells = cells.into_iter().flatten();
        let column = |(name, field_type): (&String, &FieldType)| {
            let cells = Vec::from_iter(cells.by_ref().take(indexes.len()));
            // The first float may have arrived since the types were read.
            let is_widened = types.was_guessed(name)
                && (*field_type == types::floats() || types::has_a_float(&cells));
            Ok(match is_widened {
                true => (name.clone(), types::floats(), types::as_floats(name, &cells)?),
                false => (name.clone(), field_type.clone(), cells),
            })
        };
        let columns = schema.iter().filter(|(name, _)| fields.contains(&name.as_str())).map(column);
        Ok(Fetched::new(self, indexes, columns.collect::<Result<_>>()?))
    }

    /// An error that reads on from the partition's name.
    fn fault(&self, predicate: String) -> Error {
        Error::file(self.name(), format!("partition '{}' {predicate}", self.partition))
    }
}

fn chosen<'a>(schema: &'a Schema, fields: Option<&[&'a str]>) -> Vec<&'a str> {
    fields.map_or_else(|| schema.keys().map(String::as_str).collect(), Vec::from)
}

/// The first few of many names, for a message.
fn some_of(names: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    const MOST_LISTED: usize = 5;
    let mut names = names.into_iter();
    let listed = Vec::from_iter(names.by_ref().take(MOST_LISTED).map(|name| format!("'{name}'")));
    match names.count() {
        0 => listed.join(", "),
        more => format!("{} and {} more", listed.join(", "), text::grouped(more as u64)),
    }
}
