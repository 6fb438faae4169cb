//! One field of one sample, in the form that stores keep.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use serde::de::IgnoredAny;

use tensormill_core::{DType, Error, Result, TensorView, byte_len, try_with_capacity};

use super::Nested;

/// Every kind but [`NESTED`] is written as version 1, which earlier releases read too.
const FIRST_VERSION: u8 = 1;
const VERSION: u8 = 2;
/// The version, the kind, the number of axes, and zeros that align what follows.
const HEADER_BYTES: usize = 8;
const AXIS_BYTES: usize = 8;
/// A tensor's kind is its type's place here, so this order is part of the format.
const DTYPES: [DType; 13] = {
    use DType::*;
    [
        Bool, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float16, BFloat16, Float32,
        Float64,
    ]
};
const TEXT: u8 = 0x80;
const BYTES: u8 = 0x81;
const JSON: u8 = 0x82;
const NESTED: u8 = 0x83;

/// A tensor, text, bytes, a JSON value or a nested value. It is always valid, and its clones share its bytes.
#[derive(Clone)]
pub struct Cell {
    block: Arc<Vec<u8>>,
    range: Range<usize>,
}

/// What a [`Cell`] holds.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Content<'a> {
    Tensor(TensorView<'a>),
    Text(&'a str),
    Bytes(&'a [u8]),
    /// The text of a JSON value.
    Json(&'a str),
    Nested(Nested),
}

impl Cell {
    /// The most axes of a cell. With the samples' axis in front, that is NumPy's limit before
    /// version 2.
    pub const MOST_AXES: usize = 31;

    /// Copies a tensor.
    pub fn tensor(view: &TensorView<'_>) -> Result<Self> {
        Self::of_runs(view.dtype, &view.shape, std::iter::once(view.bytes))
    }

    /// Copies text.
    pub fn text(text: &str) -> Self {
        Self::whole(encode(TEXT, text.as_bytes()))
    }

    /// Copies bytes.
    pub fn bytes(bytes: &[u8]) -> Self {
        Self::whole(encode(BYTES, bytes))
    }

    /// Copies the text of a JSON value.
    pub fn json(json: &str) -> Result<Self> {
        Self::from_stored(encode(JSON, json.as_bytes())).map_err(Error::usage)
    }

    /// Copies a nested value.
    pub fn nested(value: &Nested) -> Result<Self> {
        let mut stored = Vec::from(header(NESTED, 0));
        value.write(&mut stored, 0)?;
        Self::from_stored(stored).map_err(Error::usage)
    }

    /// Takes what [`stored`](Self::stored) gave, or says what is wrong with it.
    pub fn from_stored(stored: Vec<u8>) -> Result<Self, String> {
        Self::whole(stored).checked()
    }

    /// Like [`from_stored`](Self::from_stored), for a range of a block that cells share.
    pub(crate) fn within(block: &Arc<Vec<u8>>, range: Range<usize>) -> Result<Self, String> {
        Self { block: block.clone(), range }.checked()
    }

    /// Joins runs of bytes into a tensor.
    pub(crate) fn of_runs<'a>(
        dtype: DType,
        shape: &[usize],
        runs: impl Iterator<Item = &'a [u8]> + Clone,
    ) -> Result<Self> {
        check_axes(shape.len()).map_err(Error::usage)?;
        let size: usize = runs.clone().map(<[u8]>::len).sum();
        let mut stored = try_with_capacity(payload_start(shape.len()) + size)?;
        let kind = DTYPES.iter().take_while(|&&other| other != dtype).count();
        stored.extend(header(kind as u8, shape.len() as u8));
        stored.extend(shape.iter().flat_map(|&axis| (axis as u64).to_le_bytes()));
        runs.for_each(|run| stored.extend_from_slice(run));
        Self::from_stored(stored).map_err(Error::usage)
    }

    /// The bytes for a store to keep: a header, and then the payload.
    pub fn stored(&self) -> &[u8] {
        &self.block[self.range.clone()]
    }

    /// A tensor's elements, or the bytes of anything else.
    pub fn payload(&self) -> &[u8] {
        &self.stored()[payload_start(self.stored()[2].into())..]
    }

    /// The element type, if it is a tensor.
    pub fn dtype(&self) -> Option<DType> {
        DTYPES.get(usize::from(self.stored()[1])).copied()
    }

    /// The length of each of a tensor's axes.
    pub fn axes(&self) -> impl ExactSizeIterator<Item = usize> {
        let (axes, _) =
            self.stored()[HEADER_BYTES..payload_start(self.stored()[2].into())].as_chunks();
        axes.iter().map(|&axis| usize::try_from(u64::from_le_bytes(axis)).unwrap_or(usize::MAX))
    }

    /// What it holds.
    pub fn content(&self) -> Content<'_> {
        let bytes = self.payload();
        let text = || str::from_utf8(bytes).unwrap_or_default();
        match (self.dtype(), self.stored()[1]) {
            (Some(dtype), _) => {
                Content::Tensor(TensorView { dtype, shape: self.axes().collect(), bytes })
            }
            (None, TEXT) => Content::Text(text()),
            (None, JSON) => Content::Json(text()),
            (None, NESTED) => Content::Nested(Nested::read(self).unwrap_or(Nested::Null)),
            (None, _) => Content::Bytes(bytes),
        }
    }

    /// A cell within a nested one. It is never nested itself, so checking it cannot recurse.
    pub(super) fn part(&self, range: Range<usize>) -> Result<Self, String> {
        let range = self.range.start + range.start..self.range.start + range.end;
        let part = Self { block: self.block.clone(), range };
        match part.stored() {
            [FIRST_VERSION, ..] => part.checked(),
            _ => Err("a value in it is no tensor, text or bytes".into()),
        }
    }

    fn whole(stored: Vec<u8>) -> Self {
        Self { range: 0..stored.len(), block: stored.into() }
    }

    fn checked(self) -> Result<Self, String> {
        match *self.stored() {
            [version, kind, axes, 0, 0, 0, 0, 0, ..]
                if version == version_of(kind)
                    && self.range.len() >= payload_start(axes.into()) =>
            {
                self.check_payload().map(|()| self)
            }
            [version, _, _, 0, 0, 0, 0, 0, ..] if version > VERSION => {
                Err(format!("its format is version {version}, and this host reads up to {VERSION}"))
            }
            _ => Err("it does not start as a cell does".into()),
        }
    }

    fn check_payload(&self) -> Result<(), String> {
        let (payload, shape) = (self.payload(), Vec::from_iter(self.axes()));
        let text = || str::from_utf8(payload).map_err(|_| "its text is not UTF-8".to_owned());
        match (self.dtype(), self.stored()[1]) {
            (Some(dtype), _) if byte_len(dtype, &shape) != Some(payload.len()) => {
                Err(format!("{} bytes do not make {dtype} {shape:?}", payload.len()))
            }
            (Some(DType::Bool), _) if payload.iter().fold(0, |seen, byte| seen | byte) > 1 => {
                Err("a bool is neither 0 nor 1".into())
            }
            (Some(_), _) => check_axes(shape.len()),
            (None, TEXT) if shape.is_empty() => text().map(drop),
            (None, BYTES) if shape.is_empty() => Ok(()),
            (None, JSON) if shape.is_empty() => serde_json::from_str::<IgnoredAny>(text()?)
                .map(drop)
                .map_err(|error| format!("it is not JSON: {error}")),
            (None, NESTED) if shape.is_empty() => Nested::read(self).map(drop),
            (None, kind) => Err(format!("its kind, {kind}, is unknown")),
        }
    }
}

pub(crate) fn check_axes(axes: usize) -> Result<(), String> {
    match axes {
        ..=Cell::MOST_AXES => Ok(()),
        _ => Err(format!("a cell can have {} axes, not {axes}", Cell::MOST_AXES)),
    }
}

fn version_of(kind: u8) -> u8 {
    if kind == NESTED { VERSION } else { FIRST_VERSION }
}

fn header(kind: u8, axes: u8) -> [u8; HEADER_BYTES] {
    [version_of(kind), kind, axes, 0, 0, 0, 0, 0]
}

fn encode(kind: u8, payload: &[u8]) -> Vec<u8> {
    [&header(kind, 0), payload].concat()
}

fn payload_start(axes: usize) -> usize {
    HEADER_BYTES + AXIS_BYTES * axes
}

/// Cells are equal when their bits are.
impl PartialEq for Cell {
    fn eq(&self, other: &Self) -> bool {
        self.stored() == other.stored()
    }
}

/// Says what kind of cell it is, and not its values.
impl fmt::Debug for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.content() {
            Content::Tensor(view) => write!(f, "{} {:?}", view.dtype, view.shape),
            Content::Text(_) => f.write_str("text"),
            Content::Bytes(_) => f.write_str("bytes"),
            Content::Json(_) => f.write_str("JSON"),
            Content::Nested(_) => f.write_str("a nested value"),
        }
    }
}
