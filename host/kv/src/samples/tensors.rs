//! Batches as safetensors.

use std::collections::{BTreeMap, HashMap};

use crate::{Cell, Column, Columns, Content, FieldType, Scalar, Schema};
use anyhow::{Context, Result, anyhow, bail, ensure};
use safetensors::{Dtype, SafeTensors, tensor};
use serde::{Deserialize, Serialize};
use tensormill_core::{DType, Tensor, TensorView};

use super::{SampleField, Samples};

/// The key of the [`Notes`] in a file's metadata.
const NOTES_KEY: &str = "tensormill.kv";
const VERSION: u32 = 1;
const DTYPES: [(DType, Dtype); 13] = [
    (DType::Bool, Dtype::BOOL),
    (DType::Int8, Dtype::I8),
    (DType::Int16, Dtype::I16),
    (DType::Int32, Dtype::I32),
    (DType::Int64, Dtype::I64),
    (DType::UInt8, Dtype::U8),
    (DType::UInt16, Dtype::U16),
    (DType::UInt32, Dtype::U32),
    (DType::UInt64, Dtype::U64),
    (DType::Float16, Dtype::F16),
    (DType::BFloat16, Dtype::BF16),
    (DType::Float32, Dtype::F32),
    (DType::Float64, Dtype::F64),
];

/// What the fields that are kept as values and offsets hold.
#[derive(Serialize, Deserialize)]
struct Notes {
    version: u32,
    fields: BTreeMap<String, Joined>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Joined {
    /// The cells are tensors, joined along this axis.
    Axis(usize),
    Text,
    Bytes,
    Json,
    /// A mixture, each cell as a store keeps it.
    Cells,
}

pub fn to_bytes(columns: Columns) -> Result<Vec<u8>> {
    let (mut tensors, mut fields) = (Vec::new(), BTreeMap::new());
    for (name, column) in columns {
        let (joined, values, offsets) = match column {
            Column::Dense(values) => {
                tensors.push((name, values));
                continue;
            }
            Column::Padded { values, mask } => {
                tensors.extend([(format!("{name}.mask"), mask), (name, values)]);
                continue;
            }
            Column::Ragged { values, axis, offsets } => (Joined::Axis(axis), values, offsets),
            Column::Cells(cells) => join(&cells)?,
        };
        let offsets = Vec::from_iter(offsets.into_iter().map(|offset| offset as i64));
        tensors.push((format!("{name}.offsets"), Tensor::from_slice(&[offsets.len()], &offsets)?));
        tensors.push((format!("{name}.values"), values));
        fields.insert(name, joined);
    }
    let mut views = BTreeMap::new();
    for (name, it) in &tensors {
        let (_, dtype) =
            DTYPES.iter().find(|(ours, _)| *ours == it.dtype()).context("unknown type")?;
        let view = tensor::TensorView::new(*dtype, it.shape().into(), it.bytes())?;
        let is_free = name != "__metadata__" && views.insert(name, view).is_none();
        ensure!(is_free, "the name '{name}' is taken; leave a field out");
    }
    let notes = serde_json::to_string(&Notes { version: VERSION, fields })?;
    Ok(safetensors::serialize(views, Some(HashMap::from([(NOTES_KEY.into(), notes)])))?)
}

fn join(cells: &[Cell]) -> Result<(Joined, Tensor, Vec<u64>)> {
    let kinds = cells.iter().map(|cell| match cell.content() {
        Content::Text(_) => Joined::Text,
        Content::Bytes(_) => Joined::Bytes,
        Content::Json(_) => Joined::Json,
        _ => Joined::Cells,
    });
    let joined =
        kinds.reduce(|a, b| if a == b { a } else { Joined::Cells }).unwrap_or(Joined::Cells);
    let (mut bytes, mut offsets) = (Vec::new(), vec![0]);
    for cell in cells {
        bytes.extend_from_slice(if joined == Joined::Cells {
            cell.stored()
        } else {
            cell.payload()
        });
        offsets.push(bytes.len() as u64);
    }
    Ok((joined, Tensor::from_bytes(DType::UInt8, vec![bytes.len()], bytes)?, offsets))
}

/// Without notes, `x.values` and `x.offsets` are ragged on the axis that is `known`, or the first.
pub fn read<'a>(bytes: &'a [u8], known: &Schema) -> Result<Samples<'a>> {
    let file = SafeTensors::deserialize(bytes).context("it is no whole safetensors file")?;
    let view = |(name, it): (String, tensor::TensorView<'a>)| {
        let unknown = || format!("'{name}' holds {}, which is not supported", it.dtype());
        let (dtype, _) =
            *DTYPES.iter().find(|(_, dtype)| *dtype == it.dtype()).with_context(unknown)?;
        Ok((name, TensorView { dtype, shape: it.shape().into(), bytes: it.data() }))
    };
    let mut tensors = file.tensors().into_iter().map(view).collect::<Result<BTreeMap<_, _>>>()?;
    let pairs = notes(bytes)?.unwrap_or_else(|| {
        let stems = tensors.keys().filter_map(|name| name.strip_suffix(".offsets"));
        let axis = |name: &str| known.get(name).and_then(FieldType::ragged_axis).unwrap_or(0);
        let stems = stems.filter(|stem| tensors.contains_key(&format!("{stem}.values")));
        stems.map(|stem| (stem.into(), Joined::Axis(axis(stem)))).collect()
    });

    let mut fields = Vec::new();
    for (name, joined) in pairs {
        let mut part =
            |part| tensors.remove(&format!("{name}.{part}")).context("a tensor is missing");
        let column = part("values").and_then(|values| separate(joined, values, &part("offsets")?));
        let (count, column) = column.with_context(|| format!("field '{name}'"))?;
        let field_type = matches!(column, Column::Cells(_)).then_some(FieldType::Any);
        fields.push(SampleField { name, field_type, positions: (0..count).collect(), column });
    }
    for (name, values) in tensors {
        let count =
            *values.shape.first().with_context(|| format!("'{name}' has no axis for samples"))?;
        // With nothing in its cells, a tensor could claim more samples than memory can index.
        ensure!(count <= bytes.len().max(1 << 24), "'{name}' has too many empty samples");
        let (positions, column) = ((0..count).collect(), Column::Dense(values));
        fields.push(SampleField { name, field_type: None, positions, column });
    }
    if let Some([a, b]) =
        fields.array_windows().find(|[a, b]| a.positions.len() != b.positions.len())
    {
        let [(a, in_a), (b, in_b)] = [a, b].map(|field| (&field.name, field.positions.len()));
        bail!("field '{a}' has {in_a} samples, but field '{b}' has {in_b}");
    }
    Ok(Samples { count: fields.first().map_or(0, |field| field.positions.len()), fields })
}

