//! Encoding RGB pictures as H.264, through libavcodec's libx264.

use std::ffi::{CStr, CString, c_int};
use std::ptr::{null, null_mut};

use anyhow::{Context, Result, ensure};

use super::library::{Library, Opaque};
use super::{END_OF_STREAM, LibavFrame, library_for};
use crate::mp4::Codec;
use crate::mp4::write::{boxed, words};

/// Every other picture is a keyframe, as in LeRobot's own videos, so any frame is cheap to reach.
const SETTINGS: [(&CStr, &str); 6] = [
    (c"g", "2"),
    (c"bf", "0"),
    (c"crf", "16"),
    (c"preset", "fast"),
    (c"threads", "1"),
    (c"log_level_offset", "64"),
];
const SEARCH_CHILDREN: c_int = 1;
const KEYFRAME_UNIT: u8 = 5;
const SEQUENCE_UNIT: u8 = 7;
const PICTURE_UNIT: u8 = 8;

/// Gets a packet, and whether it is a keyframe. Packets come in the order of their pictures.
pub type PacketSink<'a> = dyn FnMut(&[u8], bool) -> Result<()> + 'a;

/// An encoder of pictures of one size.
pub struct Encoder {
    library: &'static Library,
    context: Opaque,
    size: [usize; 2],
    frames: i64,
    /// The parameter sets of the sequence and of the pictures.
    sets: [Vec<u8>; 2],
}

impl Encoder {
    /// Starts an encoder for pictures of this height and width.
    pub fn new(size @ [height, width]: [usize; 2], fps: f64) -> Result<Self> {
        let absent = "no libavcodec with libx264 was found to encode it; run `pip install av`, or have \
            the pictures embedded";
        let library = library_for(Codec::H264)?.context(absent)?;
        let functions = &library.functions;
        // SAFETY: the name ends in a zero, and a codec is static.
        let codec = unsafe { (functions.avcodec_find_encoder_by_name)(c"libx264".as_ptr()) };
        ensure!(!codec.is_null(), absent);
        // SAFETY: the codec is this library's.
        let context = unsafe { (functions.avcodec_alloc_context3)(codec) };
        let encoder = Self { library, context, size, frames: 0, sets: Default::default() };
        ensure!(!context.is_null(), "there is no memory for an encoder");
        let (sides, tick) =
            (format!("{width}x{height}"), format!("1000/{}", (fps * 1000.0).round()));
        let own = [
            (c"video_size", &*sides),
            (c"pixel_format", encoder.format().to_str()?),
            (c"time_base", &tick),
        ];
        for (option, value) in own.into_iter().chain(SETTINGS) {
            let text = CString::new(value)?;
            // SAFETY: the context has options, and both strings end in a zero.
            let set = unsafe {
                (functions.av_opt_set)(context, option.as_ptr(), text.as_ptr(), SEARCH_CHILDREN)
            };
            ensure!(set >= 0, "libx264 does not take {value} for {option:?}");
        }
        // SAFETY: the context was made for this codec.
        let opened = unsafe { (functions.avcodec_open2)(context, codec, null_mut()) };
        ensure!(opened >= 0, "libx264 does not start on pictures of {height} by {width}");
        Ok(encoder)
    }

    /// How many pixels along each axis share a colour. Halving needs even sides.
    fn colour_step(&self) -> usize {
        if self.size.iter().all(|side| side.is_multiple_of(2)) { 2 } else { 1 }
    }

