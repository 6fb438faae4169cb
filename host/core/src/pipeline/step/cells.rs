//! Between the host's tensors and the cells that a packed transform takes and returns.

use super::Tensors;
use crate::component::{Cells, Layout, Port};
use crate::{DType, FieldSchema, Result, Tensor, byte_len, text, try_zeros};

/// Far beyond any prompt, and small enough that a batch's texts need no budget.
const MOST_TEXT_BYTES: u64 = 64_000;

impl Port {
    /// The samples in a tensor, or `Some(None)` if it is one sample with no batch axis. `None` if
    /// the tensor does not fit.
    pub(super) fn samples_in(&self, tensor: &Tensor) -> Option<Option<usize>> {
        let FieldSchema { dtype, shape, steps, .. } = &self.field;
        let leading = match (self.layout, steps) {
            (Layout::Text, _) => tensor.shape().split_last()?.1,
            (_, Some(steps)) => tensor.shape().strip_suffix(&shape[..])?.strip_suffix(&[*steps])?,
            (_, None) => tensor.shape().strip_suffix(&shape[..])?,
        };
        (leading.len() <= 1 && tensor.dtype() == *dtype).then(|| leading.first().copied())
    }

    /// The bytes of one step along a ragged field's first axis.
    fn item_bytes(&self) -> usize {
        self.field.frame_bytes() / self.field.shape.first().map_or(1, |&most| most.max(1))
    }

    fn most_length(&self) -> u64 {
        self.field.shape.first().map_or(MOST_TEXT_BYTES, |&most| most as u64)
    }

    fn check_lengths(&self, lengths: &[u64]) -> Result<(), String> {
        match (lengths.iter().find(|&&length| length > self.most_length()), self.layout) {
            (None, _) => Ok(()),
            (Some(&bytes), Layout::Text) => {
                let [bytes, most] = [bytes, MOST_TEXT_BYTES].map(text::grouped);
                Err(format!("a text has {bytes} bytes, and a step's may have {most}"))
            }
            (Some(&length), _) => {
                Err(format!("a length is {}, outside 0 to {}", length as i64, self.most_length()))
            }
        }
    }

    /// The cells of a tensor that has `rows` samples of this field.
    pub(super) fn pack<'a>(
        &self,
        tensor: &'a Tensor,
        rows: usize,
        all: &Tensors,
    ) -> Result<Cells<'a>, String> {
        let lengths: Vec<u64> = match self.layout {
            Layout::Dense => return Ok(Cells { data: tensor.bytes().into(), lengths: None }),
            Layout::Text => {
                let texts = tensor.to_texts().map_err(|error| error.to_string())?;
                texts.iter().map(|text| text.len() as u64).collect()
            }
            Layout::Ragged => {
                let name = FieldSchema::lengths_of(&self.field.name).name;
                let lengths = all.get(&name).and_then(|it| it.as_slice::<i64>().ok());
                let lengths = lengths.filter(|lengths| lengths.len() == rows);
                let lacking = || format!("it needs '{name}', with an int64 for each sample");
                lengths.ok_or_else(lacking)?.iter().map(|&length| length as u64).collect()
            }
        };
        self.check_lengths(&lengths)?;
        let (stride, mut data) = (tensor.bytes().len() / rows.max(1), Vec::new());
        for (row, &length) in lengths.iter().enumerate() {
            data.extend_from_slice(
                &tensor.bytes()[row * stride..][..length as usize * self.item_bytes()],
            );
        }
        Ok(Cells { data: data.into(), lengths: Some(lengths) })
    }

    /// Says why cells from a guest are not `rows` samples of this field, if they are not.
    pub(super) fn check(
        &self,
        Cells { data, lengths }: &Cells<'_>,
        rows: usize,
    ) -> Result<(), String> {
        let expected = match (self.layout, lengths) {
            (Layout::Dense, None) => self.field.sample_bytes().saturating_mul(rows),
            (Layout::Ragged | Layout::Text, Some(lengths)) if lengths.len() == rows => {
                self.check_lengths(lengths)?;
                let sum =
                    usize::try_from(lengths.iter().fold(0, |sum: u64, it| sum.saturating_add(*it)));
                sum.unwrap_or(usize::MAX).saturating_mul(self.item_bytes())
            }
            _ => return Err(format!("its lengths do not suit {rows} rows of its layout")),
        };
        if data.len() != expected {
            return Err(format!("it has {} bytes, and not {expected}", data.len()));
        }
        if self.field.dtype == DType::Bool && data.iter().fold(0, |seen, byte| seen | byte) > 1 {
            return Err("a bool is neither 0 nor 1".into());
        }
        let mut rest = &data[..];
        for &length in lengths.iter().flatten().filter(|_| self.layout == Layout::Text) {
            let text = rest.split_off(..length as usize).unwrap_or_default();
            str::from_utf8(text).map_err(|_| "a text is not UTF-8")?;
        }
        Ok(())
    }

    /// The shape of the tensor that holds checked cells, without a batch axis if `samples` is `None`.
    pub(super) fn shape_for(&self, cells: &Cells<'_>, samples: Option<usize>) -> Vec<usize> {
        let longest = cells.lengths.iter().flatten().max().map_or(0, |&it| it as usize);
        let width = (self.layout == Layout::Text).then_some(longest);
        let mut shape = Vec::with_capacity(self.field.shape.len() + 2);
        shape.extend(samples.into_iter().chain(self.field.steps).chain(width));
        shape.extend_from_slice(&self.field.shape);
        shape
    }

    /// Puts checked cells among the tensors.
    pub(super) fn unpack(
        &self,
        cells: Cells<'_>,
        samples: Option<usize>,
        all: &mut Tensors,
    ) -> Result<()> {
        let (shape, FieldSchema { name, dtype, .. }) =
            (self.shape_for(&cells, samples), &self.field);
        let bytes = match cells.lengths {
            None => cells.data.into_owned(),
            Some(lengths) => {
                let mut padded = try_zeros(byte_len(*dtype, &shape).unwrap_or(usize::MAX))?;
                let (stride, mut rest) = (padded.len() / lengths.len().max(1), &cells.data[..]);
                for (row, &length) in lengths.iter().enumerate() {
                    let cell =
                        rest.split_off(..length as usize * self.item_bytes()).unwrap_or_default();
                    padded[row * stride..][..cell.len()].copy_from_slice(cell);
                }
                if self.layout == Layout::Ragged {
                    let lengths = bytemuck::cast_slice::<u64, i64>(&lengths);
                    let lengths = Tensor::from_slice(samples.as_slice(), lengths)?;
                    all.insert(FieldSchema::lengths_of(name).name, lengths);
                }
                padded
            }
        };
        let tensor = Tensor::from_bytes(*dtype, shape, bytes)?;
        match all.get_mut(name) {
            Some(earlier) => *earlier = tensor,
            None => drop(all.insert(name.clone(), tensor)),
        }
        Ok(())
    }
}
