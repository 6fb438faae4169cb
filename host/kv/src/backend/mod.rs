//! The stores of cells. `docs/reference/file-formats.md` has their formats.

mod claims;
mod file;
mod interface;
mod memory;
mod valkey;

pub use claims::{ClaimRequest, ClaimState, Settlement};
pub use file::FileBackend;
pub use interface::{Backend, BackendMeta, PartSink, Parts, check_types};
pub use memory::MemoryBackend;
pub use valkey::ValkeyBackend;

use crate::{Cell, Schema, parse_key};
use tensormill_core::{Error, Result};

fn unreadable(store: &str, partition: &str, key: &str, cause: &str) -> Error {
    Error::file(store, format!("cell '{key}' of partition '{partition}' cannot be read: {cause}"))
}

/// The index and the field of each cell.
fn places<'a>(cells: &[(&'a str, Cell)]) -> Result<Vec<(u64, &'a str)>> {
    let place = |&(key, _): &(&'a str, _)| {
        parse_key(key).ok_or_else(|| Error::usage(format!("'{key}' is no cell's key")))
    };
    cells.iter().map(place).collect()
}

fn read_schema(store: &str, fields: Vec<(String, String)>) -> Result<Schema> {
    let field = |(name, text): (String, String)| match text.parse() {
        Ok(field_type) => Ok((name, field_type)),
        Err(_) => Err(Error::field(store, &name, format!("its type, '{text}', is unknown"))),
    };
    fields.into_iter().map(field).collect()
}

/// Refuses the first cell that takes more than `most` bytes, which `limit` explains.
fn check_sizes(store: &str, cells: &[(&str, Cell)], most: usize, limit: &str) -> Result<()> {
    let Some((key, cell)) = cells.iter().find(|(_, cell)| cell.stored().len() > most) else {
        return Ok(());
    };
    let [size, most] =
        [cell.stored().len(), most].map(|n| tensormill_core::text::grouped(n as u64));
    let cause =
        format!("cell '{key}' takes {size} bytes, and {limit} is {most}; nothing was stored");
    Err(Error::file(store, cause))
}
