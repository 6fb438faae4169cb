//! The WIT's records as jco represents them, and their conversions from and to the core's.

use serde::{Deserialize, Serialize};
use tensormill_core as core;
use tensormill_core::component::{self, Scope};
use tensormill_core::{DType, FieldSchema, TensorView, plan};

fn lower_shape(shape: &[usize]) -> Vec<u64> {
    shape.iter().map(|&axis| axis as u64).collect()
}

fn lift_shape(shape: Vec<u64>) -> Vec<usize> {
    shape.into_iter().map(|axis| axis.try_into().unwrap_or(usize::MAX)).collect()
}

/// The only case of `values` that a named transform's columns can have. Any other fails to parse.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Dense {
    Dense,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Tag {
    Dense,
    Ragged,
    Bytes,
}

#[derive(Serialize, Deserialize)]
struct Layout {
    tag: Tag,
    /// The ragged axis.
    val: Option<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct Field {
    name: String,
    dtype: DType,
    layout: Layout,
    shape: Vec<u64>,
    steps: Option<u32>,
    anchor: Option<u32>,
}

impl Field {
    pub fn new(field: &FieldSchema, layout: component::Layout) -> Self {
        let [steps, anchor] = [field.steps, field.anchor].map(|it| it.map(|step| step as u32));
        let (name, shape) = (field.name.clone(), lower_shape(&field.shape));
        let (tag, val) = match layout {
            component::Layout::Dense => (Tag::Dense, None),
            component::Layout::Ragged => (Tag::Ragged, Some(0)),
            component::Layout::Text => (Tag::Bytes, None),
        };
        Self { name, dtype: field.dtype, layout: Layout { tag, val }, shape, steps, anchor }
    }
}

pub fn fields(ports: &[component::Port]) -> Vec<Field> {
    ports.iter().map(|port| Field::new(&port.field, port.layout)).collect()
}

#[derive(Serialize)]
pub struct File<'a> {
    key: &'a str,
    contents: &'a serde_bytes::Bytes,
}

pub fn files(files: &component::Files) -> Vec<File<'_>> {
    files.iter().map(|(key, bytes)| File { key, contents: bytes[..].into() }).collect()
}

#[derive(Serialize, Deserialize)]
pub struct Cells<Bytes = serde_bytes::ByteBuf> {
    data: Bytes,
    lengths: Option<Vec<u64>>,
}

impl<'a> From<&'a component::Cells<'_>> for Cells<&'a serde_bytes::Bytes> {
    fn from(cells: &'a component::Cells<'_>) -> Self {
        Self { data: cells.data[..].into(), lengths: cells.lengths.clone() }
    }
}

impl From<Cells> for component::Cells<'static> {
    fn from(Cells { data, lengths }: Cells) -> Self {
        Self { data: data.into_vec().into(), lengths }
    }
}

impl From<Field> for FieldSchema {
    fn from(field: Field) -> Self {
        let [steps, anchor] = [field.steps, field.anchor].map(|it| it.map(|step| step as usize));
        Self { name: field.name, dtype: field.dtype, shape: lift_shape(field.shape), steps, anchor }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Tensor<Bytes = serde_bytes::ByteBuf> {
    dtype: DType,
    shape: Vec<u64>,
    data: Bytes,
}

impl<'a> From<&TensorView<'a>> for Tensor<&'a serde_bytes::Bytes> {
    fn from(view: &TensorView<'a>) -> Self {
        Self { dtype: view.dtype, shape: lower_shape(&view.shape), data: view.bytes.into() }
    }
}

#[derive(Serialize, Deserialize)]
struct Values<Bytes> {
    tag: Dense,
    val: Tensor<Bytes>,
}

#[derive(Serialize, Deserialize)]
pub struct Column<Bytes = serde_bytes::ByteBuf> {
    name: String,
    values: Values<Bytes>,
}

impl<'a> From<&(&str, TensorView<'a>)> for Column<&'a serde_bytes::Bytes> {
    fn from((name, view): &(&str, TensorView<'a>)) -> Self {
        Self { name: (*name).into(), values: Values { tag: Dense::Dense, val: view.into() } }
    }
}

impl Column {
    pub fn lift(self) -> Result<(String, core::Tensor), String> {
        let Self { name, values: Values { val: Tensor { dtype, shape, data }, .. } } = self;
        match core::Tensor::from_bytes(dtype, lift_shape(shape), data.into_vec()) {
            Ok(tensor) => Ok((name, tensor)),
            Err(error) => Err(format!("in field '{name}', {error}")),
        }
    }
}

/// `data` is a buffer's id, which `package/src/worker/device.ts` turns into a handle and back.
#[derive(Serialize, Deserialize)]
pub struct DeviceColumn {
    name: String,
    dtype: DType,
    shape: Vec<u64>,
    data: u32,
}

