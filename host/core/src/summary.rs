//! A field's statistics.

use serde::{Deserialize, Serialize};

use crate::{FieldSchema, quantile_name};

/// A field's statistics. Each list has one entry per column, and NaN where `used` is 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// The shape that the columns form: the frame's, or for an image its channels.
    pub shape: Vec<usize>,
    /// The cells that were used.
    pub used: Vec<u64>,
    /// The cells left out for being NaN or infinite.
    pub non_finite: Vec<u64>,
    /// The cells that a mask left out.
    pub masked: Vec<u64>,
    /// The mean.
    #[serde(with = "any_float")]
    pub mean: Vec<f64>,
    /// The population standard deviation.
    #[serde(with = "any_float")]
    pub std: Vec<f64>,
    /// The smallest value.
    #[serde(with = "any_float")]
    pub min: Vec<f64>,
    /// The largest value.
    #[serde(with = "any_float")]
    pub max: Vec<f64>,
    /// The quantiles that were asked for, in that order.
    pub quantiles: Vec<Quantile>,
}

/// One exact quantile of every column, by NumPy's `linear` rule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quantile {
    /// From 0 to 1.
    pub level: f64,
    /// One value per column.
    #[serde(with = "any_float")]
    pub values: Vec<f64>,
}

impl Summary {
    /// Each list of values under its name, such as `mean` or `q01`.
    pub fn measures(&self) -> Vec<(String, &[f64])> {
        let Self { mean, std, min, max, quantiles, .. } = self;
        let moments = [("mean", mean), ("std", std), ("min", min), ("max", max)];
        let quantiles = quantiles.iter().map(|it| (quantile_name(it.level), &it.values[..]));
        moments.into_iter().map(|(name, it)| (name.into(), &it[..])).chain(quantiles).collect()
    }

    /// Whether the shape broadcasts against the field's, and every list has that many entries.
    #[doc(hidden)]
    pub fn fits(&self, field: &FieldSchema) -> bool {
        let mut axes = self.shape.iter().rev().zip(field.shape.iter().rev());
        if self.shape.len() > field.shape.len() || !axes.all(|(&own, &of)| own == 1 || own == of) {
            return false;
        }
        let counts = [&self.used, &self.non_finite, &self.masked].map(Vec::len);
        let values = [&self.mean, &self.std, &self.min, &self.max].map(Vec::len);
        let quantiles = self.quantiles.iter().map(|quantile| quantile.values.len());
        let columns: usize = self.shape.iter().product();
        counts.into_iter().chain(values).chain(quantiles).all(|len| len == columns)
    }
}

/// JSON has no NaN or infinity, so those are kept as strings.
mod any_float {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Float {
        Finite(f64),
        Other(String),
    }

    pub fn serialize<S: Serializer>(values: &[f64], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(values.iter().map(|&value| match value.is_finite() {
            true => Float::Finite(value),
            false => Float::Other(value.to_string()),
        }))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<f64>, D::Error> {
        let values = Vec::deserialize(deserializer)?.into_iter().map(|value| match value {
            Float::Finite(value) => Ok(value),
            Float::Other(name) => name.parse().map_err(de::Error::custom),
        });
        values.collect()
    }
}
