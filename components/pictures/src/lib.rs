//! What the augmentations share: which fields they take, each field's draws, and pixels as floats.

mod planes;

use serde::Deserialize;
use tensormill_sdk::prelude::*;

pub use planes::Planes;

/// A field with longer axes at both ends of a frame is no picture.
const MOST_CHANNELS: u64 = 4;

/// A height and a width, written as a pair or as one number for both.
#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "`size` is a height and a width in pixels, such as [224, 224]")]
pub enum Size {
    /// The side of a square.
    Square(u16),
    /// The height, and then the width.
    Pair([u16; 2]),
}

impl Size {
    /// The height and the width.
    pub fn sides(self) -> [usize; 2] {
        match self {
            Self::Square(side) => [side.into(); 2],
            Self::Pair(sides) => sides.map(usize::from),
        }
    }
}

/// A rectangle of pixels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Region {
    /// Its first row and column.
    pub corner: [usize; 2],
    /// Its height and width.
    pub size: [usize; 2],
}

/// A field whose frames are pictures.
#[derive(Clone)]
pub struct Camera {
    /// The field as it reaches the step.
    pub field: Field,
    /// The height and the width.
    pub size: [usize; 2],
    /// The values in a pixel.
    pub channels: usize,
    /// Whether each channel is a plane of its own.
    pub has_channels_first: bool,
}

impl Camera {
    fn of(field: &Field) -> Option<Self> {
        let has_channels_first = field.has_channels_first();
        let (channels, size) = match field.shape[..] {
            [channels, height, width] if has_channels_first => (channels, [height, width]),
            [height, width, channels] => (channels, [height, width]),
            _ => return None,
        };
        let is_picture = (1..=MOST_CHANNELS).contains(&channels)
            && !size.contains(&0)
            && matches!(field.dtype, Dtype::Uint8 | Dtype::Uint16 | Dtype::Float32);
        let (size, channels) = (size.map(|side| side as usize), channels as usize);
        is_picture.then(|| Self { field: field.clone(), size, channels, has_channels_first })
    }

    /// The cameras of these names, or without names all that `is_usual` accepts.
    pub fn chosen(
        schema: &Schema,
        names: Option<&[String]>,
        is_usual: fn(&Self) -> bool,
    ) -> Result<Vec<Self>> {
        let named = |(at, name): (usize, &String)| {
            let refuse = |cause| Error::new(cause).in_field(name);
            if names.is_some_and(|names| names[..at].contains(name)) {
                return Err(refuse("it is listed twice"));
            }
            let no_picture = "it is no picture of uint8, uint16 or float32 with up to 4 channels";
            Self::of(schema.field(name)?).ok_or_else(|| refuse(no_picture))
        };
        let cameras: Vec<Self> = match names {
            Some(names) => names.iter().enumerate().map(named).collect::<Result<_>>()?,
            None => schema.fields().iter().filter_map(Self::of).filter(is_usual).collect(),
        };
        match cameras.is_empty() {
            true => Err(Error::new("it has no picture to work on; add a camera, or set `fields`")),
            false => Ok(cameras),
        }
    }

    /// Whether crops share one draw unless told otherwise. A depth map must stay aligned with the
    /// colours beside it.
    pub fn belong_together(cameras: &[Self]) -> bool {
        cameras.iter().any(|camera| camera.channels == 1)
    }

    /// The camera with pictures of another size.
    pub fn resized(&self, size: [usize; 2]) -> Result<Self> {
        let mut field = self.field.clone();
        let rows = usize::from(self.has_channels_first);
        field.shape[rows..rows + 2].copy_from_slice(&size.map(|side| side as u64));
        // Later steps tell where the channels are from the shape.
        let resized = Self::of(&field).filter(|it| it.size == size && it.channels == self.channels);
        resized.ok_or_else(|| self.refusal(format!("the size {size:?} is too small")))
    }

    /// A refusal that names this field.
    pub fn refusal(&self, cause: impl Into<String>) -> Error {
        Error::new(cause).in_field(&self.field.name)
    }

    /// All of a picture.
    pub fn whole(&self) -> Region {
        Region { corner: [0, 0], size: self.size }
    }

    /// A region of this size anywhere in the picture, or without a generator in its middle.
    pub fn region(&self, size: [usize; 2], mut rng: Option<&mut Rng>) -> Region {
        let corner = [0, 1].map(|axis| {
            let room = self.size[axis] - size[axis];
            // torchvision rounds a half to the even side.
            let middle = (room as f64 / 2.0).round_ties_even() as usize;
            rng.as_mut().map_or(middle, |rng| rng.below(room as u64 + 1) as usize)
        });
        Region { corner, size }
    }

    /// A generator for each sample. It depends on this field's name, unless `is_shared`, and never
    /// on which other cameras there are.
    pub fn rngs(&self, batch: &Batch, is_shared: bool) -> Vec<Rng> {
        let name = self.field.name.bytes().filter(|_| !is_shared);
        let own = |rng| name.clone().fold(rng, |rng: Rng, byte| rng.fork(byte.into()));
        batch.rngs().into_iter().map(own).collect()
    }

    /// The bytes of one value.
    pub fn value_bytes(&self) -> usize {
        tensormill_sdk::with_element!(self.field.dtype, T => size_of::<T>())
    }

    /// The bytes of one picture.
    pub fn frame_bytes(&self) -> usize {
        self.size[0] * self.size[1] * self.channels * self.value_bytes()
    }

    /// Replaces this field's pictures with those of `output`, which `fill` makes from a region of
    /// each. All frames of a sample get one region. Without generators, `choose` gets none.
    pub fn map_regions(
        &self,
        batch: &mut Batch,
        is_shared: bool,
        output: &Self,
        choose: impl Fn(Option<&mut Rng>) -> Region,
        mut fill: impl FnMut(&[u8], Region, &mut [u8]),
    ) -> Result<()> {
        let mut regions =
            Vec::from_iter(self.rngs(batch, is_shared).iter_mut().map(|rng| choose(Some(rng))));
        if regions.is_empty() {
            regions.push(choose(None));
        }
        // A step that works frame by frame may be given only some of its fields.
        let Ok(pictures) = batch.tensor_mut(&self.field.name) else { return Ok(()) };
        let leading = &pictures.shape[..pictures.shape.len().saturating_sub(3)];
        let mut made = Tensor::zeros(pictures.dtype, &[leading, &output.field.shape].concat());
        let window = pictures.data.len() / self.frame_bytes() / regions.len();
        let frames = pictures.data.chunks_exact(self.frame_bytes());
        for (at, (from, to)) in frames.zip(made.data.chunks_mut(output.frame_bytes())).enumerate() {
            fill(from, regions[at / window], to);
        }
        *pictures = made;
        Ok(())
    }
}

/// What a crop does to its cameras: at random for each sample, or the same for every frame.
pub fn describe_crop(cameras: &[Camera], size: Size, is_evaluation: bool) -> Result<Description> {
    let start = match is_evaluation {
        true => Description::new(Scope::Frame),
        false => Description::new(Scope::Sample).random(),
    };
    cameras.iter().try_fold(start, |description, camera| {
        Ok(description.reads(&camera.field).writes(camera.resized(size.sides())?.field))
    })
}
