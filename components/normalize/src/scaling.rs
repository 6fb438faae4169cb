//! Applying each column's line to a field.

use tensormill_sdk::{Dtype, Element, Error, Field, Result, Summary, Tensor, with_element};

use crate::formulas::{Formulas, Line, Mode};

/// Constants repeat over at least this many cells, so that a narrow field fills SIMD lanes.
const FEWEST_CELLS: usize = 512;

/// One field's constants.
pub struct Scaling {
    pub field: String,
    raw_dtype: Dtype,
    shift: f64,
    /// They take turns: one for each channel where channels come first, and otherwise just one.
    bands: Vec<Band>,
    /// The cells in one turn.
    turn: usize,
}

/// The constants of cells that follow each other.
struct Band {
    center: Vec<f64>,
    /// The reciprocal of the spread.
    factor: Vec<f64>,
    spread_back: Vec<f64>,
}

impl Band {
    fn new(lines: &[Line]) -> Self {
        let repeats = FEWEST_CELLS.div_ceil(lines.len().max(1)).next_power_of_two();
        let each =
            |value: fn(&Line) -> f64| Vec::from_iter(lines.iter().map(value)).repeat(repeats);
        Self {
            center: each(|line| line.center),
            factor: each(|line| line.spread.recip()),
            spread_back: each(|line| line.spread_back),
        }
    }
}

impl Scaling {
    pub fn new(field: &Field, formulas: Formulas, mode: Mode, summary: &Summary) -> Result<Self> {
        let lines = formulas.lines(mode, summary)?;
        let (bands, turn) = match (&summary.shape[..], &field.shape[..]) {
            (own, shape) if shape.ends_with(own) => (vec![Band::new(&lines)], usize::MAX),
            ([own, 1, 1], [.., channels, height, width]) if own == channels => {
                (lines.chunks(1).map(Band::new).collect(), (height * width).max(1) as usize)
            }
            _ => return Err(Error::new("its statistics are not over its last axes or channels")),
        };
        let (raw_dtype, shift) = (field.dtype, formulas.shift(mode));
        Ok(Self { field: field.name.clone(), raw_dtype, shift, bands, turn })
    }

    pub fn forward(&self, raw: &mut Tensor) -> Result<()> {
        let shift = self.shift;
        let formula = move |x: f64, center: f64, by: f64| (x - center) * by + shift;
        with_element!(raw.dtype, T => self.map::<T, f32>(raw, |band| &band.factor, formula))
    }

    pub fn inverse(&self, scaled: &mut Tensor) -> Result<()> {
        let shift = self.shift;
        let formula = move |y: f64, center: f64, by: f64| (y - shift) * by + center;
        with_element!(self.raw_dtype, T => {
            self.map::<f32, T>(scaled, |band| &band.spread_back, formula)
        })
    }

    fn map<From: Element, To: Element>(
        &self,
        tensor: &mut Tensor,
        by: fn(&Band) -> &[f64],
        formula: impl Fn(f64, f64, f64) -> f64,
    ) -> Result<()> {
        let width = self.bands.first().map_or(1, |band| band.center.len().max(1));
        let bands = self.bands.iter().map(|band| band.center.iter().zip(by(band))).cycle();
        if From::DTYPE == To::DTYPE {
            for (cells, band) in tensor.as_slice_mut::<To>()?.chunks_mut(self.turn).zip(bands) {
                for cells in cells.chunks_mut(width) {
                    for (cell, (&center, &by)) in cells.iter_mut().zip(band.clone()) {
                        *cell = To::from_f64(formula(cell.to_f64(), center, by));
                    }
                }
            }
            return Ok(());
        }
        let mut output = Tensor::zeros(To::DTYPE, &tensor.shape);
        let turns = output.as_slice_mut::<To>()?.chunks_mut(self.turn);
        for ((outputs, inputs), band) in
            turns.zip(tensor.as_slice::<From>()?.chunks(self.turn)).zip(bands)
        {
            for (outputs, inputs) in outputs.chunks_mut(width).zip(inputs.chunks(width)) {
                for ((output, input), (&center, &by)) in
                    outputs.iter_mut().zip(inputs).zip(band.clone())
                {
                    *output = To::from_f64(formula(input.to_f64(), center, by));
                }
            }
        }
        *tensor = output;
        Ok(())
    }
}
