//! Writing samples as safetensors. The header needs every shape, so the parts wait in a spool.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use safetensors::tensor::{Metadata, TensorInfo};
use tensormill_core::{DType, Error, Result, Tensor, try_zeros};
use tensormill_files::{At, folder_of, refuse_address, write_atomically};

use super::read::read_at;
use super::{DTYPES, Joined, NOTES_KEY, Notes, VERSION};
use crate::samples::PART_BYTES;
use crate::samples::parts::Parts;
use crate::{Cell, Column, Content, Padding};

/// A tensor of the file, whose parts are joined along `axis`.
struct Spooled {
    dtype: DType,
    shape: Vec<usize>,
    axis: usize,
    /// Where each part starts in the spool, and its length.
    spans: Vec<(u64, usize)>,
}

struct Spool<'a> {
    path: &'a Path,
    out: BufWriter<&'a File>,
    len: u64,
    tensors: BTreeMap<String, Spooled>,
}

pub fn write(path: &Path, parts: &Parts<'_>) -> Result<()> {
    refuse_address(path)?;
    let (paddings, mut notes) = survey(parts)?;
    let file = tempfile::tempfile_in(folder_of(path)).at(path)?;
    let mut spool = Spool { path, out: BufWriter::new(&file), len: 0, tensors: BTreeMap::new() };
    let mut count = 0;
    parts.for_each(&parts.fields(), |part| {
        let part = paddings.iter().try_fold(part, |part, (name, it)| part.pad(name, *it))?;
        for (name, column) in part.merge()? {
            spool.add_column(&name, column, &mut notes, count)?;
        }
        count += 1;
        Ok(())
    })?;
    spool.out.flush().at(path)?;

    // The format's own writer orders them so, which keeps each tensor aligned.
    let format_of = |it: &Spooled| DTYPES.iter().find(|(ours, _)| *ours == it.dtype).map(|it| it.1);
    let mut tensors = Vec::from_iter(spool.tensors);
    tensors.sort_by_key(|(_, it)| Reverse(format_of(it)));
    let mut end = 0;
    let infos = Vec::from_iter(tensors.iter().filter_map(|(name, it)| {
        let start = end;
        end += it.spans.iter().map(|(_, len)| len).sum::<usize>();
        let (dtype, shape) = (format_of(it)?, it.shape.clone());
        Some((name.clone(), TensorInfo { dtype, shape, data_offsets: (start, end) }))
    }));
    write_atomically(path, |out| {
        let notes = serde_json::to_string(&Notes { version: VERSION, fields: notes })?;
        let notes = Some(HashMap::from([(NOTES_KEY.into(), notes)]));
        let mut header =
            serde_json::to_vec(&Metadata::new(notes, infos).map_err(io::Error::other)?)?;
        header.resize(header.len().next_multiple_of(8), b' ');
        out.write_all(&(header.len() as u64).to_le_bytes())?;
        out.write_all(&header)?;
        let mut buffer = try_zeros(PART_BYTES).map_err(io::Error::other)?;
        tensors.iter().try_for_each(|(_, tensor)| tensor.copy(&file, &mut buffer, out))
    })
}

/// What all parts must agree on: the width of each padded field, and how each `any` field is kept.
#[allow(clippy::type_complexity)]
fn survey(parts: &Parts<'_>) -> Result<(BTreeMap<String, Padding>, BTreeMap<String, Joined>)> {
    let (mut paddings, mut kinds) = (parts.outline.paddings(), BTreeMap::new());
    let is_unsized = |name: &str| paddings.get(name).is_some_and(|it| it.length.is_none());
    let wanted = parts.outline.fields().filter(|(name, it, _)| is_unsized(name) || it.is_any());
    let wanted = Vec::from_iter(wanted.map(|(name, _, _)| name));
    parts.for_each(&wanted, |part| {
        for (name, field_type, cells) in part.fields() {
            if let Some(padding) = paddings.get_mut(name) {
                let longest = cells.iter().filter_map(|cell| field_type.length_of(cell)).max();
                padding.length = padding.length.max(longest);
                continue;
            }
            let all = kinds.get(name).copied().into_iter().chain(cells.iter().map(kind_of));
            let common = all.reduce(|a, b| if a == b { a } else { Joined::Cells });
            kinds.insert(name.into(), common.unwrap_or(Joined::Cells));
        }
        Ok(())
    })?;
    Ok((paddings, kinds))
}

