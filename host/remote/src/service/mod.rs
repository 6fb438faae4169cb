//! What the hub, buckets and web servers have in common.

pub mod bucket;
mod credentials;
pub mod hub;
pub mod web;

use std::collections::BTreeMap;
use std::io::Read;
use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tensormill_formats::Entry;
use ureq::http::StatusCode;

use crate::http::{Failure, Reply};

/// One version of one file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Object {
    pub size: u64,
    /// What the server calls this version, if anything.
    pub tag: Option<String>,
    /// Names these very bytes in the cache.
    pub id: u128,
}

/// Files by their paths below the address. The path of the address itself is empty.
pub type Listing = BTreeMap<String, Object>;

/// An address that has been opened.
pub struct Found {
    pub service: Box<dyn Service>,
    /// Every file, if the service tells.
    pub listing: Option<Listing>,
    /// What another process needs to open the same versions.
    pub pin: String,
}

/// Some of a file's bytes.
pub struct Part {
    /// The range that was asked for, or the whole file if the server knows no ranges.
    pub range: Range<u64>,
    pub bytes: Box<dyn Read>,
}

pub trait Service: Send + Sync {
    /// Asks about a file, where there is no listing. Only a clear answer says that it is absent.
    fn stat(&self, _key: &str) -> Result<Option<Object>, Failure> {
        Ok(None)
    }

    /// Asks what a folder holds, where there is no listing. `None` if the service does not tell.
    fn list(&self, _folder: &str) -> Result<Option<Vec<Entry>>, Failure> {
        Ok(None)
    }

    /// Asks once for a range. It fails unless the file is still that version.
    fn get(&self, key: &str, object: &Object, range: Range<u64>) -> Result<Part, Failure>;

    /// Where another tool may have downloaded this very version.
    fn local_copy(&self, _key: &str) -> Option<PathBuf> {
        None
    }
}

fn range_header(range: &Range<u64>) -> String {
    format!("bytes={}-{}", range.start, range.end - 1)
}

/// The range that a reply holds, and the size of the whole file, as far as it says.
fn extent(reply: &Reply) -> Option<(Range<u64>, u64)> {
    if reply.status != StatusCode::PARTIAL_CONTENT {
        return reply.header("content-length")?.parse().ok().map(|size| (0..size, size));
    }
    let (range, size) = reply.header("content-range")?.strip_prefix("bytes ")?.split_once('/')?;
    let (first, last) = range.split_once('-')?;
    Some((first.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?, size.parse().ok()?))
}

/// A reply as the part that was asked for.
fn part_of(reply: Reply, object: &Object, wanted: Range<u64>) -> Result<Part, Failure> {
    if reply.header("content-encoding").is_some_and(|it| it != "identity") {
        return Err(Failure::new("the server compresses the file, so it has no ranges"));
    }
    let unstated = (reply.status == StatusCode::OK).then_some((0..object.size, object.size));
    match extent(&reply).or(unstated) {
        Some((_, size)) if size != object.size => Err(Failure::changed()),
        Some((range, size)) if range == wanted || range == (0..size) => {
            Ok(Part { range, bytes: Box::new(reply.body) })
        }
        _ => Err(Failure::new("the server has sent another range than was asked for")),
    }
}

/// Words a failure to get a file that was there on opening.
fn as_change(failure: Failure) -> Failure {
    match failure.kind {
        crate::http::Kind::Status(412 | 416) => Failure::changed(),
        _ if failure.is_absence() => Failure::new("the file has been removed since it was opened"),
        _ => failure,
    }
}

/// A path inside a folder, either of which may be empty.
fn joined(folder: &str, path: &str) -> String {
    [folder, path].join("/").trim_matches('/').into()
}

/// A path from a folder on, if it lies there.
fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder)?;
    if folder.is_empty() || rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}
