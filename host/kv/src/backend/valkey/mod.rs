//! Cells in Valkey or Redis.

mod address;
mod bundles;
mod link;
mod partition;

use std::collections::HashMap;

use crate::{Backend, BackendMeta, Cell, Schema, check_types};
use redis::{ErrorKind, RedisError, RedisResult, cmd};
use tensormill_core::{Error, Result};

use super::pool::Pool;
use super::{check_sizes, read_schema, unreadable};
use address::Address;
use link::Link;
use partition::{Partition, PutOutcome, StoredCell};

/// The setting that bounds a value, with its lowest and its default value.
const SIZE_SETTING: &str = "proto-max-bulk-len";
const LOWEST_SIZE_LIMIT: usize = 1 << 20;
const DEFAULT_SIZE_LIMIT: usize = 512 << 20;

/// A store on a server or a cluster, which any number of machines may share.
///
/// Its metadata for a cell is the key of the hash that holds it.
pub struct ValkeyBackend {
    address: Address,
    idle: Pool<Link>,
}

impl ValkeyBackend {
    /// Whether a store's location is meant as a URL, and not as a file.
    #[doc(hidden)]
    pub fn is_url(location: &str) -> bool {
        address::is_url(location)
    }

    /// Connects to a server, or to the cluster that it is a node of.
    pub fn connect(url: &str) -> Result<Self> {
        let address = Address::parse(url)?;
        let link = Link::connect(&address).map_err(|error| explain(&address, &error))?;
        Ok(Self { address, idle: Pool::new(link) })
    }

    /// Work must be safe to repeat, since an idle connection may turn out to have been closed.
    fn run<T>(&self, work: impl Fn(&mut Link) -> RedisResult<T>) -> Result<T> {
        let attempt = |mut link| work(&mut link).inspect(|_| self.idle.give_back(link));
        let is_stale = |error: &RedisError| error.is_unrecoverable_error() && !error.is_timeout();
        let outcome = self.idle.take().map(attempt);
        let outcome = outcome.filter(|outcome| !outcome.as_ref().is_err_and(is_stale));
        let outcome = outcome.unwrap_or_else(|| Link::connect(&self.address).and_then(attempt));
        outcome.map_err(|error| explain(&self.address, &error))
    }

    fn within<T>(&self, name: &str, work: impl Fn(Partition<'_>) -> RedisResult<T>) -> Result<T> {
        self.run(|link| work(Partition { link, name }))
    }

    /// A server only hangs up on a larger value. Hosted ones often keep their settings secret.
    fn size_limit(&self) -> usize {
        let settings = self.run(|link| link.ask(cmd("CONFIG").arg("GET").arg(SIZE_SETTING)));
        let settings: HashMap<String, usize> = settings.unwrap_or_default();
        settings.get(SIZE_SETTING).copied().unwrap_or(DEFAULT_SIZE_LIMIT)
    }
}

fn explain(Address { name, timeout, .. }: &Address, error: &RedisError) -> Error {
    let cause = match error.code() {
        Some("NOAUTH") => "it needs a password, in the URL or in TENSORMILL_KV_PASSWORD".into(),
        _ if partition::is_full(error) => {
            "it has reached its maxmemory, so nothing was stored".into()
        }
        // A server's own words about a login may quote the password.
        _ if error.kind() == ErrorKind::AuthenticationFailed => {
            "it does not accept this user and password".into()
        }
        _ if error.is_timeout() => format!("it has not answered for {timeout:?}"),
        _ if error.is_io_error() => format!("the connection failed: {error}"),
        _ => error.to_string(),
    };
    Error::file(name, cause)
}

impl Backend for ValkeyBackend {
    fn name(&self) -> &str {
        &self.address.name
    }

    fn put(
        &self,
        partition: &str,
        schema: &Schema,
        cells: &[(&str, Cell)],
    ) -> Result<Option<Vec<BackendMeta>>> {
        if cells.iter().any(|(_, cell)| cell.stored().len() > LOWEST_SIZE_LIMIT) {
            let limit = format!("the server's {SIZE_SETTING}");
            check_sizes(self.name(), cells, self.size_limit(), &limit)?;
        }
        match self.within(partition, |mut it| it.put(schema, cells))? {
            PutOutcome::Stored(homes) => return Ok(Some(homes)),
            PutOutcome::Conflict => check_types(&self.schema(partition)?, schema)?,
            PutOutcome::Cleared => {}
        }
        let cause =
            format!("partition '{partition}' was cleared during a put, which stored nothing");
        Err(Error::file(self.name(), cause))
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
        keys.iter().zip(self.within(partition, |mut it| it.get(keys))?).map(cell).collect()
    }

    fn schema(&self, partition: &str) -> Result<Schema> {
        read_schema(self.name(), self.within(partition, |mut it| it.schema())?)
    }

    fn keys(&self, partition: &str) -> Result<Vec<String>> {
        self.within(partition, |mut it| it.keys())
    }

    fn clear(&self, partition: &str, keys: Option<&[&str]>) -> Result<u64> {
        self.within(partition, |mut it| match keys {
            Some(keys) => it.remove(keys),
            None => it.clear(),
        })
    }

    fn partitions(&self) -> Result<Vec<String>> {
        self.run(partition::names)
    }
}
