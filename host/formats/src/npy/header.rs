//! The header of an npy file: a Python dictionary, which is parsed and never evaluated.

use anyhow::{Context, Result, bail, ensure};
use tensormill_core::DType;

use crate::element::{self, Element};
use crate::source::File;

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER_BYTES: u64 = 1 << 20;
const DAMAGED: &str = "the npy header is damaged";

pub(crate) struct Header {
    pub element: Element,
    pub is_fortran: bool,
    pub shape: Vec<u64>,
}

impl Header {
    /// Reads the header, and tells where the data starts.
    pub fn read(file: &File) -> Result<(Self, u64)> {
        let signature = file.signature()?;
        let (start, len) = match *signature.strip_prefix(MAGIC).context("it is not an npy file")? {
            [1, _, a, b, ..] => (10, u64::from(u16::from_le_bytes([a, b]))),
            [2 | 3, _, a, b, c, d, ..] => (12, u64::from(u32::from_le_bytes([a, b, c, d]))),
            [major @ (0 | 4..), minor, ..] => bail!("npy version {major}.{minor} is not supported"),
            _ => bail!("truncated: the npy header is incomplete"),
        };
        ensure!(len <= MAX_HEADER_BYTES, "{DAMAGED}: it claims {len} bytes");
        let header = Self::parse(&String::from_utf8_lossy(&file.read(start, len)?))?;
        Ok((header, start + len))
    }

    fn parse(text: &str) -> Result<Self> {
        let (mut element, mut is_fortran, mut shape) = (None, None, None);
        let mut text = Scanner(text);
        ensure!(text.skip("{"), DAMAGED);
        while !text.skip("}") {
            let key = text.string().context(DAMAGED)?;
            ensure!(text.skip(":"), DAMAGED);
            match key {
                "descr" if text.skip("[") => bail!(element::unsupported("structured", "records")),
                "descr" => element = Some(Element::parse(text.string().context(DAMAGED)?)?),
                "fortran_order" if text.skip("True") => is_fortran = Some(true),
                "fortran_order" if text.skip("False") => is_fortran = Some(false),
                "shape" => shape = Some(text.shape()?),
                _ => bail!(DAMAGED),
            }
            text.skip(",");
        }
        let ((element, is_fortran), shape) = element.zip(is_fortran).zip(shape).context(DAMAGED)?;
        Ok(Self { element, is_fortran, shape })
    }

    /// The header of a little-endian array in C order, padded so that the data is aligned.
    pub fn encode(dtype: DType, shape: &[u64]) -> Vec<u8> {
        let descr = element::type_string(dtype);
        let axes: String = shape.iter().map(|axis| format!("{axis},")).collect();
        let text = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({axes})}}");
        let start = MAGIC.len() + 4;
        let width = (start + text.len() + 1).next_multiple_of(64) - start - 1;
        let text = format!("{text:width$}\n");
        [MAGIC, &[1, 0], &(text.len() as u16).to_le_bytes(), text.as_bytes()].concat()
    }
}

/// The part of a header that is still to be parsed.
struct Scanner<'a>(&'a str);

impl<'a> Scanner<'a> {
    /// Steps over a token, if it comes next.
    fn skip(&mut self, token: &str) -> bool {
        let rest = self.0.trim_start().strip_prefix(token);
        self.0 = rest.unwrap_or(self.0);
        rest.is_some()
    }

    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (text, rest) = self.0.split_once(end)?;
        self.0 = rest;
        Some(text)
    }

    fn string(&mut self) -> Option<&'a str> {
        let quote = ["'", "\""].into_iter().find(|quote| self.skip(quote))?;
        self.until(quote)
    }

    fn shape(&mut self) -> Result<Vec<u64>> {
        ensure!(self.skip("("), DAMAGED);
        let axes = self.until(")").context(DAMAGED)?.trim();
        // Python 2 wrote an L after a long integer.
        let parsed =
            axes.split_terminator(',').map(|axis| axis.trim().trim_end_matches('L').parse());
        let shape: Result<_, _> = parsed.collect();
        shape
            .ok()
            .with_context(|| format!("shape ({axes}) overflows or is not one of whole numbers"))
    }
}
