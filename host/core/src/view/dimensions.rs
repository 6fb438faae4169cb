//! Fields that are made of other fields' dimensions.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{AbsentChunks, Dataset, Error, Field, FrameReader, Result, text};

/// One dimension of a vector.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a dimension is a name, or a number from 0")]
pub enum Dimension {
    /// Its place.
    At(usize),
    /// The name that the dataset gives it.
    Named(String),
}

/// Some vectors, each with the dimensions that are taken from it.
struct Picked(Vec<(Field, Vec<usize>)>);

impl FrameReader for Picked {
    fn read(&self, frames: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let read = self.0.iter().map(|(field, _)| field.read(frames.clone()));
        let read = read.collect::<Result<Vec<_>>>()?;
        for row in 0..(frames.end - frames.start) as usize {
            for ((field, dimensions), values) in self.0.iter().zip(&read) {
                let (row, size) =
                    (&values.bytes()[row * field.frame_bytes()..], field.dtype().size());
                dimensions.iter().for_each(|at| out.extend_from_slice(&row[at * size..][..size]));
            }
        }
        Ok(())
    }

    fn chunk_frames(&self) -> u64 {
        self.0.iter().map(|(field, _)| field.reader().chunk_frames()).max().unwrap_or(1)
    }

    fn absent_chunks(&self) -> Result<Option<AbsentChunks>> {
        self.0.iter().find_map(|(field, _)| field.reader().absent_chunks().transpose()).transpose()
    }
}

/// The field that an entry of GR00T's `modality.json` stands for, or is cut from.
pub fn modality_field(section: &str, name: &str, entry: &Value) -> String {
    match (entry["original_key"].as_str(), section) {
        (Some(field), _) => field.into(),
        (None, "state") => "observation.state".into(),
        (None, "video") => format!("observation.images.{name}"),
        (None, "annotation") => format!("annotation.{name}"),
        (None, other) => other.into(),
    }
}

impl Dataset {
    /// A field of vectors or of numbers, and its width.
    fn vector(&self, name: &str) -> Result<(&Field, usize)> {
        let field = self.field(name)?;
        self.check_length(field)?;
        match *field.shape() {
            [] => Ok((field, 1)),
            [width] => Ok((field, width)),
            _ => Err(field.error(format!("it is {}, and no vector", field.schema()))),
        }
    }

    pub(super) fn sliced(&self, name: &str, of: &str, dimensions: &[Dimension]) -> Result<Self> {
        let (field, width) = self.vector(of)?;
        let names = self.metadata().names.get(of).map_or(&[][..], Vec::as_slice);
        let place = |dimension: &Dimension| match dimension {
            &Dimension::At(at) if at < width => Ok(at),
            Dimension::At(at) => Err(format!("it has no dimension {at} among {width}")),
            Dimension::Named(_) if names.is_empty() => Err("its dimensions have no names".into()),
            Dimension::Named(name) => {
                match Vec::from_iter((0..names.len()).filter(|&at| names[at] == *name))[..] {
                    [at] => Ok(at),
                    [] => Err(format!(
                        "it has no dimension '{name}'; {}",
                        text::suggest(name, names.iter().map(String::as_str))
                    )),
                    _ => Err(format!("several of its dimensions are named '{name}'")),
                }
            }
        };
        let places = dimensions.iter().map(place).collect::<Result<_, String>>();
        self.picked(name, vec![(field.clone(), places.map_err(|cause| field.error(cause))?)])
    }

    pub(super) fn joined(&self, name: &str, fields: &[String]) -> Result<Self> {
        let whole =
            |name: &String| self.vector(name).map(|(it, width)| (it.clone(), (0..width).collect()));
        self.picked(name, fields.iter().map(whole).collect::<Result<_>>()?)
    }

    fn picked(&self, name: &str, parts: Vec<(Field, Vec<usize>)>) -> Result<Self> {
        let width: usize = parts.iter().map(|(_, dimensions)| dimensions.len()).sum();
        let Some((first, _)) = parts.first().filter(|_| width > 0) else {
            return Err(Error::usage(format!("field '{name}' would have no dimension")));
        };
        let dtype = first.dtype();
        if let Some((other, _)) = parts.iter().find(|(it, _)| it.dtype() != dtype) {
            let cause = format!("it holds {}, and '{}' holds {dtype}", other.dtype(), first.name());
            return Err(other.error(format!("{cause}, so they cannot be joined")));
        }
        let names = parts.iter().flat_map(|(field, dimensions)| {
            let names = self.metadata().names.get(field.name());
            let own = field.shape().is_empty().then(|| field.name().to_owned());
            dimensions
                .iter()
                .map(move |&at| names.and_then(|it| it.get(at).cloned()).or(own.clone()))
        });
        let (names, shape) = (names.collect(), [self.frames(), width as u64]);
        self.with_field(
            Field::new(self.origin(), name, dtype, &shape, Arc::new(Picked(parts)))?,
            names,
        )
    }

    pub(super) fn with_modality(&self) -> Result<Self> {
        const FILE: &str = "meta/modality.json";
        let catalog = self.metadata().catalog.as_ref();
        let modality = catalog.map(|catalog| catalog.modality()).transpose()?.flatten();
        let modality =
            modality.ok_or_else(|| Error::file(self.origin(), format!("it has no {FILE}")))?;
        let mut view = self.clone();
        for section in ["state", "action"] {
            for (group, entry) in modality[section].as_object().into_iter().flatten() {
                let (name, field) =
                    (format!("{section}.{group}"), modality_field(section, group, entry));
                let width = self.vector(&field)?.1 as u64;
                let bounds = entry["start"].as_u64().zip(entry["end"].as_u64());
                let (start, end) = bounds
                    .filter(|&(start, end)| start < end && end <= width)
                    .ok_or_else(|| {
                        let cause = format!(
                            "{FILE}: '{name}' has no start and end within {width} dimensions"
                        );
                        Error::file(self.origin(), cause)
                    })?;
                let dimensions = Vec::from_iter((start as usize..end as usize).map(Dimension::At));
                view = view.sliced(&name, &field, &dimensions)?;
            }
        }
        Ok(view)
    }
}
