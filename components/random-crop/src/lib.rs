//! Cuts a region of one size out of each picture.

use serde::Deserialize;
use tensormill_pictures::{Camera, Region, Size, describe_crop};
use tensormill_sdk::prelude::*;

/// Takes one random region from all frames in a camera's window.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomCrop {
    size: Size,
    fields: Option<Vec<String>>,
    /// Whether all cameras of a sample share one draw.
    together: Option<bool>,
    /// Set by the host for validation and deployment, which take the middle.
    #[serde(default)]
    evaluation: bool,
    #[serde(skip)]
    cameras: Vec<Camera>,
}

export_transform!(RandomCrop);

impl RandomCrop {
    fn cameras(&self, schema: &Schema) -> Result<Vec<Camera>> {
        let cameras = Camera::chosen(schema, self.fields.as_deref(), |_| true)?;
        let size @ [height, width] = self.size.sides();
        match cameras.iter().find(|it| it.size[0] < height || it.size[1] < width) {
            Some(it) => Err(it.refusal(format!("{size:?} cannot be cut out of {:?}", it.size))),
            None => Ok(cameras),
        }
    }
}

impl Transform for RandomCrop {
    fn describe(&self, schema: &Schema) -> Result<Description> {
        describe_crop(&self.cameras(schema)?, self.size, self.evaluation)
    }

    fn prepare(&mut self, schema: &Schema, _: Vec<Summary>) -> Result<()> {
        self.cameras = self.cameras(schema)?;
        Ok(())
    }

    fn forward(&self, batch: &mut Batch) -> Result<()> {
        let is_shared = self.together.unwrap_or(Camera::belong_together(&self.cameras));
        let size = self.size.sides();
        self.cameras.iter().try_for_each(|camera| {
            let choose = |rng: Option<&mut Rng>| camera.region(size, rng);
            let fill = |from: &[u8], region, to: &mut [u8]| copy(camera, from, region, to);
            camera.map_regions(batch, is_shared, &camera.resized(size)?, choose, fill)
        })
    }
}

fn copy(camera: &Camera, from: &[u8], region: Region, to: &mut [u8]) {
    let (Region { corner: [top, left], size: [rows, columns] }, [height, width]) =
        (region, camera.size);
    let pixel = camera.value_bytes() * if camera.has_channels_first { 1 } else { camera.channels };
    for (at, row) in to.chunks_exact_mut(columns * pixel).enumerate() {
        let line = at / rows * height + top + at % rows;
        row.copy_from_slice(&from[(line * width + left) * pixel..][..row.len()]);
    }
}
