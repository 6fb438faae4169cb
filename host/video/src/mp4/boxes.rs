//! The nested boxes of an MP4 file, and the big-endian numbers in them.

use anyhow::{Context, Result};

pub const DAMAGED: &str = "its index is damaged";

pub type Kind = [u8; 4];

/// Bytes that are still to be read.
#[derive(Clone, Copy)]
pub struct Bytes<'a>(pub &'a [u8]);

impl<'a> Bytes<'a> {
    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).context(DAMAGED)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N)?.try_into().context(DAMAGED)
    }

    pub fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_be_bytes)
    }

    /// A number of 64 bits if `is_long`, and otherwise of 32.
    pub fn word(&mut self, is_long: bool) -> Result<u64> {
        if is_long { self.u64() } else { self.u32().map(u64::from) }
    }

    /// The start of a full box: whether its version has long words, and its flags.
    pub fn version(&mut self) -> Result<(bool, u32)> {
        self.u32().map(|word| (word >> 24 == 1, word & 0xff_ffff))
    }

    /// The rest of a full box that is a count and as many entries of `size` bytes.
    pub fn entries(mut self, size: usize) -> Result<impl Iterator<Item = Self> + use<'a>> {
        let len = (self.u32()? as usize).checked_mul(size).context(DAMAGED)?;
        Ok(self.take(len)?.chunks_exact(size).map(Self))
    }

    /// A box's header: its kind, and its size with the header. A size of 0 means all that is left.
    pub fn header(&mut self) -> Result<(Kind, u64)> {
        let (size, kind) = (self.u32()?, self.array()?);
        Ok((kind, if size == 1 { self.u64()? } else { size.into() }))
    }

    /// The boxes that these bytes consist of.
    pub fn children(mut self) -> Result<Vec<(Kind, Self)>> {
        let mut children = Vec::new();
        // QuickTime ends some lists with four zeros.
        while self.0.len() >= 8 {
            let left = self.0.len();
            let (kind, size) = self.header()?;
            let size = if size == 0 { left } else { usize::try_from(size).context(DAMAGED)? };
            let body = size.checked_sub(left - self.0.len()).context(DAMAGED)?;
            children.push((kind, Self(self.take(body)?)));
        }
        Ok(children)
    }

    pub fn all(self, kind: &Kind) -> Result<Vec<Self>> {
        Ok(self.children()?.into_iter().filter(|it| it.0 == *kind).map(|it| it.1).collect())
    }

    pub fn child(self, kind: &Kind) -> Result<Option<Self>> {
        Ok(self.all(kind)?.first().copied())
    }

    /// The box at the end of a path of boxes, which must be there.
    pub fn required(self, path: &[&Kind]) -> Result<Self> {
        path.iter().try_fold(self, |parent, kind| {
            let absent = || format!("{DAMAGED}: it has no '{}' box", kind.escape_ascii());
            parent.child(kind)?.with_context(absent)
        })
    }

    /// Such a box's contents after its version and flags.
    pub fn full(mut self) -> Result<Self> {
        self.version().map(|_| self)
    }
}
