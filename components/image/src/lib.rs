//! Images as uint8 or as floats from 0 to 1, with their channels first or last.

mod axes;
mod values;

use std::collections::BTreeMap;

use serde::Deserialize;
use tensormill_sdk::prelude::*;

use values::{Range, rescale};

/// Converts each named field in its own way.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Image {
    fields: BTreeMap<String, Wanted>,
    #[serde(skip)]
    conversions: BTreeMap<String, Conversion>,
}

export_transform!(Image);

/// What is unset stays as it is stored.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Wanted {
    dtype: Option<Pixels>,
    channels: Option<Channels>,
    /// The stored values of black and of white.
    range: Option<[f64; 2]>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Pixels {
    Uint8,
    Float32,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Channels {
    First,
    Last,
}

struct Conversion {
    /// The values before and after, if they change.
    values: Option<(Range, Range)>,
    /// Where the channels go, if they move.
    moves_to: Option<Channels>,
}

impl Wanted {
    fn conversion(&self, field: &Field) -> Result<Conversion> {
        if field.shape.len() < 3 {
            return Err(Error::new("it is no image, since a frame has fewer than three axes"));
        }
        let [black, white] = match (self.range, field.dtype, self.dtype) {
            (Some(range), ..) => range,
            (None, Dtype::Uint16, _) => [0.0, 65_535.0],
            (None, Dtype::Uint8, _) | (None, _, None) => [0.0, 255.0],
            (None, dtype, _) => {
                return Err(Error::new(format!(
                    "it holds {dtype}, so state its image's range, such as 0 to 255 or 0 to 1"
                )));
            }
        };
        if !(white - black).is_normal() || white < black {
            return Err(Error::new(format!("the range {black} to {white} is empty")));
        }
        let stored = Range { dtype: field.dtype, black, white };
        let wanted = self.dtype.map(|pixels| match pixels {
            Pixels::Uint8 => Range { dtype: Dtype::Uint8, black: 0.0, white: 255.0 },
            Pixels::Float32 => Range { dtype: Dtype::Float32, black: 0.0, white: 1.0 },
        });
        let is_kept = |wanted: &Range| *wanted == stored && stored.dtype == Dtype::Uint8;
        let channels = if field.has_channels_first() { Channels::First } else { Channels::Last };
        Ok(Conversion {
            values: wanted.filter(|it| !is_kept(it)).map(|wanted| (stored, wanted)),
            moves_to: self.channels.filter(|&wanted| wanted != channels),
        })
    }
}

impl Image {
    /// The fields that change.
    fn conversions<'a>(&self, schema: &'a Schema) -> Result<Vec<(&'a Field, Conversion)>> {
        let mut all = Vec::new();
        for (name, wanted) in &self.fields {
            let field = schema.field(name)?;
            all.push((field, wanted.conversion(field).map_err(|error| error.in_field(name))?));
        }
        all.retain(|(_, it)| it.values.is_some() || it.moves_to.is_some());
        Ok(all)
    }
}

impl Transform for Image {
    fn describe(&self, schema: &Schema) -> Result<Description> {
        let mut description = Description::new(Scope::Frame).invertible();
        for (field, Conversion { values, moves_to }) in self.conversions(schema)? {
            let mut written = field.clone();
            written.dtype = values.map_or(field.dtype, |(_, wanted)| wanted.dtype);
            if let Some(place) = moves_to {
                axes::move_in_shape(&mut written.shape, place);
            }
            description = description.reads(field).writes(written);
        }
        Ok(description)
    }

    fn prepare(&mut self, schema: &Schema, _: Vec<Summary>) -> Result<()> {
        let conversions = self.conversions(schema)?.into_iter();
        self.conversions = conversions.map(|(field, it)| (field.name.clone(), it)).collect();
        Ok(())
    }

    fn forward(&self, batch: &mut Batch) -> Result<()> {
        for (name, tensor) in batch.tensors_mut() {
            let Some(Conversion { values, moves_to }) = self.conversions.get(name) else {
                continue;
            };
            moves_to.iter().for_each(|&place| axes::move_channels(tensor, place));
            if let Some((stored, wanted)) = values {
                stored.check(tensor).map_err(|error| error.in_field(name))?;
                rescale(tensor, stored, wanted)?;
            }
        }
        Ok(())
    }

    fn inverse(&self, batch: &mut Batch) -> Result<()> {
        for (name, tensor) in batch.tensors_mut() {
            let Some(Conversion { values, moves_to }) = self.conversions.get(name) else {
                continue;
            };
            values.iter().try_for_each(|(stored, wanted)| rescale(tensor, wanted, stored))?;
            match moves_to {
                Some(Channels::First) => axes::move_channels(tensor, Channels::Last),
                Some(Channels::Last) => axes::move_channels(tensor, Channels::First),
                None => {}
            }
        }
        Ok(())
    }
}
