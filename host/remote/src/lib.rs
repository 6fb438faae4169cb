//! Datasets by address, as a source of bytes. `docs/remote.md` describes them for users.
//!
//! ```text
//! source ─ cache on the disk ─ service (hub, bucket or web) ─ client
//! ```
//!
//! Every request blocks, and no thread outlives its work, so there is no runtime for a fork to lose.

mod address;
mod background;
mod cache;
mod http;
mod service;
mod source;

use std::path::PathBuf;
use std::sync::Arc;

use tensormill_core::{Error, Observer, Result};

use address::Address;
pub use address::{has_secrets, without_secrets};
use cache::Cache;
use http::Client;
pub use http::download;
use service::{bucket, hub, web};
pub use source::Remote;

/// What an address leads to.
pub enum Opened {
    /// Files on a server.
    Remote(Arc<Remote>),
    /// The hub's own cache, when that may not be asked.
    Folder(PathBuf),
}

/// Opens an address as it is now, or as it was for the [`Remote`] that gave `pin`.
pub fn open(address: &str, pin: Option<&str>, observer: Arc<dyn Observer>) -> Result<Opened> {
    let open = || {
        let (client, cache) = (Arc::new(Client::new(observer)?), Cache::from_environment()?);
        let found = match Address::parse(address)? {
            Address::Hub(place) if hub::is_offline() => {
                return hub::cached(&place).map(Opened::Folder);
            }
            Address::Hub(place) => hub::open(place, pin, &client, &cache)?,
            Address::Bucket(place) => bucket::open(&place, pin, &client)?,
            Address::Web(url) => web::open(url, pin, &client)?,
        };
        Ok(Opened::Remote(Arc::new(Remote::new(found, client, cache))))
    };
    open().map_err(|failure: http::Failure| Error::file(without_secrets(address), failure))
}

/// An environment variable, unless it is unset or blank.
fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}
