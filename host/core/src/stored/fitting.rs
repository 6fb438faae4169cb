//! Stored statistics in the place of fitted ones.

use std::collections::BTreeMap;

use super::{Measures, StatisticsFormat, StoredStatistics, quantile_name};
use crate::component::Request;
use crate::dataset::{ACTION_NAMES, STATE_NAMES};
use crate::{Error, FieldSchema, Quantile, Result, Summary, text};

/// The values of black and of white, as an image is stored and as it reaches a step.
#[derive(Clone, Copy)]
pub(crate) struct Units {
    pub stored: [f64; 2],
    pub delivered: [f64; 2],
}

impl Units {
    /// The factor and the offset that take a file's values to delivered ones. LeRobot has pictures
    /// from 0 to 1, and depths as they are stored.
    fn factor_and_offset(self, measures: &Measures) -> (f64, f64) {
        let passes_one = measures.get("max").into_iter().flatten().any(|&max| max > 1.0);
        let [black, white] = if passes_one { self.stored } else { [0.0, 1.0] };
        let factor = (self.delivered[1] - self.delivered[0]) / (white - black);
        (factor, self.delivered[0] - black * factor)
    }
}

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

    /// What a step that makes this request is given, for a field in the file's own units.
    #[doc(hidden)]
    pub fn answer(&self, field: &FieldSchema, request: &Request) -> Result<Summary> {
        self.summary(field, &request.quantiles(), None)
    }

    /// What a step that asks for these quantiles is given. A mean, deviation or bound that the
    /// file lacks is NaN. `units` are those of an image.
    pub(crate) fn summary(
        &self,
        field: &FieldSchema,
        levels: &[f64],
        units: Option<Units>,
    ) -> Result<Summary> {
        let refuse = |cause: String| Error::field(&self.origin, &field.name, cause);
        let measures = self.of(&field.name).ok_or_else(|| {
            let hint = text::suggest(&field.name, self.fields.keys().map(String::as_str));
            refuse(format!("it has no statistics here ({hint}); or set its normalize to \"none\""))
        })?;
        let (factor, offset) = units.map_or((1.0, 0.0), |units| units.factor_and_offset(measures));
        let shape = field.columns();
        let columns: usize = shape.iter().product();
        // openpi pads every robot's dimensions to its model's.
        let is_padding = |(name, all): (&String, &Vec<f64>)| {
            let is_blank = |value: &f64| value.abs() < 1e-6 || (name == "std" && *value == 1.0);
            name == "count" || all.iter().skip(columns).all(is_blank)
        };
        let may_be_longer = shape.len() == 1 && measures.iter().all(is_padding);
        let values =
            |name: &str| match (measures.get(name), if name == "std" { 0.0 } else { offset }) {
                (None, _) => Ok(None),
                (Some(all), offset)
                    if all.len() == columns || (may_be_longer && all.len() > columns) =>
                {
                    Ok(Some(Vec::from_iter(
                        all[..columns].iter().map(|value| value * factor + offset),
                    )))
                }
                // LeRobot pools all axes but the last.
                (Some(all), offset) if shape.len() == 2 && all.len() == shape[1] => Ok(Some(
                    all.iter().cycle().take(columns).map(|it| it * factor + offset).collect(),
                )),
                (Some(all), _) => Err(refuse(format!(
                    "its {name} has {} values, and it has {columns}",
                    all.len()
                ))),
            };
        let or_nan = |name| Ok::<_, Error>(values(name)?.unwrap_or(vec![f64::NAN; columns]));
        let quantiles = levels.iter().map(|&level| {
            let name = quantile_name(level);
            let values = values(&name)?.ok_or_else(|| refuse(format!("it has no {name}")))?;
            Ok(Quantile { level, values })
        });
        let count = measures.get("count").and_then(|count| count.first()).copied();
        Ok(Summary {
            used: vec![count.map_or(1, |count| count.max(1.0) as u64); columns],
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
