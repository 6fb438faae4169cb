//! The fields that a mixture's batches have, and putting each source's samples into them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::pipeline::{Tensors, Ticket};
use crate::recipe::Recipe;
use crate::schema::find;
use crate::spares::{Spares, Storage};
use crate::{Batch, DType, Error, Field, FieldSchema, Result, Tensor, Texts, text, try_zeros};

/// The field that holds the number of each sample's source.
pub const SOURCE: &str = "source";

/// Where one source gets a field of the mixture from.
#[derive(Clone)]
enum Filling {
    /// From its own field of that name, whose rows may be narrower.
    Own(FieldSchema),
    /// These bytes stand in every sample.
    Constant(Vec<u8>),
    Zeros,
}

/// The fields of a mixture's batches.
#[derive(Clone)]
pub struct Layout {
    schema: Arc<[FieldSchema]>,
    /// For each field, its filling in each source.
    fillings: Vec<Vec<Filling>>,
    spares: Vec<Arc<Spares>>,
}

/// Each source's name and fields.
type Sources<'a> = [(&'a str, &'a [FieldSchema])];

pub(super) fn lacks_camera(source: &str, camera: &str) -> Error {
    Error::usage(format!(
        "source '{source}' lacks the camera '{camera}'; rename one of its own to that, or set \
         absent_cameras = \"zeros\""
    ))
}

fn plain(name: String, dtype: DType, shape: Vec<usize>) -> FieldSchema {
    FieldSchema { name, dtype, shape, steps: None, anchor: Some(0) }
}

/// The one type and shape that a field gets.
fn common_field(name: &str, sources: &Sources<'_>, width: Option<usize>) -> Result<FieldSchema> {
    let mut all = sources.iter().filter_map(|(source, fields)| Some((source, find(fields, name)?)));
    let unknown = || {
        let hint = text::suggest(name, sources[0].1.iter().map(|it| it.name.as_str()));
        Error::usage(format!("widths: the batch has no field '{name}'; {hint}"))
    };
    let (first_source, first) = all.clone().next().ok_or_else(unknown)?;
    let mut common =
        FieldSchema { shape: width.map_or(first.shape.clone(), |it| vec![it]), ..first.clone() };
    all.try_for_each(|(source, own)| {
        let differs = |advice: &str| {
            Err(Error::usage(format!(
                "field '{name}' is {first} in source '{first_source}' and {own} in source '{source}'; {advice}"
            )))
        };
        match (width, &own.shape[..]) {
            (Some(width), &[own]) if own <= width && common.frame_bytes() as u64 <= Field::MAX_FRAME_BYTES => {}
            (Some(width), _) => {
                let cause = format!("field '{name}' is {own} in source '{source}', and cannot be padded to {width}");
                return Err(Error::usage(cause));
            }
            (None, shape) if shape == common.shape => {}
            (None, [_]) => return differs("pad it with `widths`"),
            (None, [_, _, _]) => return differs("give the images one size and order of axes"),
            (None, _) => return differs("leave it out"),
        }
        if own.steps != common.steps {
            return differs("a window in seconds needs a step that suits every rate, as in 0:1:0.1s");
        }
        common.dtype = match (common.dtype, own.dtype) {
            (a, b) if a == b => a,
            _ if own.shape.len() >= 3 => return differs("give the images one dtype"),
            (a, b) if a.is_float() && b.is_float() => DType::Float32,
            (a, b) if [a, b].iter().all(|it| !it.is_float() && *it != DType::Bool) => DType::Int64,
            _ => return differs("leave it out, or normalize it"),
        };
        Ok(())
    })?;
    Ok(common)
}

