//! Decoding and encoding through FFmpeg's libavcodec.

#![allow(unsafe_code)]

mod encoder;
mod library;
mod marks;
mod search;

use std::ffi::{CStr, CString, c_int};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};

use super::{Decoder, Frame, Received, most_pixels};
use crate::mp4::{Codec, Stream};
use crate::picture::{Format, IDENTITY, Planes};
pub use encoder::Encoder;
use library::{Colours, Library, Opaque};
pub use search::search_for_libavcodec_in;

/// What a decoder may read past the end of its input.
const PADDING_BYTES: usize = 64;
const END_OF_STREAM: c_int = -i32::from_le_bytes(*b"EOF ");
const IS_CORRUPT: c_int = 1;
const FULL_RANGE: c_int = 2;

pub struct Libav {
    library: &'static Library,
    context: Opaque,
    name: String,
    codec: Codec,
    /// Whether the next packet is the keyframe, which may name pictures that it does not need.
    is_at_start: bool,
}

struct LibavFrame {
    library: &'static Library,
    frame: *mut library::Frame,
}

// SAFETY: FFmpeg ties neither to a thread, and each has one owner.
unsafe impl Send for Libav {}
// SAFETY: as above.
unsafe impl Send for LibavFrame {}

/// FFmpeg's own `av1` needs hardware, and OpenH264 gets B-frames wrong, so each is named.
fn decoder_name(codec: Codec) -> &'static CStr {
    match codec {
        Codec::Av1 => c"libdav1d",
        Codec::H264 => c"h264",
        Codec::Hevc => c"hevc",
        Codec::Mpeg4 => c"mpeg4",
    }
}

/// The first library that decodes a codec. Some distributions leave the patented ones out.
fn library_for(codec: Codec) -> Result<Option<&'static Library>> {
    static FOUND: [OnceLock<Result<Option<&'static Library>, String>>; 4] =
        [const { OnceLock::new() }; 4];
    let decodes = |library: &&Library| library.decoder(decoder_name(codec)).is_some();
    let find = || match std::env::var_os(search::VARIABLE).filter(|value| !value.is_empty()) {
        Some(value) if value == "none" => Ok(None),
        Some(path) => match Library::load(path.as_ref()) {
            Ok(library) => Ok(Some(library).filter(decodes)),
            Err(cause) => Err(format!("{} names no usable library: {cause:#}", search::VARIABLE)),
        },
        None => {
            Ok(search::candidates().iter().filter_map(|it| Library::load(it).ok()).find(decodes))
        }
    };
    // Outside the lock, which a fork could otherwise leave held while libraries load.
    let slot = &FOUND[codec as usize];
    let found = slot.get().cloned().unwrap_or_else(find);
    slot.get_or_init(|| found).clone().map_err(|cause| anyhow!(cause))
}

/// A decoder for the stream, if some library has one.
pub fn open(stream: &Stream) -> Result<Option<Libav>> {
    let Some(library) = library_for(stream.codec)? else { return Ok(None) };
    let (functions, name) = (&library.functions, decoder_name(stream.codec));
    let codec = library.decoder(name).context("the decoder is gone")?;
    let name = format!("libavcodec {} ({})", library.version, name.to_string_lossy());
    // SAFETY: the codec is this library's.
    let context = unsafe { (functions.avcodec_alloc_context3)(codec) };
    let decoder = Libav { library, context, name, codec: stream.codec, is_at_start: true };
    ensure!(!decoder.context.is_null(), "there is no memory for a decoder");
    decoder.configure(codec, &stream.config)?;

    decoder.set(c"threads", "1")?;
    decoder.set(c"max_pixels", &most_pixels(stream).to_string())?;
    // Quiet for this decoder alone, since the program may use FFmpeg's log itself.
    decoder.set(c"log_level_offset", "64")?;
    // H.264 would also fail where an open group is entered. It marks damaged frames instead.
    decoder
        .set(c"err_detect", if stream.codec == Codec::H264 { "0" } else { "crccheck+explode" })?;
    if stream.codec == Codec::H264 && library.major < 61 {
        // Without this flag, the decoder drops the last pictures of an open group that is too short
        // to fill its queue.
        decoder.set(c"flags", "+output_corrupt")?;
    }
    if stream.codec == Codec::Hevc {
        // SAFETY: it is this library's for HEVC, and not yet open.
        unsafe { marks::install(library, decoder.context) }?;
    }
    // SAFETY: the context was made for this codec.
    let opened = unsafe { (functions.avcodec_open2)(decoder.context, codec, null_mut()) };
    ensure!(opened >= 0, "its header is damaged: the decoder does not start on it");
    Ok(Some(decoder))
}

