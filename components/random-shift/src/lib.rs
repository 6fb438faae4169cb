//! Shifts images by a few pixels. The device moves them, so no pixel enters the component.

use serde::Deserialize;
use tensormill_sdk::device::{DeviceBatch, DeviceTensor, DeviceTransform, Range};
use tensormill_sdk::export_device_transform;
use tensormill_sdk::prelude::*;

/// Enough to make a request worth its cost, and few enough to stay in the cache.
const RANGES_PER_REQUEST: usize = 1 << 15;

/// Moves all of a sample's images by one random offset. What comes into view is 0.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RandomShift {
    fields: Vec<String>,
    /// The furthest shift along each axis.
    pixels: u16,
    /// Where a frame has its channels, if its shape does not show that.
    channels: Option<Channels>,
    /// A new field for each sample's shift down and to the right.
    record: Option<String>,
    /// For each field, how many axes follow the width.
    #[serde(skip)]
    channel_axes: Vec<usize>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Channels {
    First,
    Last,
}

export_device_transform!(RandomShift);

impl Default for RandomShift {
    fn default() -> Self {
        let (fields, channel_axes) = (vec!["img".into()], Vec::new());
        Self { fields, pixels: 4, channels: None, record: None, channel_axes }
    }
}

impl DeviceTransform for RandomShift {
    fn describe(&self, schema: &Schema) -> Result<Description> {
        if self.fields.is_empty() {
            return Err(Error::new("`fields` lists no image"));
        }
        let mut description = Description::new(Scope::Sample).random();
        for (at, name) in self.fields.iter().enumerate() {
            let field = schema.field(name)?;
            self.check(field, &self.fields[..at]).map_err(|why| Error::new(why).in_field(name))?;
            description = description.updates(field);
        }
        match &self.record {
            Some(name) if schema.field(name).is_ok() => {
                Err(Error::new("`record` would replace it").in_field(name))
            }
            Some(name) => Ok(description.writes(Field::new(name, Dtype::Int32, &[2]))),
            None => Ok(description),
        }
    }

    fn prepare(&mut self, schema: &Schema, _: Vec<Summary>) -> Result<()> {
        let axes = |name: &String| Ok(self.axes_after_width(schema.field(name)?));
        self.channel_axes = self.fields.iter().map(axes).collect::<Result<_>>()?;
        Ok(())
    }

    fn forward(&self, batch: &mut DeviceBatch) -> Result<()> {
        let most = i32::from(self.pixels);
        let draw = |mut rng: Rng| [(); 2].map(|()| rng.below(2 * most as u64 + 1) as i32 - most);
        let shifts = Vec::from_iter(batch.rngs().into_iter().map(draw));
        for (name, &channel_axes) in self.fields.iter().zip(&self.channel_axes) {
            let images = batch.tensor_mut(name)?;
            *images = shifted(images, images.shape.len() - channel_axes - 2, &shifts);
        }
        if let Some(name) = &self.record {
            batch
                .insert(name, Tensor::from_slice(&[shifts.len() as u64, 2], shifts.as_flattened()));
        }
        Ok(())
    }
}

impl RandomShift {
    fn axes_after_width(&self, field: &Field) -> usize {
        let is_first = self.channels.map_or(field.has_channels_first(), |it| it == Channels::First);
        if is_first { 0 } else { field.shape.len().saturating_sub(2) }
    }

    fn check(&self, field: &Field, earlier: &[String]) -> Result<(), String> {
        if earlier.contains(&field.name) {
            return Err("it is listed twice".into());
        }
        let (shape, pixels) = (&field.shape, self.pixels);
        match shape[..shape.len() - self.axes_after_width(field)] {
            [.., height, width] if height.min(width) > pixels.into() => Ok(()),
            [.., height, width] => Err(format!(
                "a shift of {pixels} would leave nothing of {height} × {width} pixels; \
                 check `pixels` and `channels`"
            )),
            _ => Err(format!("its frames have the shape {shape:?}, and are no images")),
        }
    }
}

/// `images` has samples on its first axis, and rows and columns from `row_axis` on.
fn shifted(images: &DeviceTensor, row_axis: usize, shifts: &[[i32; 2]]) -> DeviceTensor {
    let mut out = DeviceTensor::zeros(images.dtype, &images.shape);
    let (height, width) = (images.shape[row_axis], images.shape[row_axis + 1]);
    let (row, pixel) = (images.stride(row_axis), images.stride(row_axis + 1));
    let planes: u64 = images.shape[1..row_axis].iter().product();

    let mut ranges = Vec::new();
    for (sample, &[down, right]) in (0..).zip(shifts) {
        let [up, down, left, right] = [-down, down, -right, right].map(|by| by.max(0) as u64);
        let length = (width - left - right) * pixel;
        for top in (0..planes).map(|plane| (sample * planes + plane) * height) {
            ranges.extend((top..top + height - up - down).map(|line| Range {
                source: (line + up) * row + left * pixel,
                target: (line + down) * row + right * pixel,
                length,
            }));
        }
        if ranges.len() >= RANGES_PER_REQUEST || sample + 1 == shifts.len() as u64 {
            out.buffer.copy_from(&images.buffer, &ranges);
            ranges.clear();
        }
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_sample_moves_by_its_own_shift() {
        let pixels = [1u8, 2, 3, 4, 5, 6].repeat(2);
        let images = Tensor::from_slice(&[2, 2, 3], &pixels).into();
        let out = shifted(&images, 1, &[[1, -1], [0, 2]]);
        assert_eq!(out.buffer.to_vec(), [0, 0, 0, 2, 3, 0, 0, 0, 1, 0, 0, 4]);
    }

    #[test]
    fn channels_that_are_taken_for_rows_are_noticed() {
        let schema = Schema::new([Field::new("img", Dtype::Uint8, &[3, 96, 96])]);
        let last = RandomShift { channels: Some(Channels::Last), ..Default::default() };
        let refusal = last.describe(&schema).unwrap_err();
        assert!(refusal.message.contains("nothing of 3 × 96 pixels"), "{refusal:?}");
        assert!(RandomShift::default().describe(&schema).is_ok());
    }
}
