//! A camera's steps as a table, where they map each byte of a channel to one float.
//!
//! The components fill the table once. Looking pixels up then spares copying every picture into
//! and out of each of them as floats.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::camera::Given;
use crate::pipeline::fit::IMAGE;
use crate::pipeline::{Chain, Tensors};
use crate::recipe::Channels;
use crate::schema::find;
use crate::{DType, FieldSchema, Result, Role, Tensor, try_zeros};

const LEVELS: usize = 256;

/// The table of each input that has one. They are made when a picture is first given.
#[derive(Clone, Default)]
pub struct Tables(Arc<OnceLock<BTreeMap<String, Table>>>);

pub struct Table {
    /// For each channel, the bytes of each level's float.
    floats: [[[u8; 4]; LEVELS]; 3],
    output: FieldSchema,
}

impl Chain {
    pub(super) fn table(&self, field: &FieldSchema) -> Option<&Table> {
        if field.shape.len() != 3 {
            return None;
        }
        let tables = self.tables.0.get_or_init(|| {
            let made = |field: &FieldSchema| Some((field.name.clone(), self.make_table(field)?));
            self.inputs().iter().filter_map(made).collect()
        });
        tables.get(&field.name)
    }

    /// If a step fails here, it fails again when it is run on the pictures, and says why.
    fn make_table(&self, FieldSchema { name, .. }: &FieldSchema) -> Option<Table> {
        let (framed, output) =
            (find(self.steps().first()?.inputs(), name)?, find(self.outputs(), name)?);
        let pixels = framed.frame_bytes() / 3;
        let is_by_level = self.steps().iter().all(|step| {
            let description = step.description();
            let is_touched = step.replaces(name) || description.reads.contains(name);
            let is_by_channel = step.statistics().all(|(of, it)| of != name || it.used.len() == 3);
            let is_known = step.is_builtin(IMAGE) || step.is_builtin(Role::Normalize.name());
            let is_skipped = description.random && step.keeps_fields();
            !is_touched || is_skipped || (is_known && is_by_channel)
        });
        let has_colours = framed.shape.len() == 3 && framed.columns()[0] == 3 && pixels >= LEVELS;
        if !is_by_level
            || !has_colours
            || (framed.dtype, output.dtype) != (DType::UInt8, DType::Float32)
        {
            return None;
        }
        let is_planar = framed.channels() == Channels::First;
        let levels = (0..3 * pixels).map(|at| if is_planar { at % pixels } else { at / 3 } as u8);
        let probe =
            Tensor::from_bytes(DType::UInt8, framed.shape.clone(), levels.collect()).ok()?;
        let mut tensors = Tensors::from([(name.clone(), probe)]);
        self.run_steps(self.steps().len(), &mut tensors).ok()?;
        let made = tensors.get(name)?.bytes().as_chunks::<4>().0;
        let floats = std::array::from_fn(|channel| {
            std::array::from_fn(|level| match output.channels() {
                Channels::First => made[channel * pixels + level],
                Channels::Last => made[level * 3 + channel],
            })
        });
        Some(Table { floats, output: output.clone() })
    }
}

impl Table {
    pub(super) fn apply(&self, given: Given) -> Result<Tensor> {
        let (pictures, order) = given.resized()?;
        let cells = self.output.frame_bytes() / 4;
        let mut out = try_zeros(pictures.bytes().len().saturating_mul(4))?;
        let frames = pictures.bytes().chunks_exact(cells);
        for (from, to) in frames.zip(out.as_chunks_mut::<4>().0.chunks_exact_mut(cells)) {
            self.apply_to_one(from, order, to);
        }
        let leading = &pictures.shape()[..pictures.shape().len() - 3];
        Tensor::from_bytes(DType::Float32, [leading, &self.output.shape].concat(), out)
    }

    fn apply_to_one(&self, from: &[u8], order: Channels, to: &mut [[u8; 4]]) {
        let pixels = from.len() / 3;
        match order {
            Channels::Last => self.fill(from.as_chunks().0.iter().copied(), to),
            Channels::First => {
                let planes = from.iter().zip(&from[pixels..]).zip(&from[2 * pixels..]);
                self.fill(planes.map(|((&red, &green), &blue)| [red, green, blue]), to);
            }
        }
    }

    fn fill(&self, pixels: impl Iterator<Item = [u8; 3]>, to: &mut [[u8; 4]]) {
        let [reds, greens, blues] = &self.floats;
        let floats = pixels.map(|[red, green, blue]| {
            [reds[usize::from(red)], greens[usize::from(green)], blues[usize::from(blue)]]
        });
        if self.output.channels() == Channels::Last {
            return to.as_chunks_mut().0.iter_mut().zip(floats).for_each(|(to, from)| *to = from);
        }
        let (red, rest) = to.split_at_mut(to.len() / 3);
        let (green, blue) = rest.split_at_mut(red.len());
        for (((red, green), blue), pixel) in red.iter_mut().zip(green).zip(blue).zip(floats) {
            [*red, *green, *blue] = pixel;
        }
    }
}
