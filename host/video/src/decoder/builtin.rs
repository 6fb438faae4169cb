//! AV1 through rav1d, a port of dav1d to Rust. Without its assembly it is several times slower.
//!
//! This calls its C interface, since its own wrapper prints to standard error and panics on some
//! damaged headers.

#![allow(unsafe_code)]

use std::mem;
use std::ptr::NonNull;

use anyhow::{Context, Result, bail, ensure};
use re_rav1d::Dav1dResult;
use re_rav1d::include::dav1d::data::Dav1dData;
use re_rav1d::include::dav1d::dav1d::{Dav1dContext, Dav1dSettings};
use re_rav1d::include::dav1d::picture::Dav1dPicture;
use re_rav1d::src::lib as dav1d;

use super::{Decoder, Frame, Received, most_pixels};
use crate::mp4::Stream;
use crate::picture::{Format, Planes};

pub struct Av1 {
    context: Dav1dContext,
}

struct Av1Frame(Dav1dPicture);

// SAFETY: neither is tied to a thread, and each has one owner.
unsafe impl Send for Av1 {}
// SAFETY: as above.
unsafe impl Send for Av1Frame {}

fn pointer<T>(value: &mut T) -> Option<NonNull<T>> {
    Some(NonNull::from(value))
}

/// Whether a call has worked, or else has asked to be tried again.
fn is_done(Dav1dResult(code): Dav1dResult) -> Result<bool> {
    match std::io::Error::from_raw_os_error(-code).kind() {
        _ if code == 0 => Ok(true),
        std::io::ErrorKind::WouldBlock => Ok(false),
        _ => bail!("its data is invalid"),
    }
}

/// Whether this program exports the built-in's functions, as a shared library that embeds Tensormill
/// may. They have dav1d's names, so libavcodec would call them in that library's place, and crash.
pub fn shadows_dav1d() -> bool {
    #[cfg(unix)]
    // SAFETY: the symbol is only compared.
    return unsafe { libloading::os::unix::Library::this().get::<*const ()>(b"dav1d_open") }
        .is_ok_and(|found| *found == dav1d::dav1d_open as *const ());
    #[cfg(not(unix))]
    false
}

impl Av1 {
    pub fn new(stream: &Stream) -> Result<Self> {
        let (mut settings, mut context) = (mem::MaybeUninit::<Dav1dSettings>::uninit(), None);
        // SAFETY: the first call fills the settings in, and a logger of zeros is none.
        unsafe {
            dav1d::dav1d_default_settings(NonNull::from(&mut settings).cast());
            let settings = settings.assume_init_mut();
            (settings.n_threads, settings.max_frame_delay, settings.all_layers) = (1, 1, 0);
            settings.frame_size_limit = most_pixels(stream) as u32;
            settings.logger = mem::zeroed();
            dav1d::dav1d_open(pointer(&mut context), pointer(settings));
        }
        Ok(Self { context: context.context("the built-in AV1 decoder does not start")? })
    }
}

impl Decoder for Av1 {
    fn name(&self) -> &str {
        "built-in (rav1d)"
    }

    fn send(&mut self, packet: &[u8], tag: i64) -> Result<()> {
        // SAFETY: zeros are empty data. The first call gives it room for the packet, and whatever
        // the decoder has not taken of that is freed.
        let sent = unsafe {
            let mut data: Dav1dData = mem::zeroed();
            let bytes = dav1d::dav1d_data_create(pointer(&mut data), packet.len());
            ensure!(!bytes.is_null(), "there is no memory for it");
            bytes.copy_from_nonoverlapping(packet.as_ptr(), packet.len());
            data.m.timestamp = tag;
            let sent = dav1d::dav1d_send_data(Some(self.context), pointer(&mut data));
            dav1d::dav1d_data_unref(pointer(&mut data));
            sent
        };
        ensure!(is_done(sent)?, "the frame before it has more than one picture");
        Ok(())
    }

    /// On one thread the decoder holds no picture back.
    fn drain(&mut self) -> Result<()> {
        Ok(())
    }

    fn receive(&mut self) -> Result<Received> {
        // SAFETY: zeros are an empty picture, which the call may fill in.
        let (result, frame) = unsafe {
            let mut frame = Av1Frame(mem::zeroed());
            (dav1d::dav1d_get_picture(Some(self.context), pointer(&mut frame.0)), frame)
        };
        Ok(match is_done(result)? {
            true => Received::Frame(frame.0.m.timestamp, Box::new(frame)),
            false => Received::Nothing,
        })
    }

    fn reset(&mut self) {
        // SAFETY: the context is open.
        unsafe { dav1d::dav1d_flush(self.context) }
    }
}

impl Drop for Av1 {
    fn drop(&mut self) {
        // SAFETY: the context is open, and is not used again. Pictures may outlive it.
        unsafe { dav1d::dav1d_close(pointer(&mut Some(self.context))) }
    }
}

impl Frame for Av1Frame {
    fn planes(&self) -> Result<Planes<'_>> {
        let Dav1dPicture { seq_hdr, data: starts, stride, p, .. } = &self.0;
        // SAFETY: the picture keeps its header alive.
        let header = unsafe { seq_hdr.context("it has no header")?.as_ref() };
        let halves = [None, Some([true, true]), Some([true, false]), Some([false, false])];
        let format = Format {
            bits: p.bpc as u8,
            halves: *halves.get(p.layout as usize).context("its layout is not known")?,
            is_cosited: [matches!(header.chr, 1 | 2), header.chr == 2],
            matrix: header.mtrx as u8,
            is_full_range: header.color_range != 0,
        };
        let (height, width, mut data) = (p.h as usize, p.w as usize, [(&[][..], 0); 3]);
        let sizes = format.sizes(height, width).into_iter().enumerate();
        for (plane, (rows, len)) in sizes.filter(|(_, (rows, _))| *rows > 0) {
            let start = starts[plane].context("it lacks a plane")?.as_ptr().cast();
            let stride = usize::try_from(stride[plane.min(1)])?;
            // SAFETY: a plane has these rows, for as long as the picture lives.
            data[plane] =
                (unsafe { std::slice::from_raw_parts(start, (rows - 1) * stride + len) }, stride);
        }
        Ok(Planes { height, width, format, data })
    }
}

impl Drop for Av1Frame {
    fn drop(&mut self) {
        // SAFETY: the picture is empty or the decoder's, and is not used again.
        unsafe { dav1d::dav1d_picture_unref(pointer(&mut self.0)) }
    }
}