impl From<&component::DeviceColumn> for DeviceColumn {
    fn from(column: &component::DeviceColumn) -> Self {
        let (name, shape) = (column.name.clone(), lower_shape(&column.shape));
        Self { name, dtype: column.dtype, shape, data: column.buffer as u32 }
    }
}

impl From<DeviceColumn> for component::DeviceColumn {
    fn from(DeviceColumn { name, dtype, shape, data }: DeviceColumn) -> Self {
        Self { name, dtype, shape: lift_shape(shape), buffer: data as usize }
    }
}

#[derive(Serialize, Deserialize)]
struct Quantile {
    level: f64,
    values: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    shape: Vec<u64>,
    used: Vec<u64>,
    non_finite: Vec<u64>,
    masked: Vec<u64>,
    mean: Vec<f64>,
    std: Vec<f64>,
    min: Vec<f64>,
    max: Vec<f64>,
    quantiles: Vec<Quantile>,
}

impl From<&core::Summary> for Summary {
    fn from(summary: &core::Summary) -> Self {
        let core::Summary { shape, used, non_finite, masked, mean, std, min, max, quantiles } =
            summary.clone();
        let quantile = |core::Quantile { level, values }| Quantile { level, values };
        let (shape, quantiles) =
            (lower_shape(&shape), quantiles.into_iter().map(quantile).collect());
        Self { shape, used, non_finite, masked, mean, std, min, max, quantiles }
    }
}

impl From<Summary> for core::Summary {
    fn from(summary: Summary) -> Self {
        let Summary { shape, used, non_finite, masked, mean, std, min, max, quantiles } = summary;
        let quantile = |Quantile { level, values }| core::Quantile { level, values };
        let (shape, quantiles) = (lift_shape(shape), quantiles.into_iter().map(quantile).collect());
        Self { shape, used, non_finite, masked, mean, std, min, max, quantiles }
    }
}

#[derive(Deserialize)]
#[serde(remote = "Scope", rename_all = "lowercase")]
enum ScopeName {
    Frame,
    Sample,
    Batch,
}

#[derive(Deserialize)]
struct Request {
    field: String,
    config: String,
}

#[derive(Deserialize)]
pub struct Description {
    #[serde(with = "ScopeName")]
    scope: Scope,
    random: bool,
    invertible: bool,
    reads: Vec<String>,
    writes: Vec<Field>,
    drops: Vec<String>,
    statistics: Vec<Request>,
}

impl Description {
    pub fn lift(self) -> Result<component::Description, String> {
        let Self { scope, random, invertible, reads, writes, drops, statistics } = self;
        let mut layouts = component::Layouts::new();
        for Field { name, layout, .. } in &writes {
            match (&layout.tag, layout.val) {
                (Tag::Dense, _) => None,
                (Tag::Ragged, Some(0)) => layouts.insert(name.clone(), component::Layout::Ragged),
                (Tag::Ragged, _) => {
                    return Err(format!("field '{name}' is ragged beyond its first axis"));
                }
                (Tag::Bytes, _) => layouts.insert(name.clone(), component::Layout::Text),
            };
        }
        let request = |Request { field, config }| component::Request { field, config };
        let writes = writes.into_iter().map(Into::into).collect();
        let statistics = statistics.into_iter().map(request).collect();
        Ok(component::Description {
            scope,
            random,
            invertible,
            reads,
            writes,
            layouts,
            drops,
            statistics,
        })
    }
}

#[derive(Serialize)]
pub struct Window<'a> {
    pub field: &'a str,
    pub offsets: &'a [i64],
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outline {
    episodes: Vec<u64>,
    short_episodes: u64,
    windows: u64,
    samples: u64,
    padded: bool,
}

impl From<Outline> for component::Outline {
    fn from(Outline { episodes, short_episodes, windows, samples, padded }: Outline) -> Self {
        Self { episodes, short_episodes, windows, samples, padded }
    }
}

#[derive(Deserialize)]
#[serde(tag = "tag", content = "val", rename_all = "kebab-case")]
enum Starts {
    Listed(Vec<u64>),
    FromIds(i64),
}

#[derive(Deserialize)]
struct Runs {
    lengths: Vec<u32>,
    starts: Starts,
    before: Vec<u32>,
    after: Vec<u32>,
}

#[derive(Deserialize)]
pub struct Plan {
    ids: Vec<u64>,
    fields: Vec<Runs>,
}

impl From<Plan> for plan::Plan {
    fn from(Plan { ids, fields }: Plan) -> Self {
        let field = |Runs { lengths, starts, before, after }| {
            let starts = match starts {
                Starts::Listed(starts) => plan::Starts::Listed(starts),
                Starts::FromIds(shift) => plan::Starts::FromIds(shift),
            };
            plan::FieldPlan { lengths, starts, before, after }
        };
        Self { ids, fields: fields.into_iter().map(field).collect() }
    }
}
