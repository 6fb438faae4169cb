//! What a field holds, apart from its values.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::picture::MOST_CHANNELS;
use crate::recipe::Channels;
use crate::{DType, byte_len};

/// A field's type and shape. In a batch it is a tensor of shape `[samples, steps, ..shape]`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FieldSchema {
    /// The field's name.
    pub name: String,
    /// The element type.
    pub dtype: DType,
    /// The shape of one frame.
    pub shape: Vec<usize>,
    /// The number of frames in one sample. If unset, a sample has one frame and no time axis.
    pub steps: Option<usize>,
    /// The index of the step at offset 0, the sample's anchor, if the window has such a step.
    pub anchor: Option<usize>,
}

impl FieldSchema {
    /// The shape of this many samples.
    pub fn batch_shape(&self, samples: usize) -> Vec<usize> {
        let mut shape = Vec::with_capacity(self.shape.len() + 2);
        shape.push(samples);
        shape.extend(self.steps);
        shape.extend_from_slice(&self.shape);
        shape
    }

    /// The shape of this many frames.
    pub fn frames_shape(&self, frames: usize) -> Vec<usize> {
        [&[frames], &self.shape[..]].concat()
    }

    /// Where an image has its channels, going by its shape as components must: first if there are
    /// at most 4 of them and the last axis is longer than that.
    #[doc(hidden)]
    pub fn channels(&self) -> Channels {
        match self.shape[..] {
            [.., 0..=MOST_CHANNELS, _, width] if width > MOST_CHANNELS => Channels::First,
            _ => Channels::Last,
        }
    }

    /// The shape of its statistics: a frame's, or for an image that of its channels.
    pub fn columns(&self) -> Vec<usize> {
        match self.shape[..] {
            [.., channels, _, _] if self.channels() == Channels::First => vec![channels, 1, 1],
            [.., _, _, channels] => vec![channels],
            _ => self.shape.clone(),
        }
    }

    /// The size of one frame in bytes.
    pub fn frame_bytes(&self) -> usize {
        byte_len(self.dtype, &self.shape).unwrap_or(usize::MAX)
    }

    /// The size of one sample in bytes.
    pub fn sample_bytes(&self) -> usize {
        self.frame_bytes().saturating_mul(self.steps.unwrap_or(1))
    }

    /// How a transform sees a text.
    pub(crate) fn of_text(name: &str) -> Self {
        Self {
            name: name.into(),
            dtype: DType::UInt8,
            shape: Vec::new(),
            steps: None,
            anchor: Some(0),
        }
    }

    /// The field that holds the lengths of a ragged one.
    pub(crate) fn lengths_of(name: &str) -> Self {
        Self { dtype: DType::Int64, ..Self::of_text(&format!("{name}_lengths")) }
    }

    /// The field that marks this one's padded steps.
    pub(crate) fn pad_mask(&self) -> Self {
        let name = format!("{}_is_pad", self.name);
        Self { name, dtype: DType::Bool, shape: Vec::new(), ..*self }
    }
}

/// The type and the shape of one sample, such as `float32 [16, 2]`.
impl fmt::Display for FieldSchema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.dtype, &self.batch_shape(1)[1..])
    }
}

pub(crate) fn find<'a>(schema: &'a [FieldSchema], name: &str) -> Option<&'a FieldSchema> {
    schema.iter().find(|field| field.name == name)
}
