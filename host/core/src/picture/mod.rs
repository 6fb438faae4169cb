//! From a stored picture to one of the wanted size and order of axes.
//!
//! This is native code, unlike a recipe's steps, and gives the same bits on every processor.

mod resize;

use serde::{Deserialize, Serialize};

use crate::recipe::{Channels, Fit};
use crate::{DType, Error, Field, FieldSchema, Result, Tensor, text, try_zeros};
use resize::{Pixel, Plane, Resizer};

/// Guests take a frame whose last axis is no longer than this to have its channels last.
pub(crate) const MOST_CHANNELS: usize = 4;

/// How a field's pictures are resized and laid out before any step sees them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Framing {
    /// Where the stored pictures have their channels.
    pub stored: Channels,
    /// Where the framed pictures have their channels.
    pub channels: Channels,
    /// The height and width, if they change.
    pub size: Option<[usize; 2]>,
    /// What is done where the size has other proportions than the picture.
    pub fit: Fit,
    /// The value that [`Fit::Pad`] fills with.
    pub black: f64,
}

/// Memory that is reused from one picture to the next.
#[derive(Default)]
pub(crate) struct Scratch {
    planes: Vec<u8>,
    resized: Vec<u8>,
    resizer: Resizer,
}

/// The height, width and channels of a shape with at least three axes.
fn dimensions(shape: &[usize], channels: Channels) -> [usize; 3] {
    let [a, b, c] = shape.last_chunk().copied().unwrap_or_default();
    if channels == Channels::First { [b, c, a] } else { [a, b, c] }
}

fn with_dimensions(shape: &[usize], [h, w, c]: [usize; 3], channels: Channels) -> Vec<usize> {
    let axes = if channels == Channels::First { [c, h, w] } else { [h, w, c] };
    [&shape[..shape.len() - 3], &axes].concat()
}

impl Framing {
    /// The field once it is framed, or why it cannot be.
    pub fn output(&self, field: &FieldSchema) -> Result<FieldSchema, String> {
        let [height, width, channels] = dimensions(&field.shape, self.stored);
        if field.shape.len() < 3
            || field.frame_bytes() == 0
            || !(1..=MOST_CHANNELS).contains(&channels)
        {
            return Err(format!("it is {field}, and no picture with up to 4 channels"));
        }
        if self.size.is_some() && Pixel::of(field.dtype).is_none() {
            let dtype = field.dtype;
            return Err(format!("it holds {dtype}; only uint8, uint16 and float32 are resized"));
        }
        let size @ [new_height, new_width] = self.size.unwrap_or([height, width]);
        if size.contains(&0) {
            return Err(format!("the size {size:?} is empty"));
        }
        if self.channels == Channels::First && new_width <= MOST_CHANNELS {
            return Err(format!("with its channels first, its width must be over {MOST_CHANNELS}"));
        }
        let shape = |[height, width]: [usize; 2]| {
            let shape = with_dimensions(&field.shape, [height, width, channels], self.channels);
            FieldSchema { shape, ..field.clone() }
        };
        let scaled = resize::scaled_size([height, width], size, self.fit);
        let passed = [[height, scaled[1]], scaled, size].map(|size| shape(size).frame_bytes());
        if passed.iter().any(|&bytes| bytes as u64 > Field::MAX_FRAME_BYTES) {
            let most = text::bytes(Field::MAX_FRAME_BYTES);
            return Err(format!("at {new_height} by {new_width}, a frame would have over {most}"));
        }
        Ok(shape(size))
    }

    /// Frames a tensor with any leading axes. `field` has passed [`output`](Self::output).
    pub(crate) fn forward(&self, field: &FieldSchema, stored: &Tensor) -> Result<Tensor> {
        let framed = self.output(field).map_err(Error::usage)?;
        let leading = leading_axes(field, stored)?;
        let shape = [leading, &framed.shape].concat();
        let mut out = try_zeros(crate::byte_len(field.dtype, &shape).unwrap_or(usize::MAX))?;
        let mut scratch = Scratch::default();
        let frames = stored.bytes().chunks(field.frame_bytes());
        for (from, to) in frames.zip(out.chunks_mut(framed.frame_bytes())) {
            self.apply(field, from, to, &mut scratch)?;
        }
        Tensor::from_bytes(field.dtype, shape, out)
    }

