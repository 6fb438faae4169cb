//! Sources, and small stores built by hand from the formats' specifications.

use std::collections::BTreeMap;
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tensormill_core::{Dataset, Result};
use tensormill_formats::{ByteSource, Entry, MemorySource, open};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

/// A store's files by key. The key `""` makes the store a single file.
pub type Files = BTreeMap<String, Vec<u8>>;

pub fn files<const N: usize>(files: [(&str, Vec<u8>); N]) -> Files {
    files.into_iter().map(|(key, bytes)| (key.into(), bytes)).collect()
}

pub fn single(bytes: Vec<u8>) -> Files {
    files([("", bytes)])
}

pub fn inside(folder: &str, files: Files) -> Files {
    files.into_iter().map(|(key, bytes)| (format!("{folder}/{key}"), bytes)).collect()
}

pub fn open_files(files: Files) -> Result<Dataset> {
    open("store", Arc::new(MemorySource::from_iter(files)))
}

pub fn int32s(values: impl IntoIterator<Item = i32>) -> Vec<u8> {
    values.into_iter().flat_map(i32::to_le_bytes).collect()
}

pub fn npy(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    npy_with(&format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}\n"), data)
}

pub fn npy_with(header: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

pub fn zipped(files: &Files, method: CompressionMethod) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (key, bytes) in files {
        zip.start_file(key, SimpleFileOptions::default().compression_method(method)).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// The `.zarray` of 4 × 2 uncompressed int32 in chunks of two frames, with `changes` made to it.
pub fn zarray(changes: Value) -> Vec<u8> {
    let mut metadata = json!({
        "zarr_format": 2, "shape": [4, 2], "chunks": [2, 2], "dtype": "<i4", "order": "C",
        "fill_value": 0, "compressor": null, "filters": null,
    });
    metadata.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    metadata.to_string().into()
}

/// A Zarr v2 store whose `state` counts from 0 and `action` from 10, in episodes of 1 and 3 frames.
pub fn episode_store() -> Files {
    files([
        (".zgroup", br#"{"zarr_format": 2}"#.into()),
        ("data/action/.zarray", zarray(json!({}))),
        ("data/action/0.0", int32s(10..14)),
        ("data/action/1.0", int32s(14..18)),
        ("data/state/.zarray", zarray(json!({}))),
        ("data/state/0.0", int32s(0..4)),
        ("data/state/1.0", int32s(4..8)),
        ("meta/episode_ends/.zarray", zarray(json!({"shape": [2], "chunks": [2]}))),
        ("meta/episode_ends/0", int32s([1, 4])),
    ])
}

/// The episode store with some files added or replaced.
pub fn episode_store_with<const N: usize>(changes: [(&str, Vec<u8>); N]) -> Files {
    episode_store().into_iter().chain(files(changes)).collect()
}

/// A Zarr v3 array of 4 × 2 int32 in one shard. `index` is the offset and length of its two chunks.
pub fn sharded_store(codecs: Value, chunks: &[u8], index: [u64; 4]) -> Files {
    let sharding = json!({"chunk_shape": [2, 2], "codecs": codecs, "index_codecs": ["bytes"]});
    let metadata = json!({
        "zarr_format": 3, "node_type": "array", "shape": [4, 2], "data_type": "int32",
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [4, 2]}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "fill_value": 0, "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
    });
    let shard = [chunks, index.map(u64::to_le_bytes).as_flattened()].concat();
    files([("zarr.json", metadata.to_string().into()), ("c/0/0", shard)])
}

/// Repeatable random numbers, from a linear congruential generator.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }
}

/// Files in memory that count the bytes read from each.
pub struct Metered {
    files: MemorySource,
    pub bytes_read: Mutex<BTreeMap<String, usize>>,
}

impl Metered {
    pub fn new(files: Files) -> Arc<Self> {
        Arc::new(Self { files: MemorySource::from_iter(files), bytes_read: Mutex::default() })
    }
}

impl ByteSource for Metered {
    fn size(&self, key: &str) -> io::Result<Option<u64>> {
        self.files.size(key)
    }

    fn read_at(&self, key: &str, offset: u64, into: &mut [u8]) -> io::Result<()> {
        *self.bytes_read.lock().unwrap().entry(key.into()).or_default() += into.len();
        self.files.read_at(key, offset, into)
    }

    fn list(&self, folder: &str) -> io::Result<Vec<Entry>> {
        self.files.list(folder)
    }
}

pub fn open_path(path: &Path) -> Result<Dataset> {
    open(&path.to_string_lossy(), Arc::new(OnDisk(path.into())))
}

struct OnDisk(PathBuf);

impl OnDisk {
    fn path(&self, key: &str) -> PathBuf {
        if key.is_empty() { self.0.clone() } else { self.0.join(key) }
    }
}

impl ByteSource for OnDisk {
    fn size(&self, key: &str) -> io::Result<Option<u64>> {
        Ok(self.path(key).metadata().ok().filter(|file| file.is_file()).map(|file| file.len()))
    }

    fn read_at(&self, key: &str, offset: u64, into: &mut [u8]) -> io::Result<()> {
        let mut file = std::fs::File::open(self.path(key))?;
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(into)
    }

    fn list(&self, folder: &str) -> io::Result<Vec<Entry>> {
        let entries = self.path(folder).read_dir().into_iter().flatten().map(|entry| {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into();
            Ok(Entry { name, is_folder: entry.path().is_dir() })
        });
        entries.collect()
    }
}

/// Loads a folder or a file into memory.
pub fn load(path: &Path) -> Files {
    if path.is_file() {
        return single(std::fs::read(path).unwrap());
    }
    let entries = path.read_dir().unwrap().map(|entry| entry.unwrap());
    entries
        .flat_map(|entry| inside(entry.file_name().to_str().unwrap(), load(&entry.path())))
        .map(|(key, bytes)| (key.trim_end_matches('/').into(), bytes))
        .collect()
}
