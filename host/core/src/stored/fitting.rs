//! Stored statistics in the place of fitted ones.

use std::collections::BTreeMap;

use super::{Measures, StatisticsFormat, StoredStatistics, quantile_name};
use crate::dataset::{ACTION_NAMES, STATE_NAMES};
use crate::{DType, Error, FieldSchema, Quantile, Result, Summary, text};

impl StoredStatistics {
    /// ImageNet's mean and deviation, over a range of 0 to 1, as one field's statistics.
    pub(crate) fn imagenet(field: &str) -> Self {
        let measures = [
            ("mean", [0.485, 0.456, 0.406]),
            ("std", [0.229, 0.224, 0.225]),
            ("min", [0.0; 3]),
            ("max", [1.0; 3]),
        ];
        let measures = measures.map(|(name, values)| (name.into(), values.into())).into();
        let fields = BTreeMap::from([(field.into(), measures)]);
        Self { origin: "ImageNet's statistics".into(), format: StatisticsFormat::LeRobot, fields }
    }

    /// A field's measures. The state and the action are found under any of their usual names.
    pub fn of(&self, field: &str) -> Option<&Measures> {
        let usual = [&STATE_NAMES[..], &ACTION_NAMES].into_iter().find(|it| it.contains(&field));
        let mut names = [field].into_iter().chain(usual.into_iter().flatten().copied());
        names.find_map(|name| self.fields.get(name))
    }

    /// What a step that asks for these quantiles is given. A mean, deviation or bound that the
    /// file lacks is NaN. `is_scaled` says that a float image is known to run from 0 to 1.
    pub(crate) fn summary(
        &self,
        field: &FieldSchema,
        levels: &[f64],
        is_scaled: bool,
    ) -> Result<Summary> {
        let refuse = |cause: String| Error::field(&self.origin, &field.name, cause);
        let measures = self.of(&field.name).ok_or_else(|| {
            let hint = text::suggest(&field.name, self.fields.keys().map(String::as_str));
            refuse(format!("it has no statistics here ({hint}); or set its normalize to \"none\""))
        })?;
        let scale = match field.dtype {
            _ if field.shape.len() < 3 || self.format == StatisticsFormat::OpenPi => 1.0,
            DType::UInt8 => 255.0,
            _ if is_scaled => 1.0,
            _ => {
                return Err(refuse(
                    "its statistics are over values from 0 to 1, so give it an `image` with its \
                     range and dtype = \"float32\""
                        .into(),
                ));
            }
        };
        let shape = field.columns();
        let columns: usize = shape.iter().product();
        // openpi pads every robot's dimensions to its model's.
        let may_be_longer = self.format == StatisticsFormat::OpenPi && shape.len() == 1;
        let values = |name: &str| match measures.get(name) {
            None => Ok(None),
            Some(all) if all.len() == columns || (may_be_longer && all.len() > columns) => {
                Ok(Some(Vec::from_iter(all[..columns].iter().map(|value| value * scale))))
            }
            Some(all) => {
                Err(refuse(format!("its {name} has {} values, and it has {columns}", all.len())))
            }
        };
        let or_nan = |name| Ok::<_, Error>(values(name)?.unwrap_or(vec![f64::NAN; columns]));
        let quantiles = levels.iter().map(|&level| {
            let name = quantile_name(level);
            let values = values(&name)?.ok_or_else(|| refuse(format!("it has no {name}")))?;
            Ok(Quantile { level, values })
        });
        let count = measures.get("count").and_then(|count| count.first()).copied();
        Ok(Summary {
            count: vec![count.map_or(1, |count| count.max(1.0) as u64); columns],
            non_finite: vec![0; columns],
            masked: vec![0; columns],
            mean: or_nan("mean")?,
            std: or_nan("std")?,
            min: or_nan("min")?,
            max: or_nan("max")?,
            quantiles: quantiles.collect::<Result<_>>()?,
            shape,
        })
    }
}