impl Layout {
    /// Finds the fields for some sources' outputs, or says why they cannot share a batch.
    pub fn new(sources: Vec<(&str, &[FieldSchema])>, recipe: &Recipe) -> Result<Self> {
        let all = || sources.iter().flat_map(|(_, fields)| fields.iter());
        let cameras =
            BTreeSet::from_iter(all().filter(|it| it.shape.len() >= 3).map(|it| it.name.as_str()));
        let each = |filling: &dyn Fn(usize, &[FieldSchema]) -> Filling| {
            Vec::from_iter(sources.iter().enumerate().map(|(at, (_, fields))| filling(at, fields)))
        };
        let number = each(&|at, _| Filling::Constant((at as i64).to_le_bytes().into()));
        let mut fields = vec![(plain(SOURCE.into(), DType::Int64, Vec::new()), number)];
        for name in BTreeSet::from_iter(all().map(|it| &it.name).chain(recipe.widths.keys())) {
            let width = recipe.widths.get(name).copied();
            let common = common_field(name, &sources, width)?;
            let is_pad = name.strip_suffix("_is_pad").is_some_and(|it| cameras.contains(it));
            let is_camera = cameras.contains(name.as_str());
            let absent = match sources.iter().find(|(_, fields)| find(fields, name).is_none()) {
                _ if is_pad => Filling::Constant(vec![1; common.sample_bytes()]),
                Some((source, _)) if !is_camera => {
                    return Err(Error::usage(format!(
                        "source '{source}' lacks field '{name}'; rename one of its own to that"
                    )));
                }
                Some((source, _)) if recipe.absent_cameras.is_none() => {
                    return Err(lacks_camera(source, name));
                }
                _ => Filling::Zeros,
            };
            fields.push((
                common,
                each(&|_, own| find(own, name).cloned().map_or(absent.clone(), Filling::Own)),
            ));
            if width.is_some() || (is_camera && recipe.absent_cameras.is_some()) {
                let mask = each(&|_, own| {
                    let real = find(own, name)
                        .map_or(0, |it| if width.is_some() { it.shape[0] } else { 1 });
                    Filling::Constant(
                        (0..width.unwrap_or(1)).map(|at| u8::from(at < real)).collect(),
                    )
                });
                fields.push((
                    plain(format!("{name}_mask"), DType::Bool, width.into_iter().collect()),
                    mask,
                ));
            }
        }
        fields.sort_by(|a, b| a.0.name.cmp(&b.0.name));
        if let Some([(field, _), _]) = fields.array_windows().find(|[a, b]| a.0.name == b.0.name) {
            return Err(Error::usage(format!(
                "a mixture adds the field '{}', so rename the sources'",
                field.name
            )));
        }
        let (schema, fillings): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
        Ok(Self {
            spares: schema.iter().map(|_| Arc::default()).collect(),
            schema: schema.into(),
            fillings,
        })
    }

    /// The fields, in name order.
    pub fn schema(&self) -> &[FieldSchema] {
        &self.schema
    }

    pub(super) fn bytes(&self, samples: usize) -> usize {
        self.schema
            .iter()
            .map(|it| it.sample_bytes().saturating_mul(samples))
            .fold(0, usize::saturating_add)
    }

    /// Starts batches of these sizes.
    pub(super) fn start(&self, sizes: &[usize], texts: BTreeSet<&str>) -> Result<Assembly<'_>> {
        let batch = |&samples: &usize| {
            let fields = self.schema.iter().zip(&self.spares);
            let memory = fields
                .map(|(field, spares)| spares.take(field.sample_bytes().saturating_mul(samples)));
            let texts =
                texts.iter().map(|&name| (name.into(), vec![Arc::from(""); samples])).collect();
            Ok(Unfinished { fields: memory.collect::<Result<_>>()?, texts, ids: vec![0; samples] })
        };
        Ok(Assembly { layout: self, batches: sizes.iter().map(batch).collect::<Result<_>>()? })
    }

    /// Makes what one source's steps have given into what training fed: padded, with the masks, and
    /// with zeros for the cameras that the source lacks.
    pub fn conform(&self, source: usize, tensors: Tensors) -> Result<Tensors> {
        let columns = || self.schema.iter().zip(self.fillings.iter().map(|it| &it[source]));
        let mut given = BTreeMap::new();
        for (field, filling) in columns() {
            let (Filling::Own(own), Some(tensor)) = (filling, tensors.get(&field.name)) else {
                continue;
            };
            let leading = &tensor.shape()[..tensor.shape().len().saturating_sub(own.shape.len())];
            let (tensor, shape) =
                (converted(tensor, field.dtype)?, [leading, &field.shape].concat());
            let mut bytes = try_zeros(crate::byte_len(field.dtype, &shape).unwrap_or(usize::MAX))?;
            copy_rows(tensor.bytes(), &mut bytes, own, field);
            let batch =
                leading[..leading.len().saturating_sub(own.steps.is_some().into())].to_vec();
            given.insert(
                field.name.as_str(),
                (Tensor::from_bytes(field.dtype, shape, bytes)?, batch),
            );
        }
        // An action alone is no observation, and needs no camera beside it.
        let observed = given.iter().find(|(name, _)| !crate::ACTION_NAMES.contains(name));
        let (observed, mut conformed) = (observed.map(|(_, (_, batch))| batch), Tensors::new());
        for (field, filling) in columns().filter(|(field, _)| field.name != SOURCE) {
            let masked = field.name.strip_suffix("_mask");
            let (batch, sample) = match filling {
                Filling::Own(_) => continue,
                Filling::Zeros => (observed, vec![0; field.sample_bytes()]),
                Filling::Constant(_) if masked.is_none() => continue,
                Filling::Constant(mask) if mask == &[0] => (observed, mask.clone()),
                Filling::Constant(mask) => {
                    (masked.and_then(|it| Some(&given.get(it)?.1)), mask.clone())
                }
            };
            let Some(batch) = batch else { continue };
            let (shape, count) =
                ([batch, &field.batch_shape(1)[1..]].concat(), batch.iter().product());
            conformed.insert(
                field.name.clone(),
                Tensor::from_bytes(field.dtype, shape, sample.repeat(count))?,
            );
        }
        conformed.extend(given.into_iter().map(|(name, (tensor, _))| (name.into(), tensor)));
        Ok(conformed)
    }

    /// Takes a model's fields back to what one source's steps gave. What was added is left out.
    pub fn unconform(&self, source: usize, mut tensors: Tensors) -> Result<Tensors> {
        for (field, fillings) in self.schema.iter().zip(&self.fillings) {
            let (Some(tensor), Filling::Own(own)) =
                (tensors.remove(&field.name), &fillings[source])
            else {
                continue;
            };
            let Some(leading) = tensor
                .shape()
                .strip_suffix(&field.shape[..])
                .filter(|_| tensor.dtype() == field.dtype)
            else {
                tensors.insert(field.name.clone(), tensor);
                continue;
            };
            let shape = [leading, &own.shape].concat();
            let mut bytes = try_zeros(crate::byte_len(own.dtype, &shape).unwrap_or(usize::MAX))?;
            copy_rows(converted(&tensor, own.dtype)?.bytes(), &mut bytes, field, own);
            tensors.insert(field.name.clone(), Tensor::from_bytes(own.dtype, shape, bytes)?);
        }
        Ok(tensors)
    }
}

