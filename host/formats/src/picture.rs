//! PNG, JPEG and TIFF cells, as frames of the shape `[height, width, channels]`.

use std::io::Cursor;

use anyhow::{Context, Result, bail, ensure};
use tensormill_core::{DType, Field};
use tiff::ColorType;
use tiff::decoder::DecodingSampleType;
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::array::{checked_bytes, grow, guarded};
use crate::element::Element;

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n";
const JPEG: &[u8] = b"\xff\xd8\xff";
const TIFF: [&[u8]; 2] = [b"II*\0", b"MM\0*"];
/// Neighbouring cells share a compressed page, so about this much is decoded at a time.
const CHUNK_BYTES: u64 = 8 << 20;

/// What every picture of a field decodes to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Layout {
    pub dtype: DType,
    pub shape: [u64; 3],
}

pub(crate) fn is_picture(cell: &[u8]) -> bool {
    cell.starts_with(PNG) || cell.starts_with(JPEG)
}

enum Decoder<'a> {
    Png(Box<png::Reader<Cursor<&'a [u8]>>>),
    Jpeg(Box<JpegDecoder<ZCursor<&'a [u8]>>>),
    Tiff(Box<tiff::decoder::Decoder<Cursor<&'a [u8]>>>),
}

fn start(cell: &[u8]) -> Result<(Layout, Decoder<'_>)> {
    if cell.starts_with(PNG) {
        let mut decoder = png::Decoder::new(Cursor::new(cell));
        decoder.set_transformations(png::Transformations::EXPAND);
        let reader = decoder.read_info().context("a broken PNG")?;
        let ((width, height), (colour, depth)) = (reader.info().size(), reader.output_color_type());
        let dtype = if depth == png::BitDepth::Sixteen { DType::UInt16 } else { DType::UInt8 };
        let shape = [height.into(), width.into(), colour.samples() as u64];
        return Ok((Layout { dtype, shape }, Decoder::Png(reader.into())));
    }
    if TIFF.iter().any(|magic| cell.starts_with(magic)) {
        return guarded(|| start_tiff(cell)).context("a broken TIFF");
    }
    if !cell.starts_with(JPEG) {
        bail!("the picture is neither a PNG nor a JPEG nor a TIFF");
    }
    let options = DecoderOptions::default().set_strict_mode(true);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(cell), options);
    decoder.decode_headers().context("a broken JPEG")?;
    let is_grey = decoder.input_colorspace() == Some(ColorSpace::Luma);
    if is_grey {
        decoder.set_options(options.jpeg_set_out_colorspace(ColorSpace::Luma));
    }
    let info = decoder.info().context("a broken JPEG")?;
    let shape = [info.height.into(), info.width.into(), if is_grey { 1 } else { 3 }];
    Ok((Layout { dtype: DType::UInt8, shape }, Decoder::Jpeg(decoder.into())))
}

fn start_tiff(cell: &[u8]) -> Result<(Layout, Decoder<'_>)> {
    let mut decoder = tiff::decoder::Decoder::new(Cursor::new(cell))?;
    let ((width, height), buffer) = (decoder.dimensions()?, decoder.image_buffer_layout()?);
    let channels = match decoder.colortype()? {
        ColorType::Gray(8..) => 1,
        ColorType::RGB(8..) if buffer.planes == 1 => 3,
        ColorType::RGBA(8..) if buffer.planes == 1 => 4,
        other => bail!("its colours are {other:?}, which are not supported"),
    };
    let dtype = match buffer.sample_type {
        Some(DecodingSampleType::U8) => DType::UInt8,
        Some(DecodingSampleType::U16) => DType::UInt16,
        Some(DecodingSampleType::U32) => DType::UInt32,
        Some(DecodingSampleType::I16) => DType::Int16,
        Some(DecodingSampleType::I32) => DType::Int32,
        Some(DecodingSampleType::F32) => DType::Float32,
        Some(DecodingSampleType::F64) => DType::Float64,
        _ => bail!("the type of its samples is not supported"),
    };
    let shape = [height.into(), width.into(), channels];
    Ok((Layout { dtype, shape }, Decoder::Tiff(decoder.into())))
}

impl Layout {
    /// Reads only a picture's header.
    pub fn of(cell: &[u8]) -> Result<Self> {
        let (layout, _) = start(cell)?;
        let is_small = checked_bytes(layout.dtype, &layout.shape)? <= Field::MAX_FRAME_BYTES;
        ensure!(is_small, "a picture of the shape {:?} is too large", layout.shape);
        Ok(layout)
    }

    fn bytes(&self) -> u64 {
        self.shape.iter().product::<u64>() * self.dtype.size() as u64
    }

    pub fn chunk_frames(&self) -> u64 {
        (CHUNK_BYTES / self.bytes().max(1)).clamp(1, 256)
    }

    /// Appends a picture's pixels to `out`.
    pub fn decode(&self, cell: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let (own, decoder) = start(cell)?;
        let ([dtype, first_dtype], [shape, first]) =
            ([own.dtype, self.dtype], [own.shape, self.shape]);
        ensure!(
            own == *self,
            "the picture is {dtype} {shape:?}, and the first {first_dtype} {first:?}"
        );
        let pixels = grow(out, self.bytes() as usize)?;
        match decoder {
            Decoder::Png(mut reader) => {
                reader.next_frame(pixels).context("a broken PNG")?;
                Element { dtype, is_big_endian: true }.to_little_endian(pixels);
            }
            Decoder::Jpeg(mut decoder) => decoder.decode_into(pixels).context("a broken JPEG")?,
            Decoder::Tiff(mut decoder) => {
                guarded(|| Ok(decoder.read_image_bytes(pixels)?)).context("a broken TIFF")?
            }
        }
        Ok(())
    }
}
