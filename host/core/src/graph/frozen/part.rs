//! One of a step's tensors, as it is split into its sources and joined from them.

use super::{Fitted, ORIGIN};
use crate::cpu::copy_rows;
use crate::graph::prepared::{Form, Prepared};
use crate::graph::rows::rows;
use crate::graph::{Group, Values};
use crate::pipeline::Tensors;
use crate::{DType, Error, Field, FieldSchema, Result, Tensor, byte_len, float16, try_zeros};

/// A tensor of a step, with all that makes it from raw arrays.
pub struct Part {
    pub group: Group,
    form: Form,
    pub fitted: Vec<Fitted>,
    /// The shape of each source's chosen channels.
    shapes: Vec<Vec<usize>>,
}

pub fn schema(name: &str, values: Values, shape: &[usize]) -> FieldSchema {
    let dtype = if values == Values::Int64 { DType::Int64 } else { DType::Float32 };
    FieldSchema { name: name.into(), dtype, shape: shape.into(), steps: None, anchor: Some(0) }
}

/// The axes of a tensor in front of its rows.
pub fn leading<'a>(name: &str, tensor: &'a Tensor, row: &[usize]) -> Result<&'a [usize]> {
    let shape = tensor.shape();
    let misfit =
        || Error::usage(format!("'{name}' has the shape {shape:?}, which must end in {row:?}"));
    shape.strip_suffix(row).ok_or_else(misfit)
}

/// A tensor as a field of rows.
pub fn flat(name: &str, tensor: &Tensor, row: &[usize]) -> Result<Field> {
    let count = leading(name, tensor, row)?.iter().product();
    Field::from_tensor(ORIGIN, name, tensor.clone().reshape([&[count], row].concat())?)
}

impl Part {
    pub fn new(group: Group, form: Form, fitted: Vec<Fitted>) -> Result<Self> {
        let shapes = group.sources.iter().zip(&fitted).map(|(source, it)| {
            let none =
                Tensor::from_bytes(DType::Float32, [&[0], &it.row[..]].concat(), Vec::new())?;
            let none = Field::from_tensor(ORIGIN, &source.array, none)?;
            let chosen = rows(ORIGIN, &none, false, source.channels.as_ref(), group.dtype)?;
            let own = [schema(&source.array, Values::Float32, chosen.shape())];
            let is_own = |fields: &[FieldSchema]| {
                fields.iter().map(|it| (&it.name, it.dtype, &it.shape)).eq([(
                    &own[0].name,
                    chosen.dtype(),
                    &own[0].shape,
                )])
            };
            match it.chain.as_ref().is_none_or(|it| is_own(it.inputs()) && is_own(it.outputs())) {
                true => Ok(chosen.shape().to_vec()),
                false => Err(none.error("its normalization does not keep its shape and type")),
            }
        });
        Ok(Self { shapes: shapes.collect::<Result<_>>()?, group, form, fitted })
    }

    pub fn row(&self) -> Vec<usize> {
        match &self.shapes[..] {
            [only] => only.clone(),
            all => vec![all.iter().map(|it| it.iter().product::<usize>()).sum()],
        }
    }

    /// Each source's rows, out of a tensor of the group's own shape.
    pub fn split(&self, tensor: &Tensor) -> Result<Vec<Tensor>> {
        let whole = flat(&self.group.name, tensor, &self.row())?;
        let whole = rows(ORIGIN, &whole, false, None, self.group.dtype)?;
        let (count, width, mut first) = (whole.frames() as usize, whole.frame_bytes(), 0);
        let (dtype, whole) = (whole.dtype(), whole.read_all()?);
        let parts = self.shapes.iter().map(|shape| {
            let len = dtype.size() * shape.iter().product::<usize>();
            let mut bytes = try_zeros(count * len)?;
            copy_rows(
                whole.bytes(),
                (0..count).map(|row| row * width + first),
                len,
                &mut bytes,
                len,
            );
            first += len;
            Tensor::from_bytes(dtype, [&[count], &shape[..]].concat(), bytes)
        });
        parts.collect()
    }

    /// Joins each source's rows. `row_of(source, cell)` is the source's row for a cell of `axes`.
    pub fn join(
        &self,
        parts: &[Tensor],
        axes: &[usize],
        row_of: impl Fn(usize, usize) -> usize,
    ) -> Result<Tensor> {
        let (dtype, shape) = (parts[0].dtype(), [axes, &self.row()].concat());
        let mut bytes = try_zeros(byte_len(dtype, &shape).unwrap_or(usize::MAX))?;
        let (width, mut first) = (dtype.size() * self.row().iter().product::<usize>(), 0);
        for (at, (part, own)) in parts.iter().zip(&self.shapes).enumerate() {
            let len = dtype.size() * own.iter().product::<usize>();
            let offsets = (0..axes.iter().product()).map(|cell| row_of(at, cell) * len);
            copy_rows(
                part.bytes(),
                offsets,
                len,
                bytes.get_mut(first..).unwrap_or_default(),
                width,
            );
            first += len;
        }
        Tensor::from_bytes(dtype, shape, bytes)
    }

    /// The group, and its mask if it has one, from each source's rows and their mask.
    pub fn prepare(
        &self,
        sources: &[(Field, Option<Field>)],
        axes: &[usize],
        row_of: impl Fn(usize, usize) -> usize,
    ) -> Result<Tensors> {
        let made = |form: Form| {
            let each = sources.iter().zip(&self.fitted).map(|((rows, mask), fitted)| {
                let chain = fitted.chain.clone().filter(|_| form != Form::Observed);
                let prepared =
                    Prepared { mask: mask.clone(), chain, ..Prepared::new(rows.clone(), form) };
                let values = prepared.field(ORIGIN)?.read_all()?;
                let too_large = |value| {
                    rows.error(format!("it gives {value}, and training kept it as float16"))
                };
                if !fitted.is_half {
                    return Ok(values);
                }
                float16::first_misfit(values.as_slice()?, false)
                    .map_or(Ok(()), |it| Err(too_large(it)))?;
                float16::widen(&float16::narrow(&values)?)
            });
            self.join(&each.collect::<Result<Vec<_>>>()?, axes, &row_of)
        };
        let mut tensors = Tensors::from([(self.group.name.clone(), made(self.form)?)]);
        if let Some(name) = self.group.observed() {
            tensors.insert(name, made(Form::Observed)?);
        }
        Ok(tensors)
    }
}