fn notes(file: &[u8]) -> Result<Option<BTreeMap<String, Joined>>> {
    let (_, header) = SafeTensors::read_metadata(file)?;
    let Some(text) = header.metadata().as_ref().and_then(|it| it.get(NOTES_KEY)) else {
        return Ok(None);
    };
    let notes = serde_json::from_str(text).ok().filter(|notes: &Notes| notes.version == VERSION);
    let unknown =
        || format!("its '{NOTES_KEY}' is not of version {VERSION}, which this host reads");
    Ok(Some(notes.with_context(unknown)?.fields))
}

/// Returns the number of samples too.
fn separate<'a>(
    joined: Joined,
    values: TensorView<'a>,
    offsets: &TensorView<'_>,
) -> Result<(usize, Column<TensorView<'a>>)> {
    let offset = |bytes| match Scalar::read(offsets.dtype, bytes) {
        Scalar::Int(whole) => u64::try_from(whole).ok(),
        Scalar::Float(_) => None,
    };
    let offsets =
        Option::<Vec<_>>::from_iter(offsets.bytes.chunks(offsets.dtype.size()).map(offset));
    let offsets = offsets.context("its offsets are not whole numbers from 0 up")?;
    let count = offsets.len().saturating_sub(1);
    if let Joined::Axis(axis) = joined {
        return Ok((count, Column::Ragged { values, axis, offsets }));
    }
    let cell = |&[start, end]: &[u64; 2]| {
        let bytes = values.bytes.get(start as usize..end as usize);
        let bytes = bytes.context("its offsets do not fit its values")?;
        Ok(match joined {
            Joined::Text => Cell::text(str::from_utf8(bytes)?),
            Joined::Json => Cell::json(str::from_utf8(bytes)?)?,
            Joined::Bytes => Cell::bytes(bytes),
            _ => Cell::from_stored(bytes.into()).map_err(|cause| anyhow!(cause))?,
        })
    };
    Ok((count, Column::Cells(offsets.array_windows().map(cell).collect::<Result<_>>()?)))
}
