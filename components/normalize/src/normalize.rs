//! Normalization and its inverse.

use std::collections::BTreeMap;

use serde::Deserialize;
use tensormill_sdk::prelude::*;
use tensormill_sdk::{Element, with_element};

/// What `mean-std` divides by when the deviation is smaller.
const SMALLEST_STD: f64 = 1e-6;
const QUANTILES: [f64; 2] = [0.01, 0.99];

/// How a field is scaled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Not at all.
    None,
    /// To mean 0 and deviation 1.
    MeanStd,
    /// So that the smallest value is -1 and the largest 1.
    MinMax,
    /// So that the 1st percentile is -1 and the 99th 1. Nothing is clipped.
    Quantile,
}

/// Maps each column `x` to `(x - center) / spread`, computed in float64 and given as float32.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Normalize {
    /// Without it, every field but the bools gets `mean-std`.
    modes: Option<BTreeMap<String, Mode>>,
    #[serde(skip)]
    scalings: Vec<Scaling>,
}

impl Normalize {
    /// Normalizes each named field in its own way.
    pub fn new(modes: BTreeMap<String, Mode>) -> Self {
        Self { modes: Some(modes), scalings: Vec::new() }
    }

    fn scaled_fields<'a>(&self, schema: &'a Schema) -> Result<Vec<(&'a Field, Mode)>> {
        let Some(modes) = &self.modes else {
            let numeric = schema.fields().iter().filter(|field| field.dtype != Dtype::Bool);
            return Ok(numeric.map(|field| (field, Mode::MeanStd)).collect());
        };
        let scaled = modes.iter().filter(|(_, mode)| **mode != Mode::None);
        scaled.map(|(name, &mode)| Ok((schema.field(name)?, mode))).collect()
    }

    fn map_each(
        &self,
        batch: &mut Batch,
        map: impl Fn(&Scaling, &mut Tensor) -> Result<()>,
    ) -> Result<()> {
        for (name, tensor) in batch.tensors_mut() {
            if let Some(scaling) = self.scalings.iter().find(|scaling| scaling.field == name) {
                map(scaling, tensor).map_err(|error| error.in_field(name))?;
            }
        }
        Ok(())
    }
}

impl Transform for Normalize {
    fn describe(&self, schema: &Schema) -> Result<Description> {
        let mut description = Description::new(Scope::Frame).invertible();
        for (field, mode) in self.scaled_fields(schema)? {
            let quantiles = if mode == Mode::Quantile { &QUANTILES[..] } else { &[] };
            let normalized = Field { dtype: Dtype::Float32, ..field.clone() };
            description = description.reads(field).writes(normalized).fits(field, quantiles);
        }
        Ok(description)
    }

    fn prepare(&mut self, schema: &Schema, statistics: Vec<Summary>) -> Result<()> {
        let scalings = self.scaled_fields(schema)?.into_iter().zip(&statistics).map(
            |((field, mode), summary)| {
                Scaling::new(field, mode, summary).map_err(|error| error.in_field(&field.name))
            },
        );
        self.scalings = scalings.collect::<Result<_>>()?;
        Ok(())
    }

    fn forward(&self, batch: &mut Batch) -> Result<()> {
        self.map_each(batch, |scaling, raw| {
            with_element!(raw.dtype, T => {
                scaling.map::<T, f32>(raw, &scaling.factor, |x, center, by| (x - center) * by)
            })
        })
    }

    fn inverse(&self, batch: &mut Batch) -> Result<()> {
        self.map_each(batch, |scaling, scaled| {
            with_element!(scaling.raw_dtype, T => {
                scaling.map::<f32, T>(scaled, &scaling.spread, |y, center, by| y * by + center)
            })
        })
    }
}

/// One field's constants. They repeat over many frames, so that a narrow field fills SIMD lanes.
struct Scaling {
    field: String,
    raw_dtype: Dtype,
    center: Vec<f64>,
    spread: Vec<f64>,
    /// The reciprocal of the spread.
    factor: Vec<f64>,
}

impl Scaling {
    fn new(field: &Field, mode: Mode, summary: &Summary) -> Result<Self> {
        if !field.shape.ends_with(&summary.shape) {
            return Err(Error::new("its statistics are not over its last axes"));
        }
        let columns = (0..summary.count.len()).map(|column| {
            if summary.count[column] == 0 {
                let cause = "has no finite value to normalize by: all are NaN, infinite or masked";
                return Err(Error::new(format!("column {column} {cause}")));
            }
            let (center, spread) = center_and_spread(mode, summary, column)?;
            if !(center.is_finite() && spread.is_finite()) {
                return Err(Error::new(format!("the statistics of column {column} overflow")));
            }
            Ok((center, spread))
        });
        let (center, spread): (Vec<f64>, Vec<f64>) = columns.collect::<Result<_>>()?;
        let repeats = 512usize.div_ceil(center.len().max(1)).next_power_of_two();
        let spread = spread.repeat(repeats);
        Ok(Self {
            field: field.name.clone(),
            raw_dtype: field.dtype,
            center: center.repeat(repeats),
            factor: spread.iter().map(|spread| spread.recip()).collect(),
            spread,
        })
    }

    fn map<From: Element, To: Element>(
        &self,
        tensor: &mut Tensor,
        by: &[f64],
        formula: impl Fn(f64, f64, f64) -> f64,
    ) -> Result<()> {
        let width = self.center.len().max(1);
        let constants = || self.center.iter().zip(by);
        if From::DTYPE == To::DTYPE {
            for cells in tensor.as_slice_mut::<To>()?.chunks_mut(width) {
                for (cell, (&center, &by)) in cells.iter_mut().zip(constants()) {
                    *cell = To::from_f64(formula(cell.to_f64(), center, by));
                }
            }
            return Ok(());
        }
        let mut output = Tensor::zeros(To::DTYPE, &tensor.shape);
        let outputs = output.as_slice_mut::<To>()?.chunks_mut(width);
        for (outputs, inputs) in outputs.zip(tensor.as_slice::<From>()?.chunks(width)) {
            for ((output, input), (&center, &by)) in outputs.iter_mut().zip(inputs).zip(constants())
            {
                *output = To::from_f64(formula(input.to_f64(), center, by));
            }
        }
        *tensor = output;
        Ok(())
    }
}

fn center_and_spread(mode: Mode, summary: &Summary, column: usize) -> Result<(f64, f64)> {
    let (low, high) = match (mode, &summary.quantiles[..]) {
        (Mode::MeanStd, _) => {
            let std = summary.std[column];
            return Ok((summary.mean[column], if std < SMALLEST_STD { SMALLEST_STD } else { std }));
        }
        (Mode::Quantile, [low, high]) => (low.values[column], high.values[column]),
        (Mode::Quantile, _) => return Err(Error::new("its statistics lack the quantiles")),
        _ => (summary.min[column], summary.max[column]),
    };
    // Halved first, which cannot overflow.
    let half_range = high / 2.0 - low / 2.0;
    // A column whose range is no more than rounding is only shifted, to 0.
    let has_range = half_range > low.abs() * 4.0 * f64::EPSILON && half_range.recip().is_finite();
    Ok((low + half_range, if has_range { half_range } else { 1.0 }))
}
