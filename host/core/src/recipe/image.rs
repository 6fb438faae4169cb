//! The form in which a field's images are wanted.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::named_enum;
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

/// How a field's images are converted. What is unset stays as it is stored.
///
/// As text it is any of its parts, with commas between them: `float32,first,0:255`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ImageSpec {
    /// The type that is wanted.
    pub dtype: Option<Pixels>,
    /// The order of axes that is wanted.
    pub channels: Option<Channels>,
    /// The stored values of black and of white. Only uint8 and uint16 have a default.
    pub range: Option<[f64; 2]>,
}

impl FromStr for ImageSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut image = Self::default();
        for part in text.split(',').map(str::trim) {
            let range = part.split_once(':').and_then(|(black, white)| {
                Some([black.trim().parse().ok()?, white.trim().parse().ok()?])
            });
            let (dtype, channels) = (part.parse().ok(), part.parse().ok());
            if (dtype, channels, range) == (None, None, None) {
                return Err(Error::usage(format!(
                    "'{part}' is none of uint8, float32, first, last and a range such as 0:255"
                )));
            }
            image.dtype = dtype.or(image.dtype);
            image.channels = channels.or(image.channels);
            image.range = range.or(image.range);
        }
        Ok(image)
    }
}
