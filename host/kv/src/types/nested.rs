//! Lists and dicts of tensors, bytes, text and numbers, as one cell.

use super::{Cell, Content};
use tensormill_core::{Error, Result};

/// A value that JSON could not hold. A [`Cell`] keeps it in the form that
/// `docs/reference/file-formats.md` describes.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Nested {
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    /// A cell of text or of bytes.
    Leaf(Cell),
    /// A cell that is a tensor, and what kind of object it came from.
    Tensor(Origin, Cell),
    List(Vec<Nested>),
    Tuple(Vec<Nested>),
    /// Keys and values, in their order. A key is no tensor, list, tuple or dict.
    Dict(Vec<(Nested, Nested)>),
    /// A NumPy array of text or of objects: its dtype as NumPy spells it, its shape and its items.
    Objects(String, Vec<usize>, Vec<Nested>),
}

/// What a nested tensor was in Python, and so becomes there again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Origin {
    NumPyArray,
    NumPyScalar,
    Torch,
}

/// A tensor's tag is [`TENSOR`] plus its origin's place here, so this order is part of the format.
const ORIGINS: [Origin; 3] = [Origin::NumPyArray, Origin::NumPyScalar, Origin::Torch];
const NULL: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const INT: u8 = 3;
const FLOAT: u8 = 4;
const LEAF: u8 = 5;
const LIST: u8 = 6;
const TUPLE: u8 = 7;
const DICT: u8 = 8;
const OBJECTS: u8 = 9;
const TENSOR: u8 = 16;

impl Nested {
    /// The most lists and dicts that may lie within each other.
    pub const MOST_DEPTH: usize = 64;

    pub(super) fn write(&self, out: &mut Vec<u8>, depth: usize) -> Result<()> {
        check_depth(depth).map_err(Error::usage)?;
        let counted = |tag: u8, len: usize, out: &mut Vec<u8>| {
            append(out, &[&[tag][..], &(len as u64).to_le_bytes()].concat())
        };
        let cell = |tag: u8, cell: &Cell, out: &mut Vec<u8>| {
            counted(tag, cell.stored().len(), out).and_then(|()| append(out, cell.stored()))
        };
        let list = |tag: u8, items: &[Self], out: &mut Vec<u8>| {
            counted(tag, items.len(), out)?;
            items.iter().try_for_each(|item| item.write(out, depth + 1))
        };
        match self {
            Self::Null => append(out, &[NULL]),
            Self::Bool(flag) => append(out, &[if *flag { TRUE } else { FALSE }]),
            Self::Int(whole) => append(out, &[&[INT][..], &whole.to_le_bytes()].concat()),
            Self::Float(float) => append(out, &[&[FLOAT][..], &float.to_le_bytes()].concat()),
            Self::Leaf(leaf) => cell(LEAF, leaf, out),
            Self::Tensor(origin, tensor) => cell(TENSOR + *origin as u8, tensor, out),
            Self::List(items) => list(LIST, items, out),
            Self::Tuple(items) => list(TUPLE, items, out),
            Self::Dict(entries) => {
                counted(DICT, entries.len(), out)?;
                let mut parts = entries.iter().flat_map(|(key, value)| [key, value]);
                parts.try_for_each(|part| part.write(out, depth + 1))
            }
            Self::Objects(dtype, shape, items) => {
                list(OBJECTS, items, out)?;
                cell(LEAF, &Cell::text(dtype), out)?;
                counted(LIST, shape.len(), out)?;
                shape.iter().try_for_each(|&axis| Self::Int(axis as i128).write(out, depth))
            }
        }
    }

    /// Reads the payload of a nested cell. Its tensors and texts share the cell's bytes.
    pub(super) fn read(cell: &Cell) -> Result<Self, String> {
        let mut reader = Reader { cell, at: cell.stored().len() - cell.payload().len() };
        let value = reader.value(0)?;
        (reader.at == cell.stored().len()).then_some(value).ok_or("it goes on after its end".into())
    }

    fn is_key(&self) -> bool {
        matches!(self, Self::Null | Self::Bool(_) | Self::Int(_) | Self::Float(_) | Self::Leaf(_))
    }
}