fn converted(tensor: &Tensor, dtype: DType) -> Result<std::borrow::Cow<'_, Tensor>> {
    let (shape, values) = (tensor.shape(), || tensor.to_f64().into_iter());
    Ok(std::borrow::Cow::Owned(match dtype {
        DType::Float32 if tensor.dtype() != dtype => {
            Tensor::from_slice(shape, &Vec::from_iter(values().map(|it| it as f32)))?
        }
        DType::Float64 if tensor.dtype() != dtype => {
            Tensor::from_slice(shape, &Vec::from_iter(values()))?
        }
        DType::Int64 if tensor.dtype() != dtype => {
            Tensor::from_slice(shape, &Vec::from_iter(values().map(|it| it as i64)))?
        }
        _ if tensor.dtype() == dtype => return Ok(std::borrow::Cow::Borrowed(tensor)),
        _ => return Err(Error::usage(format!("{} cannot become {dtype}", tensor.dtype()))),
    }))
}

/// Copies frames of `old`'s shape into frames of `new`'s, cut or padded with zeros. Both hold
/// values of `new`'s type.
fn copy_rows(from: &[u8], to: &mut [u8], old: &FieldSchema, new: &FieldSchema) {
    if from.len() == to.len() {
        return to.copy_from_slice(from);
    }
    let [old, new] =
        [old, new].map(|it| (it.shape.iter().product::<usize>() * new.dtype.size()).max(1));
    to.fill(0);
    for (from, to) in from.chunks_exact(old).zip(to.chunks_exact_mut(new)) {
        to[..old.min(new)].copy_from_slice(&from[..old.min(new)]);
    }
}

struct Unfinished {
    fields: Vec<Storage>,
    texts: Texts,
    ids: Vec<u64>,
}

/// Batches that are being filled. Every sample must be added once, since their memory is reused.
pub(super) struct Assembly<'a> {
    layout: &'a Layout,
    batches: Vec<Unfinished>,
}

impl Assembly<'_> {
    /// Adds one source's samples, each to a batch and a place in it.
    pub fn add(&mut self, source: usize, own: Batch, places: &[[u32; 2]]) -> Result<()> {
        let places = || places.iter().map(|it| it.map(|it| it as usize)).enumerate();
        let Layout { schema, fillings, .. } = self.layout;
        for (column, (field, fillings)) in schema.iter().zip(fillings).enumerate() {
            let values = own.get(&field.name).map(|it| converted(it, field.dtype)).transpose()?;
            let (values, size) =
                (values.as_ref().map_or(&[][..], |it| it.bytes()), field.sample_bytes());
            let own_size = values.len() / own.samples().max(1);
            for (sample, [batch, place]) in places() {
                let to = &mut self.batches[batch].fields[column].bytes[place * size..][..size];
                match &fillings[source] {
                    Filling::Own(_) if own_size == size => {
                        to.copy_from_slice(&values[sample * size..][..size]);
                    }
                    Filling::Own(own) => {
                        copy_rows(&values[sample * own_size..][..own_size], to, own, field)
                    }
                    Filling::Constant(bytes) => to.copy_from_slice(bytes),
                    Filling::Zeros => to.fill(0),
                }
            }
        }
        for (sample, [batch, place]) in places() {
            let Unfinished { texts, ids, .. } = &mut self.batches[batch];
            ids[place] = own.ids()[sample];
            for (name, all) in texts {
                own.texts().get(name).iter().for_each(|own| all[place] = own[sample].clone());
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Vec<Batch>> {
        let schema = &self.layout.schema;
        let finished = |Unfinished { fields, texts, ids }| {
            let tensor = |(it, memory): (&FieldSchema, _)| {
                Tensor::from_storage(it.dtype, it.batch_shape(ids.len()), memory)
            };
            let tensors = schema.iter().zip(fields).map(tensor).collect::<Result<_>>()?;
            Ok(Batch { schema: schema.clone(), tensors, texts, ticket: Ticket::of_ids(ids) })
        };
        self.batches.into_iter().map(finished).collect()
    }
}
