//! Batches for a front that keeps some fields on a device of its own, and gathers them there.

use std::ops::Range;
use std::sync::Arc;

use tensormill_core::pipeline::{Pipeline, Scout};
use tensormill_core::{Cpu, Error, FieldSchema, Result, Tensor};

use super::maker::Maker;
use super::{Batches, Checkpoint, Loader};

#[doc(hidden)]
impl Loader {
    /// The fields that a batch only gathers, each as it is kept and with its number of frames.
    pub fn plain_fields(&self) -> Result<Vec<(FieldSchema, u64)>> {
        self.pipeline().map_or(Ok(Vec::new()), |it| it.plain_fields())
    }

    /// Some frames of one of the [`plain_fields`](Self::plain_fields).
    pub fn plain_frames(&self, field: &str, frames: Range<u64>) -> Result<Tensor> {
        self.pipeline()?.plain_frames(field, frames)
    }

    /// Like [`resume`](Self::resume), but these plain fields hold their frames' numbers as int64.
    pub fn resume_numbering(
        &self,
        checkpoint: &Checkpoint,
        fields: Vec<String>,
    ) -> Result<Batches> {
        checkpoint.check(self.fingerprint(), self.batches())?;
        let pipeline = self.pipeline()?.clone();
        let tickets =
            Scout::new(pipeline.clone(), pipeline.plan_epoch(checkpoint.epoch, checkpoint.batch));
        let made = self.prefetched(tickets, 1, move |it| pipeline.execute_numbering(it?, &fields));
        Ok(Batches::<Cpu>::new(Box::new(made), checkpoint.clone(), 1, self.batches()))
    }

    fn pipeline(&self) -> Result<&Arc<Pipeline<Cpu>>> {
        match &self.maker {
            Maker::One(pipeline) => Ok(pipeline),
            Maker::Mixed(..) => Err(Error::usage("a mixture has no plain fields")),
        }
    }
}
