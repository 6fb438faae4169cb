//! A picture as one plane of floats for each channel.

use tensormill_sdk::Dtype;

use crate::{Camera, Region};

/// The values of a picture, channel by channel and row by row.
#[derive(Default)]
pub struct Planes {
    /// The height and the width.
    pub size: [usize; 2],
    /// The planes, one after another.
    pub values: Vec<f32>,
}

impl Planes {
    /// The values in one plane.
    pub fn area(&self) -> usize {
        self.size[0] * self.size[1]
    }

    /// Makes room for a picture. Its values are left over from the last one.
    pub fn reshape(&mut self, channels: usize, size: [usize; 2]) {
        self.size = size;
        self.values.resize(channels * self.area(), 0.0);
    }

    /// Reads a region of a camera's frame.
    pub fn read(&mut self, camera: &Camera, frame: &[u8], region: Region) {
        self.reshape(camera.channels, region.size);
        match camera.field.dtype {
            Dtype::Uint8 => self.read_as(camera, frame, region, |[byte]| byte.into()),
            Dtype::Uint16 => {
                self.read_as(camera, frame, region, |it| u16::from_le_bytes(it).into())
            }
            _ => self.read_as(camera, frame, region, f32::from_le_bytes),
        }
    }

    fn read_as<const BYTES: usize>(
        &mut self,
        camera: &Camera,
        frame: &[u8],
        Region { corner: [top, left], size: [rows, columns] }: Region,
        convert: impl Fn([u8; BYTES]) -> f32,
    ) {
        let (cells, [height, width]) = (frame.as_chunks::<BYTES>().0, camera.size);
        for (at, row) in self.values.chunks_exact_mut(columns).enumerate() {
            let (channel, start) = (at / rows, (top + at % rows) * width + left);
            if camera.has_channels_first {
                let cells = &cells[channel * height * width + start..];
                row.iter_mut().zip(cells).for_each(|(to, &from)| *to = convert(from));
            } else {
                let pixels = cells[start * camera.channels..].chunks_exact(camera.channels);
                row.iter_mut().zip(pixels).for_each(|(to, pixel)| *to = convert(pixel[channel]));
            }
        }
    }

    /// Writes a frame of a camera that has this size. Whole numbers are rounded to the nearest.
    pub fn write(&self, camera: &Camera, frame: &mut [u8]) {
        // Adding 2^23 rounds to a whole number, which then stands in the lowest bits.
        let rounded = |value: f32| (value + 8_388_608.0).to_bits();
        match camera.field.dtype {
            Dtype::Uint8 => self.write_as(camera, frame, |it| [rounded(it) as u8]),
            Dtype::Uint16 => self.write_as(camera, frame, |it| (rounded(it) as u16).to_le_bytes()),
            _ => self.write_as(camera, frame, f32::to_le_bytes),
        }
    }

    fn write_as<const BYTES: usize>(
        &self,
        camera: &Camera,
        frame: &mut [u8],
        convert: impl Fn(f32) -> [u8; BYTES],
    ) {
        let cells = frame.as_chunks_mut::<BYTES>().0;
        if camera.has_channels_first {
            return cells.iter_mut().zip(&self.values).for_each(|(to, &from)| *to = convert(from));
        }
        for (channel, plane) in self.values.chunks_exact(self.area()).enumerate() {
            let pixels = cells.chunks_exact_mut(camera.channels);
            pixels.zip(plane).for_each(|(pixel, &from)| pixel[channel] = convert(from));
        }
    }
}
