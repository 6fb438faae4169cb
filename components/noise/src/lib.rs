//! Gaussian noise that depends only on the seed, the epoch and the sample.

mod normals;

use serde::Deserialize;
use tensormill_sdk::Element;
use tensormill_sdk::half::{bf16, f16};
use tensormill_sdk::prelude::*;
use wide::f64x2;

use normals::Normals;

/// Adds noise with mean 0 to every element of some floating-point fields.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Noise {
    fields: Vec<String>,
    /// The standard deviation, in the units that the fields have at this step.
    std: f64,
    #[serde(skip)]
    normals: Normals,
}

export_transform!(Noise);

impl Default for Noise {
    fn default() -> Self {
        Self { fields: vec!["state".into()], std: 0.01, normals: Normals::default() }
    }
}

impl Transform for Noise {
    fn describe(&self, schema: &Schema) -> Result<Description> {
        if self.std < 0.0 {
            return Err(Error::new("`std` cannot be negative"));
        }
        let mut description = Description::new(Scope::Sample).random();
        for (at, name) in self.fields.iter().enumerate() {
            let field = schema.field(name)?;
            if self.fields[..at].contains(name) {
                return Err(Error::new("it is listed twice").in_field(name));
            }
            let (Dtype::Float16 | Dtype::Bfloat16 | Dtype::Float32 | Dtype::Float64) = field.dtype
            else {
                let cause =
                    format!("it holds {}, and noise needs floats; normalize it first", field.dtype);
                return Err(Error::new(cause).in_field(name));
            };
            description = description.updates(field);
        }
        Ok(description)
    }

    fn forward(&self, batch: &mut Batch) -> Result<()> {
        let mut rngs = batch.rngs();
        for name in &self.fields {
            let tensor = batch.tensor_mut(name)?;
            match tensor.dtype {
                Dtype::Float32 => self.add::<f32>(tensor.as_slice_mut()?, &mut rngs, add_four_f32),
                Dtype::Float64 => self.add::<f64>(tensor.as_slice_mut()?, &mut rngs, add_four),
                Dtype::Float16 => self.add::<f16>(tensor.as_slice_mut()?, &mut rngs, add_four),
                _ => self.add::<bf16>(tensor.as_slice_mut()?, &mut rngs, add_four),
            }
        }
        Ok(())
    }
}

impl Noise {
    #[inline(never)]
    fn add<T: Element>(
        &self,
        values: &mut [T],
        rngs: &mut [Rng],
        add_four: impl Fn(&mut [T; 4], [f64x2; 2]),
    ) {
        let std = self.std;
        let per_sample = (values.len() / rngs.len().max(1)).max(1);
        for (sample, rng) in values.chunks_mut(per_sample).zip(rngs) {
            // A copy, which can stay in a register.
            let (mut own, (fours, rest)) = (rng.clone(), sample.as_chunks_mut::<4>());
            for four in fours {
                add_four(four, self.normals.four(&mut own).map(|draws| draws * std));
            }
            *rng = own;
            rest.iter_mut()
                .for_each(|value| *value = T::from_f64(value.to_f64() + std * rng.normal()));
        }
    }
}

#[inline(always)]
fn add_four<T: Element>(values: &mut [T; 4], noise: [f64x2; 2]) {
    let noise = noise.map(f64x2::to_array);
    *values = std::array::from_fn(|at| T::from_f64(values[at].to_f64() + noise[at / 2][at % 2]));
}

#[cfg(not(target_arch = "wasm32"))]
use add_four as add_four_f32;

/// The component is built without the pass that would find these instructions.
#[cfg(target_arch = "wasm32")]
#[inline(always)]
fn add_four_f32(values: &mut [f32; 4], noise: [f64x2; 2]) {
    use std::arch::wasm32::{
        f32x4_demote_f64x2_zero, f64x2_add, f64x2_promote_low_f32x4, i64x2_shuffle,
    };
    let sum = |half, noise: f64x2| {
        f32x4_demote_f64x2_zero(f64x2_add(f64x2_promote_low_f32x4(half), bytemuck::cast(noise)))
    };
    let own = bytemuck::cast(*values);
    let [low, high] = [sum(own, noise[0]), sum(i64x2_shuffle::<1, 1>(own, own), noise[1])];
    *values = bytemuck::cast(i64x2_shuffle::<0, 2>(low, high));
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, Axis};

    use super::*;

    #[test]
    fn a_sample_gets_the_same_noise_in_any_batch() -> Result<()> {
        let noisy = |keys: &[u64]| -> Result<_> {
            let ones = Array2::<f64>::ones((keys.len(), 5000));
            let mut batch = Batch::new().with("x", ones).with_keys(keys.iter().copied());
            Noise { fields: vec!["x".into()], std: 0.5, ..Default::default() }
                .forward(&mut batch)?;
            Ok(batch.array::<f64>("x")?.to_owned())
        };
        let (pair, single) = (noisy(&[7, 8])?, noisy(&[8])?);
        assert_eq!(pair.index_axis(Axis(0), 1), single.index_axis(Axis(0), 0));
        assert_ne!(pair.index_axis(Axis(0), 0), single.index_axis(Axis(0), 0));
        assert!((pair.std(0.0) - 0.5).abs() < 0.01 && (pair.sum() / 1e4 - 1.0).abs() < 0.02);
        Ok(())
    }
}
