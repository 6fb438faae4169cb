//! A camera's own frames, whose layout, type or size may differ from what the dataset stored.

use std::sync::Arc;

use crate::pipeline::{Chain, Tensors};
use crate::recipe::{Channels, Fit};
use crate::{DType, Error, FieldSchema, Framing, Result, Tensor};

/// By this share, proportions may differ and still count as the same, as 854 by 480 is 16 by 9.
const PROPORTION_TOLERANCE: f64 = 0.01;

/// A given field, with what is left to do before the first step.
pub struct Given {
    tensor: Tensor,
    /// Set for cameras and framed fields: what the tensor's frames are, and their framing.
    pictures: Option<(FieldSchema, Framing)>,
}

impl Given {
    /// Whether it is known to hold pictures of bytes.
    pub fn is_picture(&self) -> bool {
        self.pictures.as_ref().is_some_and(|(field, _)| {
            self.tensor.dtype() == DType::UInt8 && self.tensor.shape().ends_with(&field.shape)
        })
    }

    /// The field as the first step takes it.
    pub fn framed(self) -> Result<Tensor> {
        match self.pictures {
            Some((field, framing)) => framing.forward(&field, &self.tensor),
            None => Ok(self.tensor),
        }
    }

    /// The pictures at their framed size, in whichever order of axes takes no work.
    pub fn resized(self) -> Result<(Tensor, Channels)> {
        match &self.pictures {
            Some((_, Framing { size: None, stored, .. })) => Ok((self.tensor, *stored)),
            Some((_, Framing { channels, .. })) => {
                let channels = *channels;
                Ok((self.framed()?, channels))
            }
            None => Err(Error::usage("the field holds no pictures")),
        }
    }
}

/// The order of axes, height and width of a shape that ends in a picture with these channels.
fn picture(shape: &[usize], channels: usize, expected: Channels) -> Option<(Channels, [usize; 2])> {
    let (first, last) = match *shape {
        [height, width] if channels == 1 => (None, Some([height, width])),
        [.., a, b, c] => ((a == channels).then_some([b, c]), (c == channels).then_some([a, b])),
        _ => return None,
    };
    let (first, last) =
        (first.map(|it| (Channels::First, it)), last.map(|it| (Channels::Last, it)));
    if expected == Channels::First { first.or(last) } else { last.or(first) }
}

/// The stored and the given pictures of a field.
struct Pictures {
    stored: (Channels, [usize; 2]),
    given: (Channels, [usize; 2]),
}

impl Chain {
    /// A field holds a camera's pictures if it has colours, or one channel and a framing.
    fn pictures(&self, field: &FieldSchema, tensor: &Tensor) -> Option<Pictures> {
        let framing = self.framings().get(&field.name);
        let order = framing.map_or(field.channels(), |it| it.stored);
        let &[first, _, last] = &field.shape[..] else { return None };
        let channels = if order == Channels::First { first } else { last };
        let [stored, given] = [&field.shape, tensor.shape()].map(|it| picture(it, channels, order));
        let is_camera = channels == 3 || (channels == 1 && framing.is_some());
        is_camera.then_some(Pictures { stored: stored?, given: given? })
    }

    /// This chain for the given sizes of its [`unsized_cameras`](Self::unsized_cameras), if any of
    /// those has another than it was made for.
    pub(super) fn for_sizes_of(&self, tensors: &Tensors) -> Result<Option<Arc<Self>>> {
        if self.unsized_cameras.is_empty() {
            return Ok(None);
        }
        let mut inputs = self.inputs().to_vec();
        for field in inputs.iter_mut().filter(|it| self.unsized_cameras.contains(&it.name)) {
            let pictures = tensors.get(&field.name).and_then(|it| self.pictures(field, it));
            if let Some(Pictures { stored: (order, _), given: (_, size) }) = pictures {
                let rows = usize::from(order == Channels::First);
                field.shape[rows..rows + 2].copy_from_slice(&size);
            }
        }
        if inputs == self.inputs() {
            return Ok(None);
        }
        // Without waiting for the lock, which a thread may have held as the process forked.
        let last = self.for_last_sizes.try_lock().ok().and_then(|last| last.clone());
        let chain = match last.filter(|chain| chain.inputs() == inputs) {
            Some(chain) => chain,
            None => Arc::new(self.with_inputs(inputs)?),
        };
        if let Ok(mut last) = self.for_last_sizes.try_lock() {
            *last = Some(chain.clone());
        }
        Ok(Some(chain))
    }

    pub(super) fn adopt(&self, field: &FieldSchema, mut tensor: Tensor) -> Result<Given> {
        let framing = self.framings().get(&field.name).copied();
        let Some(Pictures { stored: (stored_order, stored_size), given: (order, size) }) =
            self.pictures(field, &tensor)
        else {
            return Ok(Given { tensor, pictures: framing.map(|it| (field.clone(), it)) });
        };
        if let &[height, width] = tensor.shape() {
            tensor = tensor.reshape(vec![height, width, 1])?;
        }
        if tensor.dtype() == DType::UInt8 && self.has_floats_to_255(field) {
            let floats = Vec::from_iter(tensor.bytes().iter().map(|&byte| f32::from(byte)));
            tensor = Tensor::from_slice(tensor.shape(), &floats)?;
        }
        let ratio = |[height, width]: [usize; 2]| width as f64 / height as f64;
        let is_alike = (ratio(size) / ratio(stored_size) - 1.0).abs() <= PROPORTION_TOLERANCE;
        if !is_alike {
            let ([height, width], [old_height, old_width]) = (size, stored_size);
            return Err(Error::usage(format!(
                "field '{}' is {height} by {width} pixels, and was {old_height} by {old_width} in \
                 training; other proportions show another view, so set the camera as it was \
                 recorded, or crop its frames",
                field.name
            )));
        }
        let unframed = Framing {
            stored: stored_order,
            channels: stored_order,
            size: None,
            fit: Fit::Stretch,
            black: 0.0,
        };
        let mut framing = Framing { stored: order, ..framing.unwrap_or(unframed) };
        if framing.size.is_none() && size != stored_size {
            framing.size = Some(stored_size);
        }
        let shape = tensor.shape()[tensor.shape().len() - 3..].into();
        Ok(Given { tensor, pictures: Some((FieldSchema { shape, ..field.clone() }, framing)) })
    }

    /// Whether the field's pictures were bytes before the dataset stored them as floats.
    fn has_floats_to_255(&self, field: &FieldSchema) -> bool {
        let white =
            self.statistics(&field.name).map(|it| it.max.iter().copied().fold(0.0, f64::max));
        field.dtype == DType::Float32
            && (self.floats_to_255.contains(&field.name)
                || white.is_some_and(|white| 2.0 < white && white <= 255.0))
    }
}
