//! The form in which a field's images are wanted.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::named_enum;
use crate::{Error, Result};

named_enum! {
    /// The type of an image's values in a batch.
    pub enum Pixels("type of pixels") {
        /// From 0 to 255.
        UInt8 = "uint8",
        /// From 0 to 1.
        Float32 = "float32",
    }
}

named_enum! {
    /// Where an image has its channels.
    pub enum Channels("place for channels") {
        /// `[channels, height, width]`, as PyTorch has them.
        First = "first",
        /// `[height, width, channels]`.
        Last = "last",
    }
}

named_enum! {
    /// How a picture gets a size of other proportions.
    #[derive(Default)]
    pub enum Fit("fit") {
        /// Each axis is scaled by itself.
        #[default]
        Stretch = "stretch",
        /// The picture covers the size, and its middle is kept.
        Crop = "crop",
        /// The picture lies in the middle, between black borders.
        Pad = "pad",
    }
}

/// How a field's images are converted. What is unset stays as it is stored.
///
/// As text it is any of its parts, with commas between them: `224x224,pad,float32,first,0:255`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ImageSpec {
    /// The height and the width that are wanted.
    pub size: Option<[usize; 2]>,
    /// What is done where that size has other proportions. If unset, `Stretch`.
    pub fit: Option<Fit>,
    /// The type that is wanted.
    pub dtype: Option<Pixels>,
    /// The order of axes that is wanted.
    pub channels: Option<Channels>,
    /// The stored values of black and of white. Only uint8 and uint16 have a default.
    pub range: Option<[f64; 2]>,
}

impl ImageSpec {
    /// This form, with the parts that it leaves unset taken from another.
    pub fn or(&self, other: &Self) -> Self {
        Self {
            size: self.size.or(other.size),
            fit: self.fit.or(other.fit),
            dtype: self.dtype.or(other.dtype),
            channels: self.channels.or(other.channels),
            range: self.range.or(other.range),
        }
    }
}

impl FromStr for ImageSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut image = Self::default();
        for part in text.split(',').map(str::trim) {
            let range = part.split_once(':').and_then(|(black, white)| {
                Some([black.trim().parse().ok()?, white.trim().parse().ok()?])
            });
            let size = part.split_once(['x', 'X', '×']).and_then(|(height, width)| {
                Some([height.trim().parse().ok()?, width.trim().parse().ok()?])
            });
            let (dtype, channels, fit) = (part.parse().ok(), part.parse().ok(), part.parse().ok());
            if (dtype, channels, fit, size, range) == (None, None, None, None, None) {
                return Err(Error::usage(format!(
                    "'{part}' is none of uint8, float32, first, last, stretch, crop, pad, a height \
                     and width such as 168x224, and a range such as 0:255"
                )));
            }
            image = Self { size, fit, dtype, channels, range }.or(&image);
        }
        Ok(image)
    }
}
