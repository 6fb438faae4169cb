//! Targets and their mask. A target that is not finite becomes 0, and is masked.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use super::Loader;
use crate::graph::rows::rows;
use crate::graph::table::{Pieces, Precision, Table};
use crate::graph::{Kind, Targets, Values};
use crate::pipeline::read_through;
use crate::{Device, Result, Tensor};

fn map_floats(piece: &Tensor, map: impl Fn(usize, f32) -> f32) -> Result<Tensor> {
    let values = piece.as_slice()?.iter().enumerate().map(|(at, &value)| map(at, value));
    Tensor::from_slice(piece.shape(), &Vec::from_iter(values))
}

impl<D: Device> Loader<'_, D> {
    /// Loads the targets, and notes in `has_target` the days on which each fold has one.
    pub(super) fn targets(
        &mut self,
        targets: &Targets,
        folds: &[i64],
        has_target: &mut BTreeMap<i64, Vec<bool>>,
    ) -> Result<[Table<D>; 2]> {
        let rows_of = |array: &String| {
            rows(self.dataset.origin(), self.stored(array)?, true, None, Values::Float32)
        };
        let (values, mask) =
            (rows_of(&targets.array)?, targets.mask.as_ref().map(rows_of).transpose()?);
        let chain = self.fit(&values, mask.clone(), targets.normalize, Kind::Daily)?;
        let finite_values = || -> Pieces<'_> {
            let finite = |_, value: f32| if value.is_finite() { value } else { 0.0 };
            Box::new(
                self.normalized(&values, chain.as_ref())
                    .map(move |piece| map_floats(&piece?, finite)),
            )
        };
        let precision = self.precision(self.dataset.field(&targets.array)?, targets.normalize);
        let of_values = self.table(&values, values.frames(), precision, finite_values)?;

        let (width, has_target, hides_more) =
            (of_values.channels(), RefCell::new(has_target), Cell::new(false));
        let mask_of = |first: u64, piece: &Tensor| -> Result<Tensor> {
            let given = mask
                .as_ref()
                .map(|it| it.read(first..first + piece.shape()[0] as u64))
                .transpose()?;
            let given = given.as_ref().map(Tensor::as_slice::<f32>).transpose()?;
            let weights = map_floats(piece, |at, value| {
                let weight = given.map_or(1.0, |given| given[at]);
                hides_more.set(
                    hides_more.get() | (given.is_some() && weight != 0.0 && !value.is_finite()),
                );
                if value.is_finite() && weight.is_finite() { weight } else { 0.0 }
            })?;
            let (mut has_target, nodes) = (has_target.borrow_mut(), folds.len() as u64);
            let rows = (first..).zip(weights.as_slice::<f32>()?.chunks(width.max(1)));
            for (row, _) in rows.filter(|(_, weights)| weights.iter().sum::<f32>() > 0.0) {
                let days = has_target.get_mut(&folds[(row % nodes) as usize]);
                days.into_iter().for_each(|days| days[(row / nodes) as usize] = true);
            }
            Ok(weights)
        };
        let weights =
            || -> Pieces<'_> {
                let pieces = read_through(&values, self.environment).scan(0, |first, piece| {
                    let start = *first;
                    *first += piece.as_ref().map_or(0, |piece| piece.shape()[0] as u64);
                    Some(piece.and_then(|piece| mask_of(start, &piece)))
                });
                Box::new(pieces.chain([Tensor::from_slice(
                    &values.schema().frames_shape(1),
                    &vec![0f32; width],
                )]))
            };
        let of_mask = self.table(
            mask.as_ref().unwrap_or(&values),
            values.frames() + 1,
            Precision::HalfIfExact,
            weights,
        )?;
        if hides_more.get() {
            self.environment
                .warn_or_refuse(values.error(
                    "some are NaN or infinite where the mask is not 0, and are masked too",
                ))?;
        }
        Ok([of_values, of_mask])
    }
}
