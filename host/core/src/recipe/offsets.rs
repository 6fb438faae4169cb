//! A field's window.

use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const MOST_STEPS: usize = 1 << 20;
/// How far from a frame an offset in seconds may lie. It is LeRobot's tolerance.
const TOLERANCE_SECONDS: f64 = 1e-4;

/// The frames of a window, counted from the sample's anchor.
///
/// It is written `0` for one frame and no time axis, `0:16` or `-8:1:2` for a range that excludes
/// its stop, or `-10,-5,0` for a list. With an `s` at its end, as in `0:0.5s`, it is in seconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct Offsets(Form);

#[derive(Clone, Debug, Default, PartialEq)]
enum Form {
    /// The preset's window, or else the anchor alone.
    #[default]
    Unset,
    One(i64),
    Range {
        start: i64,
        stop: i64,
        stride: usize,
    },
    List(Vec<i64>),
    /// A window in seconds, kept as text until the frame rate is known.
    Seconds(String),
}

impl Offsets {
    /// Every `stride`th offset of a range.
    pub fn strided(range: Range<i64>, stride: usize) -> Self {
        Self(Form::Range { start: range.start, stop: range.end, stride })
    }

    pub(crate) fn is_unset(&self) -> bool {
        self.0 == Form::Unset
    }

    pub(crate) fn is_in_seconds(&self) -> bool {
        matches!(self.0, Form::Seconds(_))
    }

    /// Whether batches have a time axis for this window.
    pub fn has_time_axis(&self) -> bool {
        match &self.0 {
            Form::Seconds(text) => text.contains([':', ',']),
            form => !matches!(form, Form::One(_) | Form::Unset),
        }
    }

    /// A list of offsets in seconds, each of which must fall on a frame.
    pub fn seconds(offsets: &[f64]) -> Self {
        Self(Form::Seconds(offsets.iter().map(|offset| format!("{offset}s,")).collect()))
    }

    /// The same window in frames.
    pub fn in_frames(&self, fps: Option<f64>) -> Result<Self> {
        let Form::Seconds(text) = &self.0 else { return Ok(self.clone()) };
        let Some(fps) = fps.filter(|fps| fps.is_normal() && *fps > 0.0) else {
            return Err(Error::usage("its window is in seconds, so set the frame rate, `fps`"));
        };
        let (separator, times) = times_in(text).ok_or_else(|| not_a_window(text))?;
        let frames = times.into_iter().map(|seconds| {
            let frames = (seconds * fps).round();
            if (seconds - frames / fps).abs() > TOLERANCE_SECONDS {
                let nearest = frames / fps;
                return Err(Error::usage(format!(
                    "{seconds} s lies between two frames at {fps} fps; the nearest is {nearest:.5} s"
                )));
            }
            Ok(frames as i64)
        });
        let frames = frames.collect::<Result<Vec<_>>>()?;
        Self::of(separator, frames).ok_or_else(|| not_a_window(text))
    }

    fn of(separator: Option<char>, numbers: Vec<i64>) -> Option<Self> {
        match (separator, &numbers[..]) {
            (None, &[offset]) => Some(offset.into()),
            (Some(':'), &[start, stop]) => Some((start..stop).into()),
            (Some(':'), &[start, stop, stride]) => {
                Some(Self::strided(start..stop, stride.try_into().ok()?))
            }
            (Some(','), _) => Some(numbers.into()),
            _ => None,
        }
    }

    /// Each offset, unless there are none or absurdly many.
    pub fn to_vec(&self) -> Result<Vec<i64>> {
        let offsets: Vec<i64> = match self.0 {
            Form::Unset => vec![0],
            Form::One(offset) => vec![offset],
            Form::List(ref offsets) => offsets.clone(),
            Form::Seconds(_) => return self.in_frames(None)?.to_vec(),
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
        if text.trim_end_matches([',', ' ']).ends_with('s') {
            times_in(text).ok_or_else(|| not_a_window(text))?;
            return Ok(Self(Form::Seconds(text.into())));
        }
        let numbers = numbers_in(text, |number| number.parse().ok());
        let offsets = numbers.and_then(|(separator, numbers)| Self::of(separator, numbers));
        let offsets = offsets.ok_or_else(|| not_a_window(text))?;
        offsets.to_vec().map(|_| offsets)
    }
}

/// The numbers in a window's text, and what stands between them. A list may end in a comma.
fn numbers_in<T>(text: &str, parse: fn(&str) -> Option<T>) -> Option<(Option<char>, Vec<T>)> {
    let separator = text.chars().find(|c| [':', ','].contains(c));
    let text = text.trim();
    let parts = text.strip_suffix(',').unwrap_or(text).split(separator.unwrap_or(','));
    Some((separator, parts.map(|part| parse(part.trim())).collect::<Option<_>>()?))
}

fn times_in(text: &str) -> Option<(Option<char>, Vec<f64>)> {
    numbers_in(text, |time| {
        let number = time.strip_suffix('s').unwrap_or(time).trim();
        number.parse().ok().filter(|seconds: &f64| seconds.is_finite())
    })
}

fn not_a_window(text: &str) -> Error {
    Error::usage(format!(
        "'{text}' is not a window; write OFFSET, START:STOP, START:STOP:STRIDE or a list such as \
         -2,0,5, in frames or in seconds as in 0:0.5s"
    ))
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
            Form::Unset => Self::One(0),
            Form::One(offset) => Self::One(offset),
            Form::Range { start, stop, stride: 1 } => Self::Text(format!("{start}:{stop}")),
            Form::Range { start, stop, stride } => Self::Text(format!("{start}:{stop}:{stride}")),
            Form::List(offsets) => Self::List(offsets),
            Form::Seconds(text) => Self::Text(text),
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
    fn seconds_become_frames_if_they_fall_on_them() {
        let frames = |text: &str, fps| text.parse::<Offsets>().unwrap().in_frames(fps);
        assert_eq!(frames("0:0.5s", Some(30.0)).unwrap(), (0..15).into());
        assert_eq!(frames("-0.1s", Some(30.0)).unwrap(), (-3).into());
        assert_eq!(frames("-0.0333s, 0s", Some(30.0)).unwrap(), vec![-1, 0].into());
        assert_eq!(Offsets::seconds(&[0.2]).in_frames(Some(10.0)).unwrap(), vec![2].into());
        assert!(frames("0.0332s", Some(30.0)).is_err() && frames("1s", None).is_err());
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "4:4", "4:0", "0:4:0", "4:0:-1", "0..4", "1.5", "0:99999999999", "0:2,5"] {
            assert!(text.parse::<Offsets>().is_err(), "{text}");
        }
    }
}
