//! The cells that statistics are fitted on: those of the training nodes that no mask hides.

use std::ops::Range;
use std::sync::Arc;

use crate::graph::{GraphRecipe, Kind, Source};
use crate::pipeline::Chain;
use crate::recipe::{Mode, Recipe};
use crate::{Cpu, DType, Dataset, Environment, Field, FrameReader, Result};

/// The fold whose nodes are trained on.
const TRAINING_FOLD: i64 = 0;

/// The first period, and the nodes' folds.
pub struct Training<'a> {
    days: u64,
    years: u64,
    folds: &'a [i64],
}

impl<'a> Training<'a> {
    pub fn new(recipe: &GraphRecipe, days: u32, years: &[u32], folds: &'a [i64]) -> Self {
        let first_days = recipe.split_days.first().map_or(days, |&it| it.min(days));
        let last_year = years.iter().take(first_days as usize).max().filter(|_| first_days < days);
        let years = last_year.map_or(u64::MAX, |&year| u64::from(year) + 1);
        Self { days: first_days.into(), years, folds }
    }

    pub fn nodes(&self) -> u64 {
        self.folds.len() as u64
    }

    /// Fits a source's normalization, unless there is to be none.
    pub fn fit(
        &self,
        origin: &str,
        rows: &Field,
        mask: Option<Field>,
        &Source { kind, normalize, .. }: &Source,
        environment: &dyn Environment,
    ) -> Result<Option<Arc<Chain>>> {
        if normalize == Mode::None {
            return Ok(None);
        }
        let count = rows.frames().min(match kind {
            Kind::Daily => self.days * self.nodes(),
            Kind::Yearly => self.years.saturating_mul(self.nodes()),
            Kind::Static => self.nodes(),
            Kind::Calendar => self.days,
        });
        let mask = if kind == Kind::Calendar { mask } else { counted(rows, self.folds, mask)? };
        let fields = [rows].into_iter().chain(&mask).map(|it| (it.name().into(), Ok(it.clone())));
        let dataset = Dataset::new(origin, fields.collect(), Some(vec![count, rows.frames()]))?;
        let recipe = Recipe::new().normalize_field(rows.name(), normalize).episodes(0..1);
        let recipe = mask.iter().fold(recipe, |recipe, mask| recipe.mask(rows.name(), mask.name()));
        let (_, mut chain) = Chain::fit(&dataset, &recipe, Cpu, environment)?;
        chain.provenance = None;
        Ok(Some(Arc::new(chain)))
    }
}

struct Counted {
    is_trained_on: Vec<bool>,
    mask: Option<Field>,
    width: usize,
}

impl FrameReader for Counted {
    fn read(&self, rows: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let mask = self.mask.as_ref().map(|it| it.read(rows.clone())).transpose()?;
        let mask = mask.as_ref().map(|it| it.as_slice::<f32>()).transpose()?;
        for (at, row) in rows.enumerate() {
            let is_trained_on =
                self.is_trained_on[(row % self.is_trained_on.len() as u64) as usize];
            let is_seen = |cell: usize| mask.is_none_or(|it| it[at * self.width + cell] != 0.0);
            out.extend((0..self.width).map(|cell| u8::from(is_trained_on && is_seen(cell))));
        }
        Ok(())
    }

    fn chunk_frames(&self) -> u64 {
        self.mask.as_ref().map_or(1, |it| it.reader().chunk_frames())
    }
}

/// A mask for `rows`, which run through the nodes again and again, unless every cell counts.
fn counted(rows: &Field, folds: &[i64], mask: Option<Field>) -> Result<Option<Field>> {
    let is_trained_on = Vec::from_iter(folds.iter().map(|&fold| fold == TRAINING_FOLD));
    if !(is_trained_on.contains(&true) && is_trained_on.contains(&false)) {
        return Ok(mask);
    }
    let axes = mask.as_ref().map_or(&[][..], Field::shape).iter().map(|&axis| axis as u64);
    let shape = Vec::from_iter([rows.frames()].into_iter().chain(axes));
    let width = shape[1..].iter().product::<u64>() as usize;
    let (name, reader) =
        (format!("{}: counted", rows.name()), Counted { is_trained_on, mask, width });
    Field::new(rows.name(), &name, DType::UInt8, &shape, Arc::new(reader)).map(Some)
}
