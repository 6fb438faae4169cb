//! The cells that statistics are fitted on: those of the training nodes that no mask hides.

use std::ops::Range;
use std::sync::Arc;

use crate::{DType, Field, FrameReader, Result};

/// The fold whose nodes are trained on.
const TRAINING_FOLD: i64 = 0;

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
pub fn counted(rows: &Field, folds: &[i64], mask: Option<Field>) -> Result<Option<Field>> {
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