    /// FFmpeg's name for the pixels.
    pub fn format(&self) -> &'static CStr {
        if self.colour_step() == 2 { c"yuv420p" } else { c"yuv444p" }
    }

    /// Takes the next picture, with its channels last.
    pub fn send(&mut self, rgb: &[u8], sink: &mut PacketSink<'_>) -> Result<()> {
        let (functions, [height, width], step) =
            (&self.library.functions, self.size, self.colour_step());
        ensure!(rgb.len() == height * width * 3, "a picture has changed its size");
        // SAFETY: the frame is this library's, and gets planes for this size before they are filled.
        let sent = unsafe {
            let owned = LibavFrame { library: self.library, frame: (functions.av_frame_alloc)() };
            let frame = owned.frame.as_mut().context("there is no memory for a picture")?;
            (frame.height, frame.width, frame.pts) =
                (height.try_into()?, width.try_into()?, self.frames);
            frame.format = (functions.av_get_pix_fmt)(self.format().as_ptr());
            ensure!(
                (functions.av_frame_get_buffer)(frame, 0) >= 0,
                "there is no memory for a picture"
            );
            for (plane, step) in [1, step, step].into_iter().enumerate() {
                for row in 0..height / step {
                    let start = frame.data[plane].add(row * frame.strides[plane] as usize);
                    fill_row(
                        std::slice::from_raw_parts_mut(start, width / step),
                        &rgb[row * step * width * 3..],
                        plane,
                        step,
                    );
                }
            }
            (functions.avcodec_send_frame)(self.context, frame)
        };
        ensure!(sent >= 0, "libx264 does not take a picture");
        self.frames += 1;
        self.receive(sink)
    }

    /// Gives the last packets, and returns the box that describes them all.
    pub fn finish(mut self, sink: &mut PacketSink<'_>) -> Result<Vec<u8>> {
        // SAFETY: the context is open, and no frame means the end.
        let sent = unsafe { (self.library.functions.avcodec_send_frame)(self.context, null()) };
        ensure!(sent >= 0, "libx264 does not finish");
        self.receive(sink)?;
        let [sequence, picture] = &self.sets;
        let (profile, len) =
            (sequence.get(1..4).context("libx264 gave no header")?, |it: &[u8]| {
                (it.len() as u16).to_be_bytes()
            });
        let colours = [0xfc | if self.colour_step() == 2 { 1 } else { 3 }, 0xf8, 0xf8, 0];
        let record = [
            &[1],
            profile,
            &[0xff, 0xe1],
            &len(sequence),
            sequence,
            &[1],
            &len(picture),
            picture,
            &colours,
        ];
        let sides = (self.size[1] as u32) << 16 | self.size[0] as u32;
        let header = words(&[0, 1, 0, 0, 0, 0, sides, 72 << 16, 72 << 16, 0]);
        Ok(boxed(
            b"avc1",
            &[&header, &[0, 1], &[0; 32], &[0, 24, 0xff, 0xff], &boxed(b"avcC", &record)],
        ))
    }

    fn receive(&mut self, sink: &mut PacketSink<'_>) -> Result<()> {
        let functions = &self.library.functions;
        loop {
            // SAFETY: a packet that was received has `size` bytes, and is freed once.
            let (result, bytes) = unsafe {
                let mut packet = (functions.av_packet_alloc)();
                ensure!(!packet.is_null(), "there is no memory for a packet");
                let result = (functions.avcodec_receive_packet)(self.context, packet);
                let bytes = (result >= 0).then(|| {
                    std::slice::from_raw_parts((*packet).data, (*packet).size as usize).to_vec()
                });
                (functions.av_packet_free)(&mut packet);
                (result, bytes)
            };
            let Some(bytes) = bytes else {
                let kind = std::io::Error::from_raw_os_error(result.wrapping_neg()).kind();
                ensure!(
                    result == END_OF_STREAM || kind == std::io::ErrorKind::WouldBlock,
                    "libx264 has failed"
                );
                return Ok(());
            };
            let (mut packet, mut is_key) = (Vec::new(), false);
            for unit in units(&bytes) {
                match unit[0] & 0x1f {
                    kind @ (SEQUENCE_UNIT | PICTURE_UNIT) => {
                        self.sets[usize::from(kind - SEQUENCE_UNIT)] = unit.into()
                    }
                    kind => {
                        is_key |= kind == KEYFRAME_UNIT;
                        packet.extend((unit.len() as u32).to_be_bytes().iter().chain(unit));
                    }
                }
            }
            sink(&packet, is_key)?;
        }
    }
}

impl Drop for Encoder {
    fn drop(&mut self) {
        // SAFETY: the context is null or this library's.
        unsafe { (self.library.functions.avcodec_free_context)(&mut self.context) }
    }
}

/// The units between a stream's start codes.
fn units(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let codes = bytes.windows(3).enumerate().filter(|(_, it)| *it == [0, 0, 1]).map(|(at, _)| at);
    let bounds = Vec::from_iter(codes.chain([bytes.len()]));
    let each = Vec::from_iter(bounds.array_windows().map(|&[start, end]| &bytes[start + 3..end]));
    each.into_iter().filter_map(|unit| Some(&unit[..=unit.iter().rposition(|&byte| byte != 0)?]))
}

/// One row of a plane in BT.601's limited range, which readers take an untagged video to have. Each
/// value is the mean of `step` by `step` pixels, from the start of `rgb` on.
fn fill_row(row: &mut [u8], rgb: &[u8], plane: usize, step: usize) {
    const WEIGHTS: [([i32; 3], i32); 3] =
        [([16829, 33039, 6416], 16), ([-9714, -19070, 28784], 128), ([28784, -24103, -4681], 128)];
    let ((weights, offset), width, count) =
        (WEIGHTS[plane], row.len() * step, (step * step) as i32);
    for (column, value) in row.iter_mut().enumerate() {
        let pixels = (0..step * step)
            .map(|at| &rgb[(at / step * width + column * step + at % step) * 3..][..3]);
        let sum: i32 = pixels
            .flat_map(|it| it.iter().zip(weights))
            .map(|(&it, weight)| i32::from(it) * weight)
            .sum();
        *value = (((sum / count + (1 << 15)) >> 16) + offset) as u8;
    }
}
