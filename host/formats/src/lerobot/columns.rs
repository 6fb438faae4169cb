//! The features that are columns of the Parquet files.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use tensormill_core::{DType, Metadata};

use super::info::{Feature, Info};
use crate::array::{Array, grow};
use crate::element::Element;
use crate::parquet::{Opened, Series, TextColumn, open_column};
use crate::recognize::Arrays;

/// For each column that has several types, a file with another than the one that it is read as.
pub(super) type Mixed = BTreeMap<String, (String, DType)>;

/// Opens the columns, and notes their names and texts. `typical_parts` have every type that occurs.
pub(super) fn open(
    origin: &str,
    info: &Info,
    series: &Arc<Series>,
    typical_parts: &[usize],
    metadata: &mut Metadata,
) -> (Arrays, Mixed) {
    let varied = if typical_parts.len() > 1 { typical_parts } else { &[] };
    let mut types = BTreeMap::<&String, Vec<_>>::new();
    for (part, table) in varied.iter().filter_map(|&it| Some((it, series.table(it).ok()?))) {
        for name in info.features.keys() {
            types.entry(name).or_default().extend(table.dtype(name).map(|dtype| (part, dtype)));
        }
    }
    let (mut arrays, mut mixed) = (Arrays::new(), Mixed::new());
    for (name, feature) in info.features.iter().filter(|(_, feature)| !feature.is_video()) {
        let types = types.remove(name).unwrap_or_default();
        let is_mixed = types.iter().any(|(_, dtype)| *dtype != types[0].1);
        let declared = Element::parse(&feature.dtype).ok().map(|it| it.dtype);
        let mut pass_over = |cause: String| {
            metadata.passed_over.insert(name.clone());
            Err(anyhow!(cause))
        };
        let array = match feature.is_annotation() {
            true => pass_over(format!(
                "it holds {} notes, which are neither numbers nor one text",
                feature.dtype
            )),
            false => match open_column(series, name, (declared, is_mixed), &feature.shape) {
                Ok(Opened::Array(array)) => Ok(in_delivered_units(array, feature)),
                Ok(Opened::Text) => {
                    metadata
                        .texts
                        .insert(name.clone(), Arc::new(TextColumn::new(origin, series, name)));
                    pass_over("it holds text, which only batches can hold".into())
                }
                Err(cause) if feature.dtype == "string" => pass_over(format!("{cause:#}")),
                Err(cause) => Err(cause),
            },
        };
        if let Ok(array) = &array {
            let names = feature.names().filter(|it| array.shape()[1..] == [it.len() as u64]);
            metadata.names.extend(names.map(|names| (name.clone(), names)));
            let other = types.iter().find(|(_, dtype)| is_mixed && *dtype != array.dtype());
            mixed.extend(
                other.map(|&(part, it)| (name.clone(), (series.parts[part].path.clone(), it))),
            );
        }
        arrays.insert(name.clone(), array);
    }
    (arrays, mixed)
}

fn in_delivered_units(array: Box<dyn Array>, feature: &Feature) -> Box<dyn Array> {
    if feature.has_statistics_in_metres() { Box::new(Millimetres(array)) } else { array }
}

/// Pictures of depth in metres, as LeRobot delivers them.
struct Millimetres(Box<dyn Array>);

impl Array for Millimetres {
    fn dtype(&self) -> DType {
        DType::Float32
    }

    fn shape(&self) -> &[u64] {
        self.0.shape()
    }

    fn chunk_frames(&self) -> u64 {
        self.0.chunk_frames()
    }

    fn holds_pictures(&self) -> bool {
        self.0.holds_pictures()
    }

    fn read(&self, frames: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let (mut metres, element) = (Vec::new(), Element::little_endian(self.0.dtype()));
        self.0.read(frames, &mut metres)?;
        let slots = grow(out, metres.len() / element.size() * 4)?.as_chunks_mut().0;
        for (slot, depth) in slots.iter_mut().zip(metres.chunks_exact(element.size())) {
            *slot = (element.load(depth).to_f64() as f32 * 1000.0).to_le_bytes();
        }
        Ok(())
    }
}
