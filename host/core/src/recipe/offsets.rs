//! A field's window.

use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const MOST_STEPS: usize = 1 << 20;

/// The frames of a window, counted from the sample's anchor.
///
/// It is written `0` for one frame and no time axis, `0:16` or `-8:1:2` for a range that excludes
/// its stop, or `-10,-5,0` for a list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct Offsets(Form);

#[derive(Clone, Debug, PartialEq)]
enum Form {
    One(i64),
    Range { start: i64, stop: i64, stride: usize },
    List(Vec<i64>),
}

impl Default for Form {
    fn default() -> Self {
        Self::One(0)
    }
}

impl Offsets {
    /// Every `stride`th offset of a range.
    pub fn strided(range: Range<i64>, stride: usize) -> Self {
        Self(Form::Range { start: range.start, stop: range.end, stride })
    }

    /// Whether batches have a time axis for this window.
    pub fn has_time_axis(&self) -> bool {
        !matches!(self.0, Form::One(_))
    }

    /// Each offset, unless there are none or absurdly many.
    pub fn to_vec(&self) -> Result<Vec<i64>> {
        let offsets: Vec<i64> = match self.0 {
            Form::One(offset) => vec![offset],
            Form::List(ref offsets) => offsets.clone(),
            Form::Range { stride: 0, .. } => return Err(Error::usage("a stride cannot be 0")),
            Form::Range { start, stop, stride } => {
                (start..stop).step_by(stride).take(MOST_STEPS + 1).collect()
            }
        };
        match offsets.len() {
            0 => Err(Error::usage("the window is empty; a range excludes its stop")),
            1..=MOST_STEPS => Ok(offsets),
            _ => Err(Error::usage(format!("the window has more than {MOST_STEPS} steps"))),
        }
    }
}

impl From<i64> for Offsets {
    fn from(offset: i64) -> Self {
        Self(Form::One(offset))
    }
}

impl From<Range<i64>> for Offsets {
    fn from(range: Range<i64>) -> Self {
        Self::strided(range, 1)
    }
}

impl From<Vec<i64>> for Offsets {
    fn from(offsets: Vec<i64>) -> Self {
        Self(Form::List(offsets))
    }
}

impl FromStr for Offsets {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers = |separator| -> Option<Vec<i64>> {
            text.split(separator).map(|number| number.trim().parse().ok()).collect()
        };
        let offsets = match (numbers(':').as_deref(), numbers(',')) {
            (Some(&[offset]), _) => offset.into(),
            (Some(&[start, stop]), _) => (start..stop).into(),
            (Some(&[start, stop, stride]), _) if stride >= 0 => {
                Self::strided(start..stop, stride as usize)
            }
            (_, Some(list)) => list.into(),
            _ => {
                let forms = "OFFSET, START:STOP, START:STOP:STRIDE or a list such as -2,0,5";
                return Err(Error::usage(format!("'{text}' is not a window; write {forms}")));
            }
        };
        offsets.to_vec().map(|_| offsets)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "a window is an offset, a range such as \"0:16\", or a list of offsets"
)]
enum Written {
    One(i64),
    Text(String),
    List(Vec<i64>),
}

impl TryFrom<Written> for Offsets {
    type Error = Error;

    fn try_from(written: Written) -> Result<Self> {
        match written {
            Written::One(offset) => Ok(offset.into()),
            Written::Text(text) => text.parse(),
            Written::List(offsets) => Ok(offsets.into()),
        }
    }
}

impl From<Offsets> for Written {
    fn from(offsets: Offsets) -> Self {
        match offsets.0 {
            Form::One(offset) => Self::One(offset),
            Form::Range { start, stop, stride: 1 } => Self::Text(format!("{start}:{stop}")),
            Form::Range { start, stop, stride } => Self::Text(format!("{start}:{stop}:{stride}")),
            Form::List(offsets) => Self::List(offsets),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_is_read() {
        for (text, offsets, has_time_axis) in [
            ("-3", vec![-3], false),
            ("0:1", vec![0], true),
            (" -2 : 2 ", vec![-2, -1, 0, 1], true),
            ("-4:1:2", vec![-4, -2, 0], true),
            ("5, -1", vec![5, -1], true),
        ] {
            let window: Offsets = text.parse().unwrap();
            assert_eq!(
                (window.to_vec().unwrap(), window.has_time_axis()),
                (offsets, has_time_axis)
            );
        }
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "4:4", "4:0", "0:4:0", "4:0:-1", "0..4", "1.5", "0:99999999999", "0:2,5"] {
            assert!(text.parse::<Offsets>().is_err(), "{text}");
        }
    }
}
