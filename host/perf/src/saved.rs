//! A source's own file. `docs/reference/file-formats.md` gives its layout.

use crate::{Measurement, Table};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tensormill_core::{Error, Result, sha256};

use crate::Profile;

const MAGIC: &[u8; 8] = b"\x89TMperf\n";
const VERSION: u64 = 1;
/// SHA-256, in hexadecimal.
const CHECKSUM_BYTES: usize = 64;
/// The last bytes of the fitted part or of an addition, which hold its checksum.
#[cfg(not(target_arch = "wasm32"))]
pub const SEAL_BYTES: usize = CHECKSUM_BYTES;
const DAMAGED: &str = "it is cut short or damaged, since its checksum does not match";

/// Where the parts of a file end.
#[derive(Clone, Copy)]
pub struct Extent {
    /// The part that was written at once, with the models.
    #[cfg_attr(target_arch = "wasm32", allow(dead_code))]
    pub fitted: usize,
    /// The last addition that was written to its end.
    pub whole: usize,
}

#[derive(Serialize, Deserialize)]
struct Header {
    config: Map<String, Value>,
    tables: Vec<TableHeader>,
    measurements: Vec<Measurement>,
    /// The size of each model in bytes.
    models: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
struct TableHeader {
    operator: String,
    keys: Vec<(String, String)>,
    axes: Vec<String>,
    rows: usize,
}

/// Whether a file begins as a saved source does.
pub fn is_saved(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

impl Profile {
    /// The bytes of its file.
    pub fn to_saved(&self) -> Result<Vec<u8>> {
        let describe = |Table { operator, keys, axes, latencies_us, .. }: &_| TableHeader {
            operator: operator.clone(),
            keys: keys.clone(),
            axes: axes.clone(),
            rows: latencies_us.len(),
        };
        let header = Header {
            config: self.config.clone(),
            tables: self.tables.iter().map(describe).collect(),
            measurements: self.measurements.clone(),
            models: self.models.iter().map(Vec::len).collect(),
        };
        let header = serde_json::to_vec(&header).map_err(Error::usage)?;
        let mut bytes =
            [*MAGIC, VERSION.to_le_bytes(), (header.len() as u64).to_le_bytes()].concat();
        bytes.extend(header);
        for table in &self.tables {
            bytes.extend(
                table.points.iter().chain(&table.latencies_us).flat_map(|it| it.to_le_bytes()),
            );
        }
        self.models.iter().for_each(|model| bytes.extend(model));
        bytes.extend(sha256(&bytes).bytes());
        Ok(bytes)
    }

    /// Reads what [`to_saved`](Self::to_saved) wrote, and what has been stored in the file since.
    pub fn from_saved(name: &str, bytes: &[u8]) -> Result<Self> {
        read(name, bytes).map(|(profile, _)| profile)
    }
}

pub fn read(name: &str, bytes: &[u8]) -> Result<(Profile, Extent)> {
    let fault = |cause: &str| Error::file(name, cause);
    let mut rest = bytes.strip_prefix(MAGIC).ok_or_else(|| fault("it is not a saved source"))?;
    if let Some(version) = take_u64(&mut rest).filter(|&version| version != VERSION) {
        return Err(fault(&format!("its format is version {version}, and this reads {VERSION}")));
    }
    let mut profile = parse(&mut rest).ok_or_else(|| fault(DAMAGED))?;
    let body = &bytes[..bytes.len() - rest.len()];
    let rest = rest.strip_prefix(sha256(body).as_bytes()).ok_or_else(|| fault(DAMAGED))?;
    profile.check().map_err(|cause| fault(&cause))?;
    let (added, length) = read_additions(rest).map_err(|cause| fault(&cause))?;
    profile.measurements.extend(added);
    let fitted = bytes.len() - rest.len();
    Ok((profile, Extent { fitted, whole: fitted + length }))
}

/// The line that adds measurements to the end of a file.
#[cfg(not(target_arch = "wasm32"))]
pub fn addition(measurements: &[Measurement]) -> Result<Vec<u8>> {
    let json = serde_json::to_vec(measurements).map_err(Error::usage)?;
    Ok([&json, sha256(&json).as_bytes(), b"\n"].concat())
}

/// The measurements of all whole lines, and those lines' length. A crash may have left half a line.
pub fn read_additions(bytes: &[u8]) -> Result<(Vec<Measurement>, usize), String> {
    let (mut added, mut length) = (Profile::default(), 0);
    for line in bytes.split_inclusive(|&byte| byte == b'\n') {
        let (json, checksum) = line.split_at(line.len().saturating_sub(CHECKSUM_BYTES + 1));
        match (checksum.starts_with(sha256(json).as_bytes()), line.ends_with(b"\n")) {
            (true, true) => {}
            (false, false) => break,
            _ => return Err(DAMAGED.into()),
        }
        let some: Vec<_> = serde_json::from_slice(json).map_err(|_| DAMAGED)?;
        added.measurements.extend(some);
        length += line.len();
    }
    added.check().map(|()| (added.measurements, length))
}

fn parse(rest: &mut &[u8]) -> Option<Profile> {
    let length = take_u64(rest)?.try_into().ok()?;
    let Header { config, tables, measurements, models } =
        serde_json::from_slice(rest.split_off(..length)?).ok()?;
    let mut numbers = |count: usize| {
        let words = rest.split_off(..count.checked_mul(8)?)?.as_chunks().0;
        Some(Vec::from_iter(words.iter().copied().map(f64::from_le_bytes)))
    };
    let tables = tables.into_iter().map(|TableHeader { operator, keys, axes, rows }| {
        let (points, latencies_us) = (numbers(rows.checked_mul(axes.len())?)?, numbers(rows)?);
        Some(Table { operator, keys, axes, points, latencies_us })
    });
    let tables = tables.collect::<Option<_>>()?;
    let models = models.into_iter().map(|length| Some(rest.split_off(..length)?.to_vec()));
    let models = models.collect::<Option<_>>()?;
    Some(Profile { config, tables, measurements, models })
}

fn take_u64(rest: &mut &[u8]) -> Option<u64> {
    Some(u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?))
}