fn check_depth(depth: usize) -> Result<(), String> {
    match depth {
        ..=Nested::MOST_DEPTH => Ok(()),
        _ => Err(format!("a cell can nest {} levels deep", Nested::MOST_DEPTH)),
    }
}

fn append(out: &mut Vec<u8>, bytes: &[u8]) -> Result<()> {
    let refused = |_| Error::Memory("cannot allocate a nested cell".into());
    out.try_reserve(bytes.len()).map_err(refused).map(|()| out.extend_from_slice(bytes))
}

struct Reader<'a> {
    cell: &'a Cell,
    at: usize,
}

impl Reader<'_> {
    fn value(&mut self, depth: usize) -> Result<Nested, String> {
        check_depth(depth)?;
        Ok(match self.bytes::<1>()?[0] {
            NULL => Nested::Null,
            tag @ (FALSE | TRUE) => Nested::Bool(tag == TRUE),
            INT => Nested::Int(i128::from_le_bytes(self.bytes()?)),
            FLOAT => Nested::Float(f64::from_le_bytes(self.bytes()?)),
            LEAF => {
                Nested::Leaf(self.inner(|it| matches!(it, Content::Text(_) | Content::Bytes(_)))?)
            }
            LIST => Nested::List(self.items(depth)?),
            TUPLE => Nested::Tuple(self.items(depth)?),
            DICT => {
                let entries = 0..self.count()?;
                let entry = |_| match (self.value(depth + 1)?, self.value(depth + 1)?) {
                    (key, _) if !key.is_key() => {
                        Err("a key must be text, bytes or a number".into())
                    }
                    entry => Ok::<_, String>(entry),
                };
                Nested::Dict(entries.map(entry).collect::<Result<_, _>>()?)
            }
            OBJECTS => self.objects(depth)?,
            tag => {
                let origin = ORIGINS.get(usize::from(tag.wrapping_sub(TENSOR)));
                let origin = *origin.ok_or(format!("its tag {tag} is unknown"))?;
                Nested::Tensor(origin, self.inner(|it| matches!(it, Content::Tensor(_)))?)
            }
        })
    }

    fn objects(&mut self, depth: usize) -> Result<Nested, String> {
        let (items, dtype, shape) =
            (self.items(depth)?, self.value(depth + 1)?, self.value(depth + 1)?);
        let axis = |axis: &Nested| match axis {
            Nested::Int(length) => usize::try_from(*length).ok(),
            _ => None,
        };
        if let (Nested::Leaf(dtype), Nested::List(shape)) = (dtype, shape)
            && let Content::Text(dtype) = dtype.content()
            && let Some(shape) = Option::<Vec<_>>::from_iter(shape.iter().map(axis))
            && shape.len() <= Cell::MOST_AXES
            && shape.iter().try_fold(1usize, |all, &axis| all.checked_mul(axis))
                == Some(items.len())
        {
            return Ok(Nested::Objects(dtype.into(), shape, items));
        }
        Err("an array's items do not fit its shape".into())
    }

    fn items(&mut self, depth: usize) -> Result<Vec<Nested>, String> {
        (0..self.count()?).map(|_| self.value(depth + 1)).collect()
    }

    fn inner(&mut self, is_right: fn(Content<'_>) -> bool) -> Result<Cell, String> {
        let len = self.count()?;
        self.at += len;
        let inner = self.cell.part(self.at - len..self.at)?;
        is_right(inner.content()).then_some(inner).ok_or("a value is not of its tag's kind".into())
    }

    /// A number of bytes or of values, each of which takes a byte at least.
    fn count(&mut self) -> Result<usize, String> {
        let count = usize::try_from(u64::from_le_bytes(self.bytes()?)).ok();
        count.filter(|&count| count <= self.cell.stored().len() - self.at).ok_or_else(cut_short)
    }

    fn bytes<const N: usize>(&mut self) -> Result<[u8; N], String> {
        let bytes = *self.cell.stored()[self.at..].first_chunk().ok_or_else(cut_short)?;
        self.at += N;
        Ok(bytes)
    }
}

fn cut_short() -> String {
    "it is cut short".into()
}
