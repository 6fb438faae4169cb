//! From stored rows to those that a model gets. Loading, streaming and deployment all read these.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{GraphRecipe, Group, Kind, Source};
use crate::pipeline::Chain;
use crate::{Field, FrameReader, Result, Tensor};

/// What is made of the rows. A gap is a cell that is not finite, or whose mask is 0.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// The values, which must have no gap.
    Complete,
    /// The values, with their gaps as they are.
    WithGaps,
    /// The values, with this one in each gap.
    Filled(f32),
    /// 0 in each gap, and 1 elsewhere.
    Observed,
    /// 0 in each gap, and the mask's value elsewhere. A row of zeros follows the last.
    Weights,
}

impl Form {
    pub fn of(group: &Group, recipe: &GraphRecipe) -> Self {
        match group.fill {
            Some(fill) => Self::Filled(fill),
            None if recipe.keep_nan => Self::WithGaps,
            None => Self::Complete,
        }
    }
}

impl GraphRecipe {
    /// The gaps of the targets are gaps of the same array as an input.
    pub(super) fn mask_of(&self, source: &Source) -> Option<&String> {
        let targets = self.targets.as_ref()?;
        (targets.array == source.array && source.kind == Kind::Daily)
            .then_some(targets.mask.as_ref())?
    }
}

#[derive(Clone)]
pub(super) struct Prepared {
    pub rows: Field,
    pub mask: Option<Field>,
    pub chain: Option<Arc<Chain>>,
    pub form: Form,
    /// Set once a read has met NaN that the form passes on, or that the mask should have hidden.
    pub has_met_nan: Arc<AtomicBool>,
    /// For messages, the rows in one index of the array's first axis, if there are several.
    pub nodes: Option<u64>,
}

impl Prepared {
    pub fn new(rows: Field, form: Form) -> Self {
        Self { rows, mask: None, chain: None, form, has_met_nan: Arc::default(), nodes: None }
    }

    pub fn field(self, origin: &str) -> Result<Field> {
        let (rows, count) = (self.rows.clone(), self.rows.frames());
        let count = count + u64::from(self.form == Form::Weights);
        let shape = [count].into_iter().chain(rows.shape().iter().map(|&axis| axis as u64));
        Field::new(origin, rows.name(), rows.dtype(), &Vec::from_iter(shape), Arc::new(self))
    }

    fn normalized(&self, rows: Tensor) -> Result<Tensor> {
        let Some(chain) = &self.chain else { return Ok(rows) };
        let normalized = chain.forward([(self.rows.name().into(), rows)].into())?;
        normalized.into_values().next().ok_or_else(|| self.rows.error("normalizing has dropped it"))
    }

    fn refuse_gaps(&self, first_row: u64, values: &[f32]) -> Result<()> {
        if values.iter().fold(true, |all, it| all & it.is_finite()) {
            return Ok(());
        }
        let at = values.iter().position(|it| !it.is_finite()).unwrap_or(0);
        let row = first_row + (at / self.rows.shape().iter().product::<usize>()) as u64;
        let place = self.nodes.map_or(vec![row], |nodes| vec![row / nodes, row % nodes]);
        Err(self.rows.error(format!(
            "it holds {} at {place:?}, which would reach the model; fill the gaps, or give an \
             input's group `fill = 0`, which also adds a mask of what was observed",
            values[at]
        )))
    }
}

impl FrameReader for Prepared {
    fn read(&self, wanted: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let end = out.len() + (wanted.end - wanted.start) as usize * self.rows.frame_bytes();
        let rows = wanted.start..wanted.end.min(self.rows.frames());
        let stored = self.normalized(self.rows.read(rows.clone())?)?;
        let Ok(values) = stored.as_slice::<f32>() else {
            out.extend_from_slice(stored.bytes());
            return Ok(());
        };
        let mask = self.mask.as_ref().map(|it| it.read(rows.clone())).transpose()?;
        let mask = mask.as_ref().map(Tensor::as_slice::<f32>).transpose()?;
        let given = |at: usize| mask.map_or(1.0, |mask| mask[at]);
        let is_seen =
            |at: usize| values[at].is_finite() && given(at).is_finite() && given(at) != 0.0;
        let cells = 0..values.len();
        let has_nan = match self.form {
            Form::WithGaps => values.iter().fold(false, |any, it| any | it.is_nan()),
            Form::Weights if mask.is_some() => {
                cells.clone().any(|at| given(at) != 0.0 && !values[at].is_finite())
            }
            _ => false,
        };
        self.has_met_nan.fetch_or(has_nan, Relaxed);
        let made = match self.form {
            Form::Complete => self.refuse_gaps(rows.start, values).map(|()| None)?,
            Form::WithGaps => None,
            Form::Filled(fill) => {
                Some(Vec::from_iter(cells.map(|at| if is_seen(at) { values[at] } else { fill })))
            }
            Form::Observed => Some(Vec::from_iter(cells.map(|at| f32::from(is_seen(at))))),
            Form::Weights => {
                Some(Vec::from_iter(cells.map(|at| if is_seen(at) { given(at) } else { 0.0 })))
            }
        };
        out.extend_from_slice(bytemuck::cast_slice(made.as_deref().unwrap_or(values)));
        out.resize(end, 0);
        Ok(())
    }

    fn chunk_frames(&self) -> u64 {
        self.rows.reader().chunk_frames()
    }
}