impl Libav {
    fn configure(&self, codec: &library::Codec, config: &[u8]) -> Result<()> {
        let functions = &self.library.functions;
        let size = c_int::try_from(config.len())?;
        // SAFETY: the parameters own the padded copy of the record, and are freed with it.
        let result = unsafe {
            let mut owned = (functions.avcodec_parameters_alloc)();
            let parameters = owned.as_mut().context("there is no memory for a decoder")?;
            (parameters.kind, parameters.id) = (codec.kind, codec.id);
            parameters.extradata = (functions.av_mallocz)(config.len() + PADDING_BYTES);
            let mut result = -1;
            if !parameters.extradata.is_null() {
                parameters.extradata.copy_from_nonoverlapping(config.as_ptr(), config.len());
                parameters.extradata_size = size;
                result = (functions.avcodec_parameters_to_context)(self.context, parameters);
            }
            (functions.avcodec_parameters_free)(&mut owned);
            result
        };
        ensure!(result >= 0, "there is no memory for a decoder");
        Ok(())
    }

    fn set(&self, option: &CStr, value: &str) -> Result<()> {
        let (set, text) = (self.library.functions.av_opt_set, CString::new(value)?);
        // SAFETY: the context has options, and both strings end in a zero.
        let result = unsafe { set(self.context, option.as_ptr(), text.as_ptr(), 0) };
        ensure!(result >= 0, "{} does not take {value} for {option:?}", self.name);
        Ok(())
    }
}

impl Decoder for Libav {
    fn name(&self) -> &str {
        &self.name
    }

    fn send(&mut self, bytes: &[u8], tag: i64) -> Result<()> {
        let (functions, size) = (&self.library.functions, c_int::try_from(bytes.len())?);
        marks::take_new_pictures();
        // SAFETY: the packet gets room for the bytes before they are copied, and is freed once.
        let result = unsafe {
            let mut packet = (functions.av_packet_alloc)();
            let mut result =
                if packet.is_null() { -1 } else { (functions.av_new_packet)(packet, size) };
            if result >= 0 {
                (*packet).data.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                (*packet).pts = tag;
                result = (functions.avcodec_send_packet)(self.context, packet);
            }
            (functions.av_packet_free)(&mut packet);
            result
        };
        ensure!(result >= 0, "its data is invalid");
        let is_exempt = std::mem::take(&mut self.is_at_start) || self.library.major >= 62;
        ensure!(is_exempt || marks::take_new_pictures() <= 1, "a frame that it needs is missing");
        Ok(())
    }

    fn drain(&mut self) -> Result<()> {
        // SAFETY: the context is open, and no packet means the end.
        let result = unsafe { (self.library.functions.avcodec_send_packet)(self.context, null()) };
        ensure!(result >= 0, "the last frames of a group are damaged");
        Ok(())
    }

    fn receive(&mut self) -> Result<Received> {
        let Self { library, context, .. } = *self;
        // SAFETY: the context is open, and the frame is this library's.
        unsafe {
            let owned = LibavFrame { library, frame: (library.functions.av_frame_alloc)() };
            ensure!(!owned.frame.is_null(), "there is no memory for it");
            let result = (library.functions.avcodec_receive_frame)(context, owned.frame);
            let kind = std::io::Error::from_raw_os_error(result.wrapping_neg()).kind();
            if result == END_OF_STREAM || kind == std::io::ErrorKind::WouldBlock {
                return Ok(Received::Nothing);
            }
            let (colours, errors) = library.details(owned.frame);
            ensure!(
                result >= 0 && errors == 0 && colours.flags & IS_CORRUPT == 0,
                "its data is invalid"
            );
            ensure!(
                self.codec != Codec::Hevc || !marks::remain_in(&owned.planes()?),
                "a part of it is missing"
            );
            Ok(Received::Frame((*owned.frame).pts, Box::new(owned)))
        }
    }

