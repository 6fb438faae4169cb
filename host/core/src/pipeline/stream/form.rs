//! The form in which a camera's frames are kept, and the way from it into a batch.

use std::sync::Arc;

use crate::picture::{Framing, Scratch};
use crate::pipeline::frames::{Frames, Stage};
use crate::recipe::Channels;
use crate::video::{Picture, VideoReader};
use crate::{Error, FieldSchema, Result};

/// How a camera's frames are kept: as the decoder packs them, or framed if that is smaller.
pub struct Form {
    reader: Arc<dyn VideoReader>,
    stored: FieldSchema,
    framing: Option<Framing>,
    /// The size of a framed picture.
    pub frame_bytes: usize,
    is_packed: bool,
}

/// Memory that is reused from one picture to the next.
#[derive(Default)]
pub struct Canvas {
    full_size: Vec<u8>,
    scratch: Scratch,
}

impl Form {
    pub fn new(frames: &Frames, reader: Arc<dyn VideoReader>) -> Self {
        let frame_bytes = frames.schema_at(Stage::Framed).frame_bytes();
        let (stored, is_packed) = (frames.stored().schema(), reader.packed_bytes() < frame_bytes);
        Self { reader, stored, framing: frames.framing(), frame_bytes, is_packed }
    }

    /// A name that differs from that of every other form of the same video.
    pub fn name(&self) -> String {
        if self.is_packed { "packed".into() } else { serde_json::json!(self.framing).to_string() }
    }

    pub fn kept_bytes(&self) -> usize {
        if self.is_packed { self.reader.packed_bytes() } else { self.frame_bytes }
    }

    /// Puts a picture into `kept`, in the place of what that holds.
    pub fn keep(
        &self,
        picture: &dyn Picture,
        canvas: &mut Canvas,
        kept: &mut Vec<u8>,
    ) -> Result<()> {
        kept.clear();
        kept.reserve_exact(self.kept_bytes());
        if self.is_packed {
            picture.pack(kept);
            return Ok(());
        }
        kept.resize(self.frame_bytes, 0);
        self.draw(picture, canvas, kept)
    }

    /// Fills `out` with a framed picture.
    pub fn draw(&self, picture: &dyn Picture, canvas: &mut Canvas, out: &mut [u8]) -> Result<()> {
        self.frame(&|channels, out| picture.draw(channels, out), canvas, out)
    }

    /// Fills `out` with a framed picture, from what [`keep`](Self::keep) made.
    pub fn draw_kept(&self, kept: &[u8], canvas: &mut Canvas, out: &mut [u8]) -> Result<()> {
        if self.is_packed {
            return self.frame(&|to, out| self.reader.draw_packed(kept, to, out), canvas, out);
        }
        if kept.len() != out.len() {
            return Err(Error::usage("the frame cache holds a frame of another size"));
        }
        out.copy_from_slice(kept);
        Ok(())
    }

    fn frame(
        &self,
        draw: &dyn Fn(Channels, &mut [u8]) -> Result<()>,
        Canvas { full_size, scratch }: &mut Canvas,
        out: &mut [u8],
    ) -> Result<()> {
        match self.framing {
            Some(framing @ Framing { size: Some(_), .. }) => {
                full_size.resize(self.stored.frame_bytes(), 0);
                draw(Channels::Last, full_size)?;
                framing.apply(&self.stored, full_size, out, scratch)
            }
            framing => draw(framing.map_or(Channels::Last, |it| it.channels), out),
        }
    }
}
