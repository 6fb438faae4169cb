//! LeRobot's jitter of brightness, contrast, saturation, hue and sharpness, and its affine warp.

mod affine;
mod choices;
mod colour;

use serde::Deserialize;
use serde_json::{Map, Value};
use tensormill_pictures::{Camera, Planes};
use tensormill_sdk::prelude::*;

use choices::Choices;

/// Resizing overshoots a little, so floats may lie this far outside 0 to 1.
const OVERSHOOT: f32 = 0.25;

/// Draws some adjustments for each camera of a sample, and makes them in all frames of its window.
#[derive(Deserialize)]
pub struct Jitter {
    fields: Option<Vec<String>>,
    /// Whether all cameras of a sample share one draw.
    #[serde(default)]
    together: bool,
    #[serde(flatten)]
    choices: Map<String, Value>,
    #[serde(skip)]
    prepared: (Vec<Camera>, Choices),
}

export_transform!(Jitter);

impl Jitter {
    fn checked(&self, schema: &Schema) -> Result<(Vec<Camera>, Choices)> {
        let has_colours = |it: &Camera| it.channels == 3 && it.field.dtype != Dtype::Uint16;
        let cameras = Camera::chosen(schema, self.fields.as_deref(), has_colours)?;
        let is_grey = |it: &Camera| it.channels == 1 && it.field.dtype != Dtype::Uint16;
        match cameras.iter().find(|it| !has_colours(it) && !is_grey(it)) {
            Some(camera) => Err(camera.refusal("it is not uint8 or float32 with 1 or 3 channels")),
            None => Ok((cameras, Choices::parse(&self.choices)?)),
        }
    }
}

impl Transform for Jitter {
    fn describe(&self, schema: &Schema) -> Result<Description> {
        let start = Description::new(Scope::Sample).random();
        Ok(self.checked(schema)?.0.iter().fold(start, |all, camera| all.updates(&camera.field)))
    }

    fn prepare(&mut self, schema: &Schema, _: Vec<Summary>) -> Result<()> {
        self.prepared = self.checked(schema)?;
        Ok(())
    }

    fn forward(&self, batch: &mut Batch) -> Result<()> {
        let ((cameras, choices), mut planes) = (&self.prepared, Planes::default());
        let mut spare = Vec::new();
        for camera in cameras {
            let is_bytes = camera.field.dtype == Dtype::Uint8;
            let window_bytes = camera.frame_bytes() * camera.field.steps.unwrap_or(1) as usize;
            let rngs = camera.rngs(batch, self.together);
            let windows =
                batch.tensor_mut(&camera.field.name)?.data.chunks_mut(window_bytes.max(1));
            for (window, mut rng) in windows.zip(rngs) {
                let adjustments = choices.draw(&mut rng);
                for frame in window.chunks_exact_mut(camera.frame_bytes()) {
                    planes.read(camera, frame, camera.whole());
                    if !is_bytes {
                        check_range(camera, &planes)?;
                    }
                    for adjustment in &adjustments {
                        adjustment.make(
                            &mut planes,
                            if is_bytes { 255.0 } else { 1.0 },
                            &mut spare,
                        );
                    }
                    planes.write(camera, frame);
                }
            }
        }
        Ok(())
    }
}

/// Values are clamped to the range, which would wipe out a picture that has another.
fn check_range(camera: &Camera, planes: &Planes) -> Result<()> {
    let is_outside = |value: f32| (value - 0.5).abs() > 0.5 + OVERSHOOT;
    match planes.values.iter().fold(false, |found, &value| found | is_outside(value)) {
        true => Err(camera.refusal(
            "its floats do not run from 0 to 1; give its image a `dtype` and a `range`, and \
             normalize after the jitter",
        )),
        false => Ok(()),
    }
}
