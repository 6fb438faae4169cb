//! Decoders: libavcodec where there is one, and otherwise the built-in one for AV1.

mod builtin;
mod libav;

use anyhow::{Result, bail};

use crate::mp4::{Codec, Stream};
use crate::picture::Planes;
pub use libav::{Encoder, search_for_libavcodec_in};

/// Turns packets into pictures, on the caller's thread alone.
pub trait Decoder: Send {
    fn name(&self) -> &str;

    /// Takes a packet, once [`receive`](Self::receive) has nothing. Its picture will have `tag`.
    fn send(&mut self, packet: &[u8], tag: i64) -> Result<()>;

    /// Says that no more packets come, so that it gives the pictures that it has held back.
    fn drain(&mut self) -> Result<()>;

    /// The next picture in the order in which they are shown. A damaged one is an error.
    fn receive(&mut self) -> Result<Received>;

    /// Forgets all packets.
    fn reset(&mut self);
}

pub enum Received {
    Frame(i64, Box<dyn Frame>),
    Nothing,
}

/// A picture in a decoder's memory.
pub trait Frame: Send {
    fn planes(&self) -> Result<Planes<'_>>;
}

/// A damaged header must not make a decoder allocate gigabytes. A size that merely changes is
/// decoded, so that the error can state it.
fn most_pixels(stream: &Stream) -> usize {
    ((stream.height + 128) * (stream.width + 128)).max(4096 * 2304)
}

pub fn open(stream: &Stream) -> Result<Box<dyn Decoder>> {
    let is_av1 = stream.codec == Codec::Av1;
    if !(is_av1 && builtin::shadows_dav1d())
        && let Some(decoder) = libav::open(stream)?
    {
        return Ok(Box::new(decoder));
    }
    if is_av1 {
        return Ok(Box::new(builtin::Av1::new(stream)?));
    }
    bail!(
        "it is {}, and no libavcodec with a decoder for that was found; run `pip install av`, or \
         install FFmpeg from conda-forge or the system's packages",
        stream.codec.name()
    )
}
