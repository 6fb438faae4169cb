//! Gaussian noise that depends only on the seed, the epoch and the sample.

mod normals;

use serde::Deserialize;
use tensormill_sdk::prelude::*;
use tensormill_sdk::{Element, with_element};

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
            with_element!(tensor.dtype, T => self.add::<T>(tensor.as_slice_mut()?, &mut rngs));
        }
        Ok(())
    }
}

impl Noise {
    #[inline(never)]
    fn add<T: Element>(&self, values: &mut [T], rngs: &mut [Rng]) {
        let std = self.std;
        let noisy = |value: T, draw: f64| T::from_f64(value.to_f64() + std * draw);
        let per_sample = (values.len() / rngs.len().max(1)).max(1);
        for (sample, rng) in values.chunks_mut(per_sample).zip(rngs) {
            // A copy, which can stay in a register.
            let (mut own, (fours, rest)) = (rng.clone(), sample.as_chunks_mut::<4>());
            for four in fours {
                let draws = self.normals.four(&mut own);
                *four = std::array::from_fn(|at| noisy(four[at], draws[at]));
            }
            *rng = own;
            rest.iter_mut().for_each(|value| *value = noisy(*value, rng.normal()));
        }
    }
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
