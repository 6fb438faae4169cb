//! Reading the samples of a safetensors file, a part at a time.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

use anyhow::{Context, Result, anyhow, bail, ensure};
use safetensors::tensor::Metadata;
use tensormill_core::{DType, Tensor, byte_len, try_with_capacity, try_zeros};

use super::{DTYPES, Joined, NOTES_KEY, Notes, VERSION};
use crate::samples::{PART_BYTES, PART_CELLS, Part, SampleField, check_room};
use crate::{Cell, Column, FieldType, Scalar, Schema};

/// The format's own limit.
const MOST_HEADER_BYTES: u64 = 100_000_000;

/// Where a file's fields lie.
pub struct Layout {
    pub count: usize,
    fields: BTreeMap<String, Field>,
}

struct Field {
    values: Stored,
    /// `None` if the samples are on the first axis.
    joined: Option<(Joined, Vec<u64>)>,
}

/// A tensor in the file.
struct Stored {
    dtype: DType,
    shape: Vec<usize>,
    start: u64,
    len: usize,
}

impl Layout {
    /// Without notes, `x.values` and `x.offsets` are ragged on the axis that is `known`, or the first.
    pub fn read(file: &File, known: &Schema) -> Result<Self> {
        let (data, header) = header(file).context("it is no whole safetensors file")?;
        let mut tensors = BTreeMap::new();
        for (name, it) in header.tensors() {
            let unknown = || format!("'{name}' holds {}, which is not supported", it.dtype);
            let (dtype, _) =
                *DTYPES.iter().find(|(_, dtype)| *dtype == it.dtype).with_context(unknown)?;
            let (start, len) = (it.data_offsets.0, it.data_offsets.1 - it.data_offsets.0);
            ensure!(byte_len(dtype, &it.shape) == Some(len), "'{name}' does not fill its shape");
            let (shape, start) = (it.shape.clone(), data + start as u64);
            tensors.insert(name, Stored { dtype, shape, start, len });
        }
        let pairs = notes(&header)?.unwrap_or_else(|| {
            let stems = tensors.keys().filter_map(|name| name.strip_suffix(".offsets"));
            let axis = |name: &str| known.get(name).and_then(FieldType::ragged_axis).unwrap_or(0);
            let stems = stems.filter(|stem| tensors.contains_key(&format!("{stem}.values")));
            stems.map(|stem| (stem.into(), Joined::Axis(axis(stem)))).collect()
        });

        let mut fields = BTreeMap::new();
        for (name, joined) in pairs {
            let mut part =
                |part| tensors.remove(&format!("{name}.{part}")).context("a tensor is missing");
            let field =
                part("values").and_then(|it| Field::joined(file, joined, it, &part("offsets")?));
            let field = field.with_context(|| format!("field '{name}'"))?;
            fields.insert(name, field);
        }
        for (name, values) in tensors {
            let count = *values
                .shape
                .first()
                .with_context(|| format!("'{name}' has no axis for samples"))?;
            // With nothing in its cells, a tensor could claim more samples than a store can index.
            let most = file.metadata()?.len().max(1 << 24);
            ensure!(count as u64 <= most, "'{name}' has too many empty samples");
            ensure!(!fields.contains_key(&name), "field '{name}' is given twice");
            fields.insert(name, Field { values, joined: None });
        }
        let counts = Vec::from_iter(fields.iter().map(|(name, field)| (name, field.count())));
        if let Some([(a, in_a), (b, in_b)]) = counts.array_windows().find(|[a, b]| a.1 != b.1) {
            bail!("field '{a}' has {in_a} samples, but field '{b}' has {in_b}");
        }
        Ok(Self { count: counts.first().map_or(0, |&(_, count)| count), fields })
    }

    pub fn fields(&self) -> BTreeMap<String, SampleField> {
        let describe = |(name, field): (&String, &Field)| {
            let is_any = !matches!(field.joined, None | Some((Joined::Axis(_), _)));
            let field_type = is_any.then_some(FieldType::Any);
            (name.clone(), SampleField { field_type, count: self.count })
        };
        self.fields.iter().map(describe).collect()
    }

    pub fn for_each_part(
        &self,
        file: &File,
        visit: &mut dyn FnMut(Part) -> Result<()>,
    ) -> Result<()> {
        let mut start = 0;
        loop {
            let (mut end, mut bytes) = (start, 0);
            while end < self.count
                && bytes < PART_BYTES
                && (end - start) * self.fields.len() < PART_CELLS
            {
                bytes += self.fields.values().map(|field| field.bytes_of(end)).sum::<usize>();
                end += 1;
            }
            // The values, their cells, and two copies on the way to the store.
            check_room(bytes.saturating_mul(4))?;
            let column = |(name, field): (&String, &Field)| {
                let column =
                    field.read(file, start..end).with_context(|| format!("field '{name}'"));
                Ok((name.clone(), ((start..end).collect(), column?)))
            };
            visit(self.fields.iter().map(column).collect::<Result<_>>()?)?;
            if end == self.count {
                return Ok(());
            }
            start = end;
        }
    }
}