    fn reset(&mut self) {
        // HEVC's decoder would keep the pictures that it has ready.
        while let Ok(Received::Frame(..)) = self.receive() {}
        self.is_at_start = true;
        // A stream without colour tags would get those of the one before. Only the tags that this
        // decoder sets again after a reset are cleared.
        let tags: &[&CStr] = match self.codec {
            Codec::Av1 | Codec::H264 => &[c"colorspace", c"color_range", c"chroma_sample_location"],
            Codec::Mpeg4 => &[c"colorspace", c"color_range"],
            Codec::Hevc => &[],
        };
        tags.iter().for_each(|tag| drop(self.set(tag, "unknown")));
        // SAFETY: the context is open.
        unsafe { (self.library.functions.avcodec_flush_buffers)(self.context) }
    }
}

impl Drop for Libav {
    fn drop(&mut self) {
        // SAFETY: the context is null or this library's. Frames may outlive it.
        unsafe { (self.library.functions.avcodec_free_context)(&mut self.context) }
    }
}

/// Reads a name such as `yuvj420p` or `gray12le`.
fn format_named(name: &str, colours: Colours) -> Option<Format> {
    let matrix = colours.matrix as u8;
    let (planes, bits) = match name.strip_suffix("le") {
        Some(name) => name.split_at(name.trim_end_matches(|it: char| it.is_ascii_digit()).len()),
        None => (name, "8"),
    };
    let (halves, matrix) = match planes.replace("yuvj", "yuv").as_str() {
        "gray" => (None, matrix),
        "gbrp" => (Some([false, false]), IDENTITY),
        "yuv420p" => (Some([true, true]), matrix),
        "yuv422p" => (Some([true, false]), matrix),
        "yuv444p" => (Some([false, false]), matrix),
        _ => return None,
    };
    let is_full_range = colours.range == FULL_RANGE || planes.starts_with("yuvj");
    // From 1 on: left, centre, top left, top, bottom left and bottom.
    let is_cosited = [matches!(colours.siting, 1 | 3 | 5), matches!(colours.siting, 3 | 4)];
    Some(Format { bits: bits.parse().ok()?, halves, is_cosited, matrix, is_full_range })
}

/// The frame must be this library's.
unsafe fn format_of(library: &Library, frame: *const library::Frame) -> Result<Format> {
    // SAFETY: a format's name is null or static.
    let (name, (colours, _)) = unsafe {
        let name = (library.functions.av_get_pix_fmt_name)((*frame).format);
        let name = if name.is_null() { c"" } else { CStr::from_ptr(name) };
        (name.to_string_lossy(), library.details(frame))
    };
    format_named(&name, colours)
        .with_context(|| format!("its pixels are '{name}', which is not supported"))
}

impl Frame for LibavFrame {
    fn planes(&self) -> Result<Planes<'_>> {
        // SAFETY: the frame is this library's.
        let (frame, format) = unsafe { (&*self.frame, format_of(self.library, self.frame)?) };
        let (height, width) = (frame.height.try_into()?, frame.width.try_into()?);
        let mut data = [(&[][..], 0); 3];
        let sizes = format.sizes(height, width).into_iter().enumerate();
        for (plane, (rows, len)) in sizes.filter(|(_, (rows, _))| *rows > 0) {
            let (start, stride) = (frame.data[plane], usize::try_from(frame.strides[plane])?);
            ensure!(!start.is_null(), "it lacks a plane");
            // SAFETY: a plane has these rows, for as long as the frame lives.
            data[plane] =
                (unsafe { std::slice::from_raw_parts(start, (rows - 1) * stride + len) }, stride);
        }
        Ok(Planes { height, width, format, data })
    }
}

impl Drop for LibavFrame {
    fn drop(&mut self) {
        // SAFETY: the frame is null or this library's.
        unsafe { (self.library.functions.av_frame_free)(&mut self.frame) }
    }
}