fn kind_of(cell: &Cell) -> Joined {
    match cell.content() {
        Content::Text(_) => Joined::Text,
        Content::Bytes(_) => Joined::Bytes,
        Content::Json(_) => Joined::Json,
        _ => Joined::Cells,
    }
}

impl Spool<'_> {
    /// Adds one field of part number `part`.
    fn add_column(
        &mut self,
        name: &str,
        column: Column,
        notes: &mut BTreeMap<String, Joined>,
        part: usize,
    ) -> Result<()> {
        let (values, axis, offsets) = match column {
            Column::Dense(values) => return self.add(name.into(), &values, 0, part),
            Column::Padded { values, mask } => {
                self.add(format!("{name}.mask"), &mask, 0, part)?;
                return self.add(name.into(), &values, 0, part);
            }
            Column::Ragged { values, axis, offsets } => {
                notes.insert(name.into(), Joined::Axis(axis));
                (values, axis, offsets)
            }
            Column::Cells(cells) => {
                let kind = *notes.entry(name.into()).or_insert(Joined::Cells);
                if kind != Joined::Cells && cells.iter().any(|cell| kind_of(cell) != kind) {
                    return Err(self.changed(name));
                }
                let pick = if kind == Joined::Cells { Cell::stored } else { Cell::payload };
                let (mut bytes, mut offsets) = (Vec::new(), vec![0]);
                bytes.reserve_exact(cells.iter().map(|cell| pick(cell).len()).sum());
                for cell in &cells {
                    bytes.extend_from_slice(pick(cell));
                    offsets.push(bytes.len() as u64);
                }
                (Tensor::from_bytes(DType::UInt8, vec![bytes.len()], bytes)?, 0, offsets)
            }
        };
        let key = format!("{name}.values");
        let before = self.tensors.get(&key).and_then(|it| it.shape.get(axis).copied()).unwrap_or(0);
        let offsets = offsets.iter().skip(part.min(1)).map(|&at| at as i64 + before as i64);
        let offsets = Vec::from_iter(offsets);
        self.add(
            format!("{name}.offsets"),
            &Tensor::from_slice(&[offsets.len()], &offsets)?,
            0,
            part,
        )?;
        self.add(key, &values, axis, part)
    }

    fn add(&mut self, name: String, values: &Tensor, axis: usize, part: usize) -> Result<()> {
        let (dtype, mut shape) = (values.dtype(), values.shape().to_vec());
        let length = std::mem::take(&mut shape[axis]);
        let new = || Spooled { dtype, shape, axis, spans: Vec::new() };
        let tensor = self.tensors.entry(name.clone()).or_insert_with(new);
        if name == "__metadata__" || tensor.spans.len() != part {
            let cause = format!("the name '{name}' is taken; leave a field out");
            return Err(Error::file(self.path.display(), cause));
        }
        if tensor.dtype != dtype {
            return Err(self.changed(&name));
        }
        tensor.shape[axis] += length;
        tensor.spans.push((self.len, values.bytes().len()));
        self.len += values.bytes().len() as u64;
        self.out.write_all(values.bytes()).at(self.path)
    }

    fn changed(&self, name: &str) -> Error {
        Error::field(self.path.display(), name, "its cells were replaced while they were read")
    }
}

impl Spooled {
    /// Each index of the axes before the joined one takes a run from every part.
    fn copy(&self, spool: &File, buffer: &mut [u8], out: &mut impl Write) -> io::Result<()> {
        let is_empty = self.shape.contains(&0);
        let rows = if is_empty { 0 } else { self.shape[..self.axis].iter().product() };
        for row in 0..rows {
            for &(start, len) in &self.spans {
                let (run, most) = (len / rows, buffer.len());
                for done in (0..run).step_by(most) {
                    let block = &mut buffer[..most.min(run - done)];
                    read_at(spool, start + (row * run + done) as u64, block)?;
                    out.write_all(block)?;
                }
            }
        }
        Ok(())
    }
}
