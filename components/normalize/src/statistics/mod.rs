//! Statistics per column, in float64, over blocks that are streamed past.

mod column;
mod moments;
mod select;

use serde::Deserialize;
use tensormill_sdk::statistics::Accumulator;
use tensormill_sdk::{
    Dtype, Element, Error, Field, Quantile, Result, Summary, Tensor, with_element,
};

use column::{Cells, Column, Pass, Totals};

/// The rows that a search takes at once: few enough to stay in the first-level cache.
const SEARCH_ROWS: usize = 256;
/// The counters or values that all searches for quantiles hold between them, at 8 bytes each.
const SEARCH_WORDS: usize = 1 << 22;

/// What is asked for, beyond the count, mean, deviation and range.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The levels of the exact quantiles wanted, from 0 to 1.
    pub quantiles: Vec<f64>,
}

/// The built-in accumulator.
///
/// Each cell of a frame is a column. A frame of three or more axes is taken for an image, whose
/// columns are its channels.
pub struct Statistics {
    shape: Vec<u64>,
    /// Where channels come first, the cells that follow each other in one column.
    plane: Option<usize>,
    levels: Vec<f64>,
    columns: Vec<Column>,
}

impl Accumulator for Statistics {
    type Config = Config;

    fn new(Config { quantiles: levels }: Config, field: &Field) -> Result<Self> {
        if !levels.iter().all(|level| (0.0..=1.0).contains(level)) {
            return Err(Error::new("a quantile's level must lie between 0 and 1"));
        }
        let (shape, plane) = match field.shape[..] {
            [.., channels, height, width] if field.has_channels_first() => {
                (vec![channels, 1, 1], Some((height * width).max(1) as usize))
            }
            [.., _, _, channels] => (vec![channels], None),
            _ => (field.shape.clone(), None),
        };
        let count = shape.iter().product::<u64>() as usize;
        let words = (!levels.is_empty()).then(|| SEARCH_WORDS / count.max(1));
        Ok(Self { shape, plane, levels, columns: (0..count).map(|_| Column::new(words)).collect() })
    }

    fn update(&mut self, block: &Tensor, mask: Option<&[u8]>) -> Result<()> {
        let width = self.columns.len();
        let cells = with_element!(block.dtype, T => block.as_slice::<T>()?.len());
        if !cells.is_multiple_of(width) || mask.is_some_and(|mask| mask.len() != cells) {
            return Err(Error::new("a block or its mask does not have the field's shape"));
        }
        match (block.dtype, mask) {
            _ if cells == 0 => {}
            (Dtype::Float32, None) => self.observe(block.as_slice::<f32>()?),
            (Dtype::Uint8, None) => {
                self.observe(&Vec::from_iter(block.data.iter().copied().map(f32::from)));
            }
            (Dtype::Float64, None) => self.observe(block.as_slice::<f64>()?),
            _ => {
                let mut values: Vec<f64> = with_element!(block.dtype, T => {
                    block.as_slice::<T>()?.iter().map(|cell| cell.to_f64()).collect()
                });
                for (at, _) in
                    mask.iter().copied().flatten().enumerate().filter(|(_, flag)| **flag == 0)
                {
                    values[at] = f64::NAN;
                    self.columns[at / self.plane.unwrap_or(1) % width].count_masked();
                }
                self.observe(&values);
            }
        }
        Ok(())
    }

    fn take_partial(&mut self) -> Result<Vec<u8>> {
        let passes: Vec<Pass> = self.columns.iter_mut().map(Column::take_pass).collect();
        postcard::to_allocvec(&passes).map_err(|_| Error::new("cannot save the partial result"))
    }

    fn merge(&mut self, partial: &[u8]) -> Result<()> {
        let fits = |passes: &Vec<Pass>| {
            passes.len() == self.columns.len()
                && self.columns.iter().zip(passes).all(|(column, pass)| column.accepts(pass))
        };
        let Some(passes) = postcard::from_bytes(partial).ok().filter(fits) else {
            return Err(Error::new("the partial result is not from this pass over such a field"));
        };
        self.columns.iter_mut().zip(passes).for_each(|(column, pass)| column.merge(pass));
        Ok(())
    }

    fn end_pass(&mut self) -> Result<Option<Summary>> {
        // Each quantile lies between two ranks, which may each need a search of their own.
        let words = SEARCH_WORDS / (self.columns.len() * self.levels.len() * 2).max(1);
        for column in &mut self.columns {
            column.end_pass(&self.levels, words)?;
        }
        Ok((!self.columns.iter().any(Column::is_searching)).then(|| self.summary()))
    }
}

impl Statistics {
    fn observe<T: moments::Float>(&mut self, cells: &[T]) {
        let Some(plane) = self.plane else { return observe_rows(&mut self.columns, cells) };
        for (at, cells) in (0..self.columns.len()).cycle().zip(cells.chunks(plane)) {
            observe_rows(&mut self.columns[at..=at], cells);
        }
    }

    fn summary(&self) -> Summary {
        let each = |value: &dyn Fn(&Column) -> f64| -> Vec<f64> {
            let known = |column: &Column| column.totals().moments.count > 0;
            self.columns.iter().map(|c| if known(c) { value(c) } else { f64::NAN }).collect()
        };
        let totals = || self.columns.iter().map(Column::totals);
        let quantile = |&level| Quantile { level, values: each(&|column| column.quantile(level)) };
        Summary {
            shape: self.shape.clone(),
            used: totals().map(|totals| totals.moments.count).collect(),
            non_finite: totals().map(Totals::non_finite).collect(),
            masked: totals().map(|totals| totals.masked).collect(),
            mean: each(&|column| column.totals().moments.mean()),
            std: each(&|column| column.totals().moments.std()),
            min: each(&|column| column.totals().moments.min),
            max: each(&|column| column.totals().moments.max),
            quantiles: self.levels.iter().map(quantile).collect(),
        }
    }
}

fn observe_rows<T: moments::Float>(columns: &mut [Column], cells: &[T]) {
    let width = columns.len();
    if columns.iter().any(Column::is_in_first_pass) {
        for (column, moments) in columns.iter_mut().zip(moments::of_columns(cells, width)) {
            column.add_rows((cells.len() / width) as u64, moments);
        }
    }
    for rows in cells.chunks(SEARCH_ROWS * width) {
        for (index, column) in columns.iter_mut().enumerate() {
            column.search(Cells { rows, width, index });
        }
    }
}
