//! Decoded pictures, and the pixels that a field makes of them.

mod colour;
mod depth;
mod fast;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tensormill_core::recipe::Channels;
use tensormill_core::{Error, video};
use tensormill_formats::Depth;
use twox_hash::XxHash3_128;

use crate::mp4::Stream;

/// Changes whenever the same file would give other bytes, so that no cache outlives that.
const PIXELS_VERSION: u64 = 1;
const HEADER_BYTES: usize = 8;
/// The number of the matrix whose planes are green, blue and red.
pub const IDENTITY: u8 = 0;

/// How a picture's planes are to be read.
#[derive(Clone, Copy)]
pub struct Format {
    pub bits: u8,
    /// Whether colour has half the columns, and whether half the rows. A grey picture has none.
    pub halves: Option<[bool; 2]>,
    /// Whether halved colour lies on the left pixel of two and not between them, and on the upper.
    pub is_cosited: [bool; 2],
    /// The colour matrix, as H.273 numbers it.
    pub matrix: u8,
    pub is_full_range: bool,
}

/// A picture as a decoder holds it. Samples of over 8 bits take two bytes.
#[derive(Clone, Copy)]
pub struct Planes<'a> {
    pub height: usize,
    pub width: usize,
    pub format: Format,
    /// Each plane's bytes, and the distance between its rows.
    pub data: [(&'a [u8], usize); 3],
}

impl Format {
    /// Takes the container's word on colour where the stream names no matrix.
    pub fn or_containers(self, colour: Option<(u16, bool)>) -> Self {
        const UNSPECIFIED: u8 = 2;
        let Some((matrix, is_full)) = colour.filter(|_| self.matrix == UNSPECIFIED) else {
            return self;
        };
        // Some writers put zeros there for nothing known.
        let matrix = u8::try_from(matrix).ok().filter(|&it| it != IDENTITY).unwrap_or(UNSPECIFIED);
        Self { matrix, is_full_range: self.is_full_range || is_full, ..self }
    }

    /// The rows of each plane of a picture, and the bytes in each.
    pub fn sizes(self, height: usize, width: usize) -> [(usize, usize); 3] {
        let bytes = if self.bits > 8 { 2 } else { 1 };
        let colour = self.halves.map_or((0, 0), |[columns, rows]| {
            (
                height.div_ceil(1 + usize::from(rows)),
                width.div_ceil(1 + usize::from(columns)) * bytes,
            )
        });
        [(height, width * bytes), colour, colour]
    }
}

impl<'a> Planes<'a> {
    pub fn row(&self, plane: usize, row: usize) -> &'a [u8] {
        let ((bytes, stride), (_, len)) = (self.data[plane], self.sizes()[plane]);
        &bytes[row * stride..][..len]
    }

    fn sizes(&self) -> [(usize, usize); 3] {
        self.format.sizes(self.height, self.width)
    }
}

/// What every frame of a camera is.
#[derive(Clone)]
pub struct Layout {
    height: usize,
    width: usize,
    /// For depth, the value that each code stands for.
    depths: Option<Arc<[u16]>>,
    is_declared_depth: bool,
    identity: u128,
}

impl Layout {
    pub fn new(stream: &Stream, declared: Option<&Depth>) -> Self {
        let is_declared_depth = declared.is_some();
        let depths = is_depth(stream, is_declared_depth).then(|| depth::table(declared));
        let mut hash = XxHash3_128::with_seed(PIXELS_VERSION);
        [stream.height, stream.width].iter().for_each(|&it| hash.write(&(it as u64).to_le_bytes()));
        hash.write(bytemuck::cast_slice(depths.as_deref().unwrap_or_default()));
        let identity = hash.finish_128();
        Self { height: stream.height, width: stream.width, depths, is_declared_depth, identity }
    }

    pub fn is_depth(&self) -> bool {
        self.depths.is_some()
    }

    pub fn shape(&self) -> [usize; 3] {
        [self.height, self.width, if self.is_depth() { 1 } else { 3 }]
    }