impl Field {
    fn joined(file: &File, joined: Joined, mut values: Stored, stored: &Stored) -> Result<Self> {
        let axis = match joined {
            Joined::Axis(axis) => axis,
            _ => {
                (values.dtype, values.shape) = (DType::UInt8, vec![values.len]);
                0
            }
        };
        FieldType::ragged(values.dtype, &values.shape, axis)?;
        let (mut bytes, size) = (try_zeros(stored.len)?, stored.dtype.size());
        read_at(file, stored.start, &mut bytes)?;
        let mut offsets = try_with_capacity(bytes.len() / size)?;
        for bytes in bytes.chunks(size) {
            let offset = match Scalar::read(stored.dtype, bytes) {
                Scalar::Int(whole) => u64::try_from(whole).ok(),
                Scalar::Float(_) => None,
            };
            offsets.push(offset.context("its offsets are not whole numbers from 0 up")?);
        }
        if let Some([high, low]) = offsets.array_windows().find(|[a, b]| a > b) {
            bail!("its offsets fall from {high} to {low}");
        }
        let (ends, len) = (offsets.first().zip(offsets.last()), values.shape[axis] as u64);
        ensure!(ends == Some((&0, &len)), "its offsets must run from 0 to {len}");
        Ok(Self { values, joined: Some((joined, offsets)) })
    }

    fn count(&self) -> usize {
        self.joined.as_ref().map_or_else(|| self.values.shape[0], |(_, offsets)| offsets.len() - 1)
    }

    /// The axis that the samples lie along, and where these lie on it.
    fn span(&self, Range { start, end }: Range<usize>) -> (usize, Range<usize>) {
        let Some((joined, offsets)) = &self.joined else { return (0, start..end) };
        let axis = if let Joined::Axis(axis) = joined { *axis } else { 0 };
        (axis, offsets[start] as usize..offsets[end] as usize)
    }

    fn bytes_of(&self, sample: usize) -> usize {
        let (axis, span) = self.span(sample..sample + 1);
        self.values.len / self.values.shape[axis].max(1) * span.len()
    }

    fn read(&self, file: &File, samples: Range<usize>) -> Result<Column> {
        let (axis, span) = self.span(samples.clone());
        let values = self.values.read(file, axis, span.clone())?;
        let Some((joined, offsets)) = &self.joined else { return Ok(Column::Dense(values)) };
        let offsets = offsets[samples.start..=samples.end].iter().map(|at| at - span.start as u64);
        let offsets = Vec::from_iter(offsets);
        if let Joined::Axis(_) = joined {
            return Ok(Column::Ragged { values, axis, offsets });
        }
        let cell = |&[start, end]: &[u64; 2]| {
            let bytes = &values.bytes()[start as usize..end as usize];
            Ok(match joined {
                Joined::Text => Cell::text(str::from_utf8(bytes)?),
                Joined::Json => Cell::json(str::from_utf8(bytes)?)?,
                Joined::Bytes => Cell::bytes(bytes),
                _ => Cell::from_stored(bytes.into()).map_err(|cause| anyhow!(cause))?,
            })
        };
        Ok(Column::Cells(offsets.array_windows().map(cell).collect::<Result<_>>()?))
    }
}

impl Stored {
    /// A span of one axis.
    fn read(&self, file: &File, axis: usize, span: Range<usize>) -> Result<Tensor> {
        let mut shape = self.shape.clone();
        let whole = std::mem::replace(&mut shape[axis], span.len());
        let mut bytes = try_zeros(self.len / whole.max(1) * span.len())?;
        if !bytes.is_empty() {
            let step = shape[axis + 1..].iter().product::<usize>() * self.dtype.size();
            for (row, run) in bytes.chunks_mut(step * span.len()).enumerate() {
                read_at(file, self.start + ((row * whole + span.start) * step) as u64, run)?;
            }
        }
        Ok(Tensor::from_bytes(self.dtype, shape, bytes)?)
    }
}

pub(super) fn read_at(mut file: &File, start: u64, bytes: &mut [u8]) -> std::io::Result<()> {
    file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(bytes))
}

/// Where the tensors start, and what they are.
fn header(file: &File) -> Result<(u64, Metadata)> {
    let (mut len, size) = ([0; 8], file.metadata()?.len());
    read_at(file, 0, &mut len)?;
    let len = u64::from_le_bytes(len);
    ensure!(len <= MOST_HEADER_BYTES.min(size), "its header is too large");
    check_room(len as usize * 16)?;
    let mut json = try_zeros(len as usize)?;
    read_at(file, 8, &mut json)?;
    let header: Metadata = serde_json::from_slice(&json)?;
    let needed = (8 + len).saturating_add(header.data_len() as u64);
    ensure!(size == needed, "it has {size} bytes, and its header describes {needed}");
    Ok((8 + len, header))
}

fn notes(header: &Metadata) -> Result<Option<BTreeMap<String, Joined>>> {
    let Some(text) = header.metadata().as_ref().and_then(|it| it.get(NOTES_KEY)) else {
        return Ok(None);
    };
    let notes = serde_json::from_str(text).ok().filter(|notes: &Notes| notes.version == VERSION);
    let unknown =
        || format!("its '{NOTES_KEY}' is not of version {VERSION}, which this host reads");
    Ok(Some(notes.with_context(unknown)?.fields))
}
