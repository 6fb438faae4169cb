//! Bilinear resizing with antialiasing, as torchvision and Pillow do it.

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::{F32, U8, U8x3, U16};
use fast_image_resize::{self as fir, CpuExtensions, FilterType, PixelTrait, ResizeAlg};

use crate::recipe::Fit;
use crate::{DType, Error, Result};

#[derive(Clone, Copy)]
pub enum Pixel {
    /// Three bytes.
    Rgb,
    UInt8,
    UInt16,
    Float32,
}

impl Pixel {
    /// A single channel of this type, if it can be resized.
    pub fn of(dtype: DType) -> Option<Self> {
        match dtype {
            DType::UInt8 => Some(Self::UInt8),
            DType::UInt16 => Some(Self::UInt16),
            DType::Float32 => Some(Self::Float32),
            _ => None,
        }
    }

    fn filled(self, value: f64) -> Vec<u8> {
        match self {
            Self::Rgb => vec![value as u8; 3],
            Self::UInt8 => vec![value as u8],
            Self::UInt16 => (value as u16).to_le_bytes().into(),
            Self::Float32 => (value as f32).to_le_bytes().into(),
        }
    }
}

/// Rows of pixels. Every size here is a height and a width.
#[derive(Clone, Copy)]
pub struct Plane<'a> {
    pub bytes: &'a [u8],
    pub size: [usize; 2],
    pub pixel: Pixel,
}

/// The size that a picture is scaled to before it is cropped or padded to `wanted`.
pub fn scaled_size([height, width]: [usize; 2], wanted: [usize; 2], fit: Fit) -> [usize; 2] {
    let [new_height, new_width] = wanted;
    match fit {
        Fit::Stretch => wanted,
        // As torchvision's `Resize` rounds.
        Fit::Crop => {
            let scaled = |side: usize, new: usize, old: usize| {
                usize::try_from(side as u128 * new as u128 / old as u128).unwrap_or(usize::MAX)
            };
            [
                scaled(height, new_width, width).max(new_height),
                scaled(width, new_height, height).max(new_width),
            ]
        }
        // As openpi's `resize_with_pad` does, whose checkpoints have seen just these borders.
        Fit::Pad => {
            let ratio = (height as f64 / new_height as f64).max(width as f64 / new_width as f64);
            [0, 1].map(|at| (([height, width][at] as f64 / ratio) as usize).clamp(1, wanted[at]))
        }
    }
}

#[derive(Default)]
pub struct Resizer {
    narrowed: Vec<u8>,
    scaled: Vec<u8>,
}

impl Resizer {
    /// Fills `to` with the plane at the wanted size.
    pub fn fit(
        &mut self,
        from: Plane<'_>,
        wanted: [usize; 2],
        fit: Fit,
        black: f64,
        to: &mut [u8],
    ) -> Result<()> {
        let (size, black) = (scaled_size(from.size, wanted, fit), from.pixel.filled(black));
        let bytes = |[height, width]: [usize; 2]| height * width * black.len();
        // Rows first and then columns: bytes are rounded in between, so the order shows.
        let narrow = [from.size[0], size[1]];
        self.narrowed.resize(bytes(narrow), 0);
        scale(from, narrow, &mut self.narrowed)?;
        let narrowed = Plane { bytes: &self.narrowed, size: narrow, ..from };
        if size == wanted {
            return scale(narrowed, size, to);
        }
        self.scaled.resize(bytes(size), 0);
        scale(narrowed, size, &mut self.scaled)?;

        if fit == Fit::Pad {
            to.chunks_mut(black.len()).for_each(|pixel| pixel.copy_from_slice(&black));
        }
        // torchvision's `CenterCrop` rounds an odd margin's half to even.
        let cut = |at: usize| (size[at].saturating_sub(wanted[at]) as f64 / 2.0).round_ties_even();
        let [top_cut, left_cut] = [0, 1].map(|at| cut(at) as usize);
        let [top, left] = [0, 1].map(|at| wanted[at].saturating_sub(size[at]) / 2);
        let len = bytes([1, size[1].min(wanted[1])]);
        let rows = self.scaled.chunks(bytes([1, size[1]])).skip(top_cut);
        for (from, to) in rows.zip(to.chunks_mut(bytes([1, wanted[1]])).skip(top)) {
            to[bytes([1, left])..][..len].copy_from_slice(&from[bytes([1, left_cut])..][..len]);
        }
        Ok(())
    }
}

fn scale(from: Plane<'_>, size: [usize; 2], to: &mut [u8]) -> Result<()> {
    let mut resizer = fir::Resizer::new();
    match from.pixel {
        Pixel::Rgb => convolve::<U8x3>(&mut resizer, from, size, to),
        Pixel::UInt8 => convolve::<U8>(&mut resizer, from, size, to),
        Pixel::UInt16 => convolve::<U16>(&mut resizer, from, size, to),
        Pixel::Float32 => {
            // Each instruction set would add floats in an order of its own.
            // SAFETY: every processor has the plain instructions.
            #[allow(unsafe_code)]
            unsafe {
                resizer.set_cpu_extensions(CpuExtensions::None)
            };
            convolve::<F32>(&mut resizer, from, size, to)
        }
    }
}

fn convolve<P: PixelTrait>(
    resizer: &mut fir::Resizer,
    Plane { bytes, size: [height, width], .. }: Plane<'_>,
    [new_height, new_width]: [usize; 2],
    to: &mut [u8],
) -> Result<()> {
    let from = TypedImageRef::<P>::from_buffer(width as u32, height as u32, bytes);
    let to = TypedImage::<P>::from_buffer(new_width as u32, new_height as u32, to);
    let (from, mut to) = (from.map_err(Error::usage)?, to.map_err(Error::usage)?);
    let options =
        fir::ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Bilinear));
    resizer.resize_typed(&from, &mut to, &options).map_err(Error::usage)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[allow(unsafe_code)]
    fn integers_have_the_same_bits_without_vector_instructions() {
        fn compare<P: PixelTrait>(pixel: Pixel) {
            let bytes = |pixels: usize| pixels * size_of::<P>();
            let noise = (0..bytes(97 * 131) as u64).map(|at| crate::pipeline::mix(0, at) as u8);
            let from = Plane { bytes: &Vec::from_iter(noise), size: [97, 131], pixel };
            for size in [[97, 45], [31, 131], [97, 300], [200, 131]] {
                let [mut fast, mut plain] = [(); 2].map(|()| vec![0; bytes(size[0] * size[1])]);
                scale(from, size, &mut fast).unwrap();
                let mut resizer = fir::Resizer::new();
                // SAFETY: every processor has the plain instructions.
                unsafe { resizer.set_cpu_extensions(CpuExtensions::None) };
                convolve::<P>(&mut resizer, from, size, &mut plain).unwrap();
                assert_eq!(fast, plain);
            }
        }
        compare::<U8x3>(Pixel::Rgb);
        compare::<U8>(Pixel::UInt8);
        compare::<U16>(Pixel::UInt16);
    }
}
