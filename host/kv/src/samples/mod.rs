//! Samples in a file, on their way into a store or out of one. Both ways hold a part at a time.

mod json;
mod jsonl;
mod lines;
mod parts;
mod tensors;

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::Path;

use tensormill_core::{Error, Result, Tensor, text, try_with_capacity};
use tensormill_files::At;

use crate::store::{Types, Typing, check_distinct, integers};
use crate::{Column, Fetched, FieldType, Schema, Store};
use parts::Parts;

/// A part ends once it has this many bytes.
const PART_BYTES: usize = 4 << 20;
/// A part also ends once it has this many cells.
const PART_CELLS: usize = 16_384;

/// A format of files that hold samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SampleFormat {
    /// One JSON object on each line, for each sample.
    Jsonl,
    /// Tensors with the samples on their first axis, and ragged fields as values and offsets.
    Safetensors,
}

/// A file of samples that has been looked through, and can be put in a store.
pub struct SampleFile {
    origin: String,
    file: File,
    declared: Schema,
    count: usize,
    fields: BTreeMap<String, SampleField>,
    /// `None` for JSONL.
    tensors: Option<tensors::Layout>,
}

/// One field of a [`SampleFile`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SampleField {
    /// The type to read its values as, unless they have one of their own.
    pub field_type: Option<FieldType>,
    /// How many samples have the field.
    pub count: usize,
}

/// Some samples of a file. For each field, the positions of those that have it, and their values.
type Part = BTreeMap<String, (Vec<usize>, Column<Tensor>)>;

impl SampleFormat {
    /// The format that a file's extension stands for.
    pub fn of(path: &Path) -> Result<Self> {
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "jsonl" | "ndjson" => Ok(Self::Jsonl),
            "safetensors" => Ok(Self::Safetensors),
            _ => Err(Error::file(path.display(), "its name must end in .jsonl or .safetensors")),
        }
    }

    /// Opens a file. Its fields take the `declared` types, or else those that they have in `store`.
    pub fn open(self, path: &Path, declared: &Schema, store: Option<&Store>) -> Result<SampleFile> {
        let (origin, mut file) = (path.display().to_string(), File::open(path).at(path)?);
        // A pipe can be read only once.
        if !file.metadata().at(path)?.is_file() {
            let mut copy = tempfile::tempfile().at(path)?;
            io::copy(&mut file, &mut copy).at(path)?;
            file = copy;
        }
        let stored = store.map_or(Ok(Types::default()), Store::types)?;
        let mut known = stored.schema();
        known.extend(declared.clone());
        let mut open = stored.open();
        open.retain(|name| !declared.contains_key(name));
        let scanned = match self {
            Self::Jsonl => jsonl::scan(&file, &known, &open).map(|(count, it)| (count, it, None)),
            Self::Safetensors => tensors::Layout::read(&file, &known)
                .map(|layout| (layout.count, layout.fields(), Some(layout))),
        };
        let (count, fields, tensors) = scanned.map_err(|cause| in_file(&origin, cause))?;
        Ok(SampleFile { origin, file, declared: declared.clone(), count, fields, tensors })
    }

    /// Writes samples of a store to a file, which appears whole or not at all, and returns their
    /// fields' types. `pad` may pad the ragged fields of a safetensors file.
    pub fn write(
        self,
        path: &Path,
        store: &Store,
        (indexes, fields): (&[u64], Option<&[&str]>),
        pad: &dyn Fn(Fetched) -> Result<Fetched>,
    ) -> Result<Schema> {
        let parts = Parts::new(store, indexes, fields, pad)?;
        match self {
            Self::Jsonl => jsonl::write(path, &parts),
            Self::Safetensors => tensors::write(path, &parts),
        }?;
        Ok(parts.schema())
    }
}

impl SampleFile {
    /// How many samples there are.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The fields that any of them has.
    pub fn fields(&self) -> &BTreeMap<String, SampleField> {
        &self.fields
    }

    /// Stores all samples or none, and returns the types of their fields. Without `indexes`, theirs
    /// count up from `start`.
    pub fn put(&self, store: &Store, indexes: Option<&[u64]>, start: u64) -> Result<Schema> {
        let given =
            indexes.map_or_else(|| (start..=u64::MAX).size_hint().0.min(self.count), <[_]>::len);
        if given != self.count {
            let samples = text::counted(self.count as u64, "sample");
            let cause = format!("it has {samples}, but {given} are indexed");
            return Err(Error::file(&self.origin, cause));
        }
        indexes.map_or(Ok(()), check_distinct)?;
        let index = |&at: &usize| indexes.map_or_else(|| start + at as u64, |indexes| indexes[at]);

        let (mut stored, mut declared, mut plain) = (store.types()?, Schema::new(), Vec::new());
        for (name, field) in &self.fields {
            match &field.field_type {
                Some(it) if *it == integers() || stored.was_guessed(name) => plain.push(&name[..]),
                own => declared.extend(own.clone().map(|own| (name.clone(), own))),
            }
        }
        declared.extend(self.declared.clone());
        store.put_parts(&mut |sink| {
            self.for_each_part(&mut |part| {
                let places = part.values().map(|(at, _)| Vec::from_iter(at.iter().map(index)));
                let places = Vec::from_iter(places);
                let columns = part.iter().zip(&places);
                let columns = columns.map(|((name, (_, it)), at)| (&name[..], &at[..], it.view()));
                let typing = Typing { stored: &stored, declared: &declared, plain: &plain };
                let prepared = store.prepare(&typing, columns)?;
                sink(&prepared.schema, &prepared.cells())?;
                stored.0.extend(prepared.schema);
                tensormill_process::go_on(&*store.merger().host().policy.observer)
            })
        })?;
        let mut schema = stored.schema();
        schema.retain(|name, _| self.fields.contains_key(name));
        Ok(schema)
    }

    /// There is at least one part, so that an empty file declares its types too.
    fn for_each_part(&self, visit: &mut dyn FnMut(Part) -> Result<()>) -> Result<()> {
        let mut refusal = None;
        let visit = &mut |part| Ok(visit(part).inspect_err(|it| refusal = Some(it.clone()))?);
        let outcome = match &self.tensors {
            Some(layout) => layout.for_each_part(&self.file, visit),
            None => jsonl::for_each_part(&self.file, self.count, &self.fields, visit),
        };
        outcome.map_err(|cause| refusal.unwrap_or_else(|| in_file(&self.origin, cause)))
    }
}

fn in_file(origin: &str, cause: anyhow::Error) -> Error {
    match cause.downcast_ref() {
        Some(Error::Memory(_)) => Error::Memory(format!("{origin}: {cause:#}")),
        _ => Error::file(origin, format!("{cause:#}")),
    }
}

/// Fails unless this much memory is to be had, ahead of code that would abort without it.
fn check_room(bytes: usize) -> Result<()> {
    if bytes > PART_BYTES {
        std::hint::black_box(try_with_capacity::<u8>(bytes)?);
    }
    Ok(())
}
