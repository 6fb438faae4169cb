//! Fields that a front keeps on a device of its own, and gathers there by the frames' numbers.

use std::iter::repeat_n;
use std::ops::Range;

use super::{Content, Held, Pipeline, Ticket};
use crate::plan::Runs;
use crate::{Batch, DType, Device, Error, FieldSchema, Result, Tensor};

impl<D: Device> Pipeline<D> {
    /// The resident fields that no per-batch step touches, each in the type that it is kept in and
    /// with its number of frames.
    pub fn plain_fields(&self) -> Result<Vec<(FieldSchema, u64)>> {
        let (later, halves) =
            (&self.chain.steps()[self.chain.leading_steps()..], self.chain.float16_fields()?);
        let plain = self.held.iter().filter(|(FieldSchema { name, .. }, held)| {
            matches!(held, Held::Resident(_))
                && !later
                    .iter()
                    .any(|it| it.replaces(name) || it.description().reads.contains(name))
        });
        let kept = plain.map(|(field, _)| {
            let dtype =
                if halves.contains(&field.name.as_str()) { DType::Float16 } else { field.dtype };
            (FieldSchema { dtype, ..field.clone() }, self.sampling.selection().frames())
        });
        Ok(kept.collect())
    }

    /// Some frames of a plain field.
    pub fn plain_frames(&self, name: &str, frames: Range<u64>) -> Result<D::Tensor> {
        let plain =
            self.plain_fields()?.into_iter().find(|it| it.0.name == name && frames.end <= it.1);
        match (plain, self.held.iter().find(|(field, _)| field.name == name)) {
            (Some((kept, _)), Some((_, Held::Resident(resident)))) => {
                let (kept, frames) = (FieldSchema { steps: None, ..kept }, Vec::from_iter(frames));
                self.device.gather(resident, &kept, Runs::of_frames(&frames))
            }
            _ => Err(Error::usage(format!("'{name}' has no such frames in memory"))),
        }
    }

    /// Like [`execute`](Self::execute), but these plain fields hold their frames' numbers.
    pub fn execute_numbering(&self, ticket: Ticket, fields: &[String]) -> Result<Batch<D::Tensor>> {
        self.execute_with(ticket, |ticket, name, content| match content {
            Content::Values(window) if fields.iter().any(|it| it == name) => {
                let (runs, mut numbers) = (ticket.runs(window), Vec::new());
                for run in runs.iter() {
                    let real = run.start..run.start + run.real as u64;
                    let frames = repeat_n(run.start, run.before)
                        .chain(real)
                        .chain(repeat_n(run.last(), run.after));
                    numbers.extend(frames.map(|frame| frame as i64));
                }
                let shape =
                    Vec::from_iter([runs.samples()].into_iter().chain(self.held[window].0.steps));
                self.device.upload(Tensor::from_slice(&shape, &numbers)?)
            }
            _ => self.gather(ticket, content),
        })
    }
}
