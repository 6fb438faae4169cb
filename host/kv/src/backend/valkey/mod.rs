//! Cells in Valkey or Redis.

mod bundles;
mod claims;
mod partition;
mod reading;

use std::collections::HashMap;
use std::sync::Arc;

use crate::{Backend, BackendMeta, Cell, Schema, check_types};
use tensormill_core::{Error, Observer, Result};
use tensormill_sandbox::Sandbox;
use tensormill_valkey::{Address, Server, cmd};

use super::{ClaimRequest, ClaimState, Parts, Settlement, check_sizes, read_schema, unreadable};
use partition::{Partition, Put};
use reading::StoredCell;

/// The setting that bounds a value, with its lowest and its default value.
const SIZE_SETTING: &str = "proto-max-bulk-len";
const LOWEST_SIZE_LIMIT: usize = 1 << 20;
const DEFAULT_SIZE_LIMIT: usize = 512 << 20;

/// A store on a server or a cluster, which any number of machines may share.
///
/// Its metadata for a cell is the key of the hash that holds it.
pub struct ValkeyBackend(Server);

impl ValkeyBackend {
    /// Whether a store's location is meant as a URL, and not as a file.
    #[doc(hidden)]
    pub fn is_url(location: &str) -> bool {
        tensormill_valkey::is_url(location)
    }

    /// Connects to a server, or to the cluster that it is a node of.
    pub fn connect(url: &str) -> Result<Self> {
        Self::connect_with(url, Sandbox::default().policy.observer.clone())
    }

    /// Like [`connect`](Self::connect). `observer` may stop a wait for a server that is away.
    pub fn connect_with(url: &str, observer: Arc<dyn Observer>) -> Result<Self> {
        let address = Address::parse(url)?;
        if address.store.is_some() {
            let cause = "the option 'store' is for users; cells have partitions";
            return Err(Error::usage(format!("{}: {cause}", address.name)));
        }
        Server::connect(address, observer).map(Self)
    }

    fn within<'a>(&'a self, name: &'a str) -> Partition<'a> {
        Partition { server: &self.0, name }
    }

    /// A server only hangs up on a larger value. Hosted ones often keep their settings secret.
    fn check_sizes(&self, cells: &[(&str, Cell)]) -> Result<()> {
        if cells.iter().all(|(_, cell)| cell.stored().len() <= LOWEST_SIZE_LIMIT) {
            return Ok(());
        }
        let settings = self.0.ask(cmd("CONFIG").arg("GET").arg(SIZE_SETTING));
        let settings: HashMap<String, usize> = settings.unwrap_or_default();
        let most = settings.get(SIZE_SETTING).copied().unwrap_or(DEFAULT_SIZE_LIMIT);
        check_sizes(self.name(), cells, most, &format!("the server's {SIZE_SETTING}"))
    }

    /// Commits what `write` has written, with the schema that it returns.
    fn put_with(
        &self,
        partition: &Partition<'_>,
        write: impl FnOnce(&mut Put) -> Result<Schema>,
    ) -> Result<()> {
        let mut put = Put::new();
        let schema = write(&mut put).inspect_err(|_| partition.finish(&put, false))?;
        let is_stored = partition.commit(&put, &schema);
        partition.finish(&put, matches!(is_stored, Ok(true)));
        if is_stored? {
            return Ok(());
        }
        check_types(&self.schema(partition.name)?, &schema)?;
        let cause = format!("partition '{}' was cleared during a put", partition.name);
        Err(Error::file(self.name(), cause + ", which stored nothing"))
    }
}

impl Backend for ValkeyBackend {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn put(
        &self,
        partition: &str,
        schema: &Schema,
        cells: &[(&str, Cell)],
    ) -> Result<Option<Vec<BackendMeta>>> {
        self.check_sizes(cells)?;
        let (partition, mut homes) = (self.within(partition), None);
        self.put_with(&partition, |put| {
            homes = Some(partition.write(put, cells)?);
            Ok(schema.clone())
        })?;
        Ok(homes)
    }

    fn put_parts(&self, partition: &str, parts: Parts<'_>) -> Result<()> {
        let (partition, mut whole) = (self.within(partition), Schema::new());
        self.put_with(&partition, |put| {
            parts(&mut |schema, cells| {
                check_types(&whole, schema)?;
                whole.extend(schema.clone());
                self.check_sizes(cells)?;
                partition.write(put, cells).map(drop)
            })?;
            Ok(whole)
        })
    }

    /// Only the index knows whether a cell is still the current one, so metadata is of no use.
    fn get(&self, partition: &str, keys: &[&str], _: &[BackendMeta]) -> Result<Vec<Option<Cell>>> {
        let cell = |(&key, found)| {
            let cell = match found {
                StoredCell::Cell(cell) => cell.map(Some),
                StoredCell::Nothing => Ok(None),
                StoredCell::Lost => {
                    Err("the server has lost it, by eviction or in a restart".into())
                }
            };
            cell.map_err(|cause| unreadable(self.name(), partition, key, &cause))
        };
        keys.iter().zip(self.within(partition).get(keys)?).map(cell).collect()
    }

    fn schema(&self, partition: &str) -> Result<Schema> {
        read_schema(self.name(), self.within(partition).schema()?)
    }

    fn keys(&self, partition: &str) -> Result<Vec<String>> {
        self.within(partition).keys()
    }

    fn sizes(&self, partition: &str, keys: &[&str]) -> Result<Vec<usize>> {
        self.within(partition).sizes(keys)
    }

    fn has(&self, partition: &str, keys: &[&str]) -> Result<Vec<bool>> {
        Ok(self.within(partition).look_up(keys)?.iter().map(Option::is_some).collect())
    }

    fn first_ready(&self, partition: &str, fields: &[&str], count: usize) -> Result<Vec<u64>> {
        self.within(partition).first_ready(fields, count)
    }

    fn claim(&self, partition: &str, request: &ClaimRequest<'_>) -> Result<Vec<u64>> {
        self.within(partition).claim(request)
    }

    fn settle(&self, partition: &str, id: &str, settlement: Settlement) -> Result<ClaimState> {
        self.within(partition).settle(id, settlement)
    }

    fn clear(&self, partition: &str, keys: Option<&[&str]>) -> Result<u64> {
        let partition = self.within(partition);
        keys.map_or_else(|| partition.clear(), |keys| partition.remove(keys))
    }

    fn partitions(&self) -> Result<Vec<String>> {
        partition::names(&self.0)
    }
}
