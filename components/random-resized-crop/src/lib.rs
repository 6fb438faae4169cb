//! Cuts a region of a random size out of each picture, and resizes it.

mod resize;

use serde::Deserialize;
use tensormill_pictures::{Camera, Planes, Region, Size, describe_crop};
use tensormill_sdk::prelude::*;

use resize::Resizer;

/// How often a region is drawn before the middle is taken instead, as in torchvision.
const ATTEMPTS: usize = 10;

/// Takes one random region from all frames in a camera's window.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomResizedCrop {
    size: Size,
    /// The region's share of the picture's area.
    #[serde(default = "most_of_the_picture")]
    scale: [f64; 2],
    /// The region's width over its height. If unset, it is the picture's.
    ratio: Option<[f64; 2]>,
    fields: Option<Vec<String>>,
    /// Whether all cameras of a sample share one draw.
    together: Option<bool>,
    /// Set by the host for validation and deployment, which take the largest region in the middle.
    #[serde(default)]
    evaluation: bool,
    #[serde(skip)]
    cameras: Vec<Camera>,
}

export_transform!(RandomResizedCrop);

/// A smaller region often lacks the gripper or the object.
fn most_of_the_picture() -> [f64; 2] {
    [0.8, 1.0]
}

impl RandomResizedCrop {
    fn cameras(&self, schema: &Schema) -> Result<Vec<Camera>> {
        let is_range = |[low, high]: [f64; 2]| 0.0 < low && low <= high;
        if !is_range(self.scale) || self.scale[1] > 1.0 {
            return Err(Error::new("`scale` must rise from above 0 to at most 1"));
        }
        if !self.ratio.is_none_or(is_range) {
            return Err(Error::new("`ratio` must rise from above 0"));
        }
        let cameras = Camera::chosen(schema, self.fields.as_deref(), |_| true)?;
        // Validation skips a step that keeps every shape, and would then see undistorted pictures.
        let keeps_shapes = cameras.iter().all(|it| it.size == self.size.sides());
        match cameras.iter().find(|it| keeps_shapes && self.middle(it) != it.whole()) {
            Some(camera) => {
                Err(camera.refusal("`ratio` leaves out its own, and `size` keeps that"))
            }
            None => Ok(cameras),
        }
    }

    fn ratios(&self, camera: &Camera) -> [f64; 2] {
        self.ratio.unwrap_or([camera.size[1] as f64 / camera.size[0] as f64; 2])
    }

    /// The largest region with one of the ratios.
    fn middle(&self, camera: &Camera) -> Region {
        let ([height, width], [low, high]) = (camera.size.map(|it| it as f64), self.ratios(camera));
        let sides = [height.min(width / low), width.min(height * high)];
        camera.region(sides.map(|side| (side.round() as usize).max(1)), None)
    }

    fn draw(&self, camera: &Camera, rng: &mut Rng) -> Option<Region> {
        let between = |[low, high]: [f64; 2], rng: &mut Rng| low + (high - low) * rng.uniform();
        let [height, width] = camera.size;
        let area = (height * width) as f64 * between(self.scale, rng);
        let ratio = between(self.ratios(camera).map(f64::ln), rng).exp();
        let size = [area / ratio, area * ratio].map(|it| it.sqrt().round() as usize);
        let fits = (1..=height).contains(&size[0]) && (1..=width).contains(&size[1]);
        fits.then(|| camera.region(size, Some(rng)))
    }
}

impl Transform for RandomResizedCrop {
    fn describe(&self, schema: &Schema) -> Result<Description> {
        describe_crop(&self.cameras(schema)?, self.size, self.evaluation)
    }

    fn prepare(&mut self, schema: &Schema, _: Vec<Summary>) -> Result<()> {
        self.cameras = self.cameras(schema)?;
        Ok(())
    }

    fn forward(&self, batch: &mut Batch) -> Result<()> {
        let is_shared = self.together.unwrap_or(Camera::belong_together(&self.cameras));
        let (mut planes, mut resizer) = (Planes::default(), Resizer::default());
        self.cameras.iter().try_for_each(|camera| {
            let output = camera.resized(self.size.sides())?;
            let choose = |rng: Option<&mut Rng>| {
                let drawn = rng.and_then(|rng| (0..ATTEMPTS).find_map(|_| self.draw(camera, rng)));
                drawn.unwrap_or_else(|| self.middle(camera))
            };
            camera.map_regions(batch, is_shared, &output, choose, |from, region, to| {
                planes.read(camera, from, region);
                resizer.resize(&planes, output.size).write(&output, to);
            })
        })
    }
}