    pub fn frame_bytes(&self) -> usize {
        self.height * self.width * if self.is_depth() { 2 } else { 3 }
    }

    /// A hash of all that decides the pixels, apart from the file.
    pub fn identity(&self) -> u128 {
        self.identity
    }

    /// Refuses a stream whose frames are not the camera's.
    pub fn check(&self, stream: &Stream) -> Result<()> {
        self.check_size(stream.height, stream.width)?;
        let has_depth = is_depth(stream, self.is_declared_depth);
        ensure!(has_depth == self.is_depth(), "only some of the camera's videos hold depth");
        Ok(())
    }

    fn check_size(&self, height: usize, width: usize) -> Result<()> {
        ensure!(
            (height, width) == (self.height, self.width),
            "the size changes: a picture here is {height} by {width}, and the camera's are {} by {}",
            self.height,
            self.width
        );
        Ok(())
    }
}

/// Some datasets declare a depth map that is a coloured picture of one, in 8 bits.
fn is_depth(stream: &Stream, is_declared: bool) -> bool {
    let (is_deep, is_grey) = stream.is_deep_and_grey();
    is_deep && (is_grey || is_declared)
}

/// A picture that fits its camera.
pub struct Picture<'a> {
    planes: Planes<'a>,
    layout: &'a Layout,
}

impl<'a> Picture<'a> {
    pub fn new(planes: Planes<'a>, layout: &'a Layout) -> Result<Self> {
        layout.check_size(planes.height, planes.width)?;
        let Format { bits, matrix, .. } = planes.format;
        ensure!((8..=16).contains(&bits), "its samples have {bits} bits");
        ensure!(bits > 8 || !layout.is_depth(), "its depths have only 8 bits");
        ensure!(
            colour::is_known(matrix),
            "its colours use matrix {matrix}, which is not supported"
        );
        Ok(Self { planes, layout })
    }

    pub fn unpack(packed: &'a [u8], layout: &'a Layout) -> Result<Self> {
        const DAMAGED: &str = "a cached frame is damaged";
        let (header, mut rest) = packed.split_first_chunk::<HEADER_BYTES>().context(DAMAGED)?;
        let [bits, has_colour, columns, rows, matrix, is_full, left, top] = *header;
        let is_cosited = [left == 1, top == 1];
        let halves = (has_colour == 1).then_some([columns == 1, rows == 1]);
        let format = Format { bits, halves, is_cosited, matrix, is_full_range: is_full == 1 };
        let (&Layout { height, width, .. }, mut data) = (layout, [(&[][..], 0); 3]);
        for (plane, (rows, len)) in data.iter_mut().zip(format.sizes(height, width)) {
            *plane = (rest.split_off(..rows * len).context(DAMAGED)?, len);
        }
        Self::new(Planes { height, width, format, data }, layout)
    }
}

impl video::Picture for Picture<'_> {
    fn draw(&self, channels: Channels, out: &mut [u8]) -> Result<(), Error> {
        if out.len() != self.layout.frame_bytes() {
            return Err(Error::usage("a frame's buffer has the wrong size"));
        }
        match &self.layout.depths {
            Some(depths) => depth::draw(&self.planes, depths, out),
            None => colour::draw(&self.planes, channels == Channels::First, out),
        }
        Ok(())
    }

    fn pack(&self, out: &mut Vec<u8>) {
        let Format { bits, halves, is_cosited, matrix, is_full_range } = self.planes.format;
        let [left, top] = is_cosited.map(u8::from);
        let [columns, rows] = halves.unwrap_or_default().map(u8::from);
        let header: [u8; HEADER_BYTES] =
            [bits, halves.is_some().into(), columns, rows, matrix, is_full_range.into(), left, top];
        out.extend(header);
        for (plane, (rows, _)) in self.planes.sizes().into_iter().enumerate() {
            (0..rows).for_each(|row| out.extend_from_slice(self.planes.row(plane, row)));
        }
    }
}