    /// Moves the channels of framed pictures back. Their size stays.
    pub(crate) fn inverse(&self, field: &FieldSchema, framed: &Tensor) -> Result<Tensor> {
        let back = Self { stored: self.channels, channels: self.stored, size: None, ..*self };
        back.forward(&self.output(field).map_err(Error::usage)?, framed)
    }

    /// Frames one of the field's frames, which may hold several pictures.
    pub(crate) fn apply(
        &self,
        field: &FieldSchema,
        from: &[u8],
        to: &mut [u8],
        scratch: &mut Scratch,
    ) -> Result<()> {
        let stored = dimensions(&field.shape, self.stored);
        let pictures = field.shape[..field.shape.len() - 3].iter().product::<usize>();
        let mut pairs = from.chunks(from.len() / pictures).zip(to.chunks_mut(to.len() / pictures));
        pairs.try_for_each(|(from, to)| self.apply_to_one(field.dtype, stored, from, to, scratch))
    }

    fn apply_to_one(
        &self,
        dtype: DType,
        [height, width, channels]: [usize; 3],
        from: &[u8],
        to: &mut [u8],
        Scratch { planes, resized, resizer }: &mut Scratch,
    ) -> Result<()> {
        let (Some(size), Some(pixel)) = (self.size, Pixel::of(dtype)) else {
            move_channels(from, to, dtype.size(), channels, [self.stored, self.channels]);
            return Ok(());
        };
        let is_rgb = (dtype, channels, self.stored) == (DType::UInt8, 3, Channels::Last);
        let (from, pixel, order, count) = if is_rgb {
            (from, Pixel::Rgb, Channels::Last, 1)
        } else {
            planes.resize(from.len(), 0);
            move_channels(from, planes, dtype.size(), channels, [self.stored, Channels::First]);
            (&planes[..], pixel, Channels::First, channels)
        };
        resized.resize(to.len(), 0);
        for (from, to) in from.chunks(from.len() / count).zip(resized.chunks_mut(to.len() / count))
        {
            let plane = Plane { bytes: from, size: [height, width], pixel };
            resizer.fit(plane, size, self.fit, self.black, to)?;
        }
        move_channels(resized, to, dtype.size(), channels, [order, self.channels]);
        Ok(())
    }
}

fn leading_axes<'a>(field: &FieldSchema, tensor: &'a Tensor) -> Result<&'a [usize]> {
    let leading = tensor.shape().strip_suffix(&field.shape[..]);
    leading.filter(|_| tensor.dtype() == field.dtype).ok_or_else(|| {
        let (name, dtype, shape) = (&field.name, tensor.dtype(), tensor.shape());
        Error::usage(format!(
            "field '{name}' is {dtype} {shape:?}, but the recipe takes pictures of {} {:?}",
            field.dtype, field.shape
        ))
    })
}

/// Copies a picture whose cells have `size` bytes from one order of axes to another.
fn move_channels(from: &[u8], to: &mut [u8], size: usize, channels: usize, orders: [Channels; 2]) {
    let pixels = from.len() / size / channels;
    match orders {
        [old, new] if old == new || channels == 1 => to.copy_from_slice(from),
        [Channels::Last, _] if (size, channels) == (1, 3) => {
            let (red, rest) = to.split_at_mut(pixels);
            let (green, blue) = rest.split_at_mut(pixels);
            let planes = red.iter_mut().zip(green).zip(blue);
            for (((red, green), blue), pixel) in planes.zip(from.as_chunks().0) {
                [*red, *green, *blue] = *pixel;
            }
        }
        [old, _] => {
            let columns = if old == Channels::Last { channels } else { pixels };
            let rows = pixels * channels / columns;
            for (row, cells) in from.chunks(columns * size).enumerate() {
                for (column, cell) in cells.chunks(size).enumerate() {
                    to[(column * rows + row) * size..][..size].copy_from_slice(cell);
                }
            }
        }
    }
}
