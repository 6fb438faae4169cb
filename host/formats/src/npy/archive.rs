//! An npz as a list of small arrays, and not as a dataset.

use std::io::{Read, Seek};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tensormill_core::{Error, Tensor, text};
use zip::ZipArchive;

use crate::source::{Folder, MemorySource};

/// An npz whose arrays are read whole, under exactly the names that NumPy gives them.
pub struct Npz<R> {
    origin: String,
    zip: ZipArchive<R>,
    names: Vec<String>,
}

impl<R: Read + Seek> Npz<R> {
    /// Reads the directory and holds it against the members' own headers. No checksum covers it,
    /// so damage there would otherwise rename or hide an array.
    pub fn open(origin: &str, reader: R) -> Result<Self, Error> {
        let open = || {
            let mut zip = ZipArchive::new(reader)?;
            zip.validate_header_consistency()?;
            let key = |name: &str| name.strip_suffix(".npy").unwrap_or(name).to_owned();
            let names = zip.file_names().map(|name| Ok(key(&name?))).collect::<Result<_>>()?;
            Ok(Self { origin: origin.into(), zip, names })
        };
        open().map_err(|cause: anyhow::Error| {
            Error::file(origin, format!("it is truncated, damaged or no npz: {cause}"))
        })
    }

    /// The arrays' names, in the file's order.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Reads the array at an index of [`names`](Self::names), if it is stored in `most_bytes`.
    pub fn read(&mut self, index: usize, most_bytes: u64) -> Result<Tensor, Error> {
        self.decode(index, most_bytes).map_err(|cause| {
            let name = self.names.get(index).map_or("", String::as_str);
            Error::file(&self.origin, format!("array '{name}': {cause:#}"))
        })
    }

    fn decode(&mut self, index: usize, most_bytes: u64) -> Result<Tensor> {
        let mut bytes = Vec::new();
        let mut member = self.zip.by_index(index)?.take(most_bytes.saturating_add(1));
        member.read_to_end(&mut bytes).context("it is damaged")?;
        ensure!(bytes.len() as u64 <= most_bytes, "it is larger than {}", text::bytes(most_bytes));
        let file = Folder::root(Arc::new(MemorySource::file(bytes))).file("")?;
        let array = super::open(file.context("it is empty")?)?;
        let mut elements = Vec::new();
        array.read(0..array.shape().first().copied().unwrap_or(1), &mut elements)?;
        let shape = array.shape().iter().map(|&axis| axis as usize).collect();
        Ok(Tensor::from_bytes(array.dtype(), shape, elements)?)
    }
}
