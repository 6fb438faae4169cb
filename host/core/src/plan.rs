//! Plans: which frames a sampler wants gathered.

use std::ops::Range;

use crate::component::{Outline, Window};
use crate::{Result, Tensor, try_zeros};

/// The frames of some samples, as a sampler returned them.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// The id of each sample.
    pub ids: Vec<u64>,
    /// The runs for each window.
    pub fields: Vec<FieldPlan>,
}

/// One field's part of a [`Plan`]. `runs` in `wit/sampler.wit` defines it.
#[derive(Clone, Debug, PartialEq)]
pub struct FieldPlan {
    /// The lengths of one sample's runs.
    pub lengths: Vec<u32>,
    /// Each run's start.
    pub starts: Starts,
    /// Each run's leading padding, or empty.
    pub before: Vec<u32>,
    /// Each run's trailing padding, or empty.
    pub after: Vec<u32>,
}

/// Where a field's runs start.
#[derive(Clone, Debug, PartialEq)]
pub enum Starts {
    /// At these frames, sample after sample.
    Listed(Vec<u64>),
    /// Each run starts this many frames from its sample's id.
    FromIds(i64),
}

impl Plan {
    /// Says why this is not a plan of `samples` samples inside `frames` frames, if it is not.
    pub fn check(
        &self,
        samples: usize,
        windows: &[Window],
        outline: &Outline,
        frames: u64,
    ) -> Result<(), String> {
        let (got, wanted) = ((self.ids.len(), self.fields.len()), (samples, windows.len()));
        if got != wanted {
            return Err(format!("its plan has {got:?} samples and fields, and not {wanted:?}"));
        }
        self.fields.iter().zip(windows).try_for_each(|(plan, window)| {
            let checked = plan.check(&self.ids, window.offsets.len(), outline.padded, frames);
            checked.map_err(|cause| format!("its plan for field '{}' {cause}", window.field))
        })
    }
}

impl FieldPlan {
    fn check(&self, ids: &[u64], steps: usize, padded: bool, frames: u64) -> Result<(), String> {
        let all = self.all(ids);
        let Runs { lengths, bases, before, after, .. } = all;
        let planned: u64 = lengths.iter().copied().map(u64::from).sum();
        if planned != steps as u64 || lengths.contains(&0) {
            return Err(format!(
                "has runs of {planned} steps, or empty ones, for a window of {steps}"
            ));
        }
        let runs = ids.len().saturating_mul(lengths.len());
        let paddings = if padded { runs } else { 0 };
        if (bases.len(), before.len(), after.len()) != (runs, paddings, paddings) {
            return Err(format!("does not list {runs} runs and {paddings} paddings"));
        }
        let outside = |start| format!("has a run from frame {start}, outside the {frames} frames");
        if let ([length], false) = (lengths, padded) {
            let bound = (frames + 1).saturating_sub((*length).into());
            return first_not_below(all.starts(), bound).map_or(Ok(()), |s| Err(outside(s)));
        }
        if let (&[length], true) = (lengths, padded) {
            // Settles the usual case with a loop that vectorizes. A fault sets the sign.
            let signs =
                all.starts().zip(before.iter().zip(after)).map(|(start, (&before, &after))| {
                    let real = u64::from(length).wrapping_sub(u64::from(before) + u64::from(after));
                    let room = frames.wrapping_sub(start);
                    start | real | room.wrapping_sub(1) | room.wrapping_sub(real)
                });
            if signs.fold(0, |all, sign| all | sign) >> 63 == 0 {
                return Ok(());
            }
        }
        for (at, (start, &length)) in all.starts().zip(lengths.iter().cycle()).enumerate() {
            let padding = if padded { u64::from(before[at]) + u64::from(after[at]) } else { 0 };
            let Some(real) = u64::from(length).checked_sub(padding) else {
                return Err(format!("pads a run of {length} steps by {padding}"));
            };
            if start.saturating_add(real.max(1)) > frames {
                return Err(outside(start));
            }
        }
        Ok(())
    }

    fn all<'a>(&'a self, ids: &'a [u64]) -> Runs<'a> {
        let (bases, shift) = match &self.starts {
            Starts::Listed(starts) => (&starts[..], 0),
            Starts::FromIds(shift) => (ids, *shift),
        };
        Runs { lengths: &self.lengths, bases, shift, before: &self.before, after: &self.after }
    }

    /// The runs of some samples of a plan that has been checked.
    pub fn runs<'a>(&'a self, ids: &'a [u64], samples: Range<usize>) -> Runs<'a> {
        let all = self.all(ids);
        let runs = samples.start * self.lengths.len()..samples.end * self.lengths.len();
        let [before, after] =
            [all.before, all.after].map(|pads| pads.get(runs.clone()).unwrap_or_default());
        Runs { bases: &all.bases[runs], before, after, ..all }
    }
}

/// Settles the usual case, in which there is none, with a loop that vectorizes.
fn first_not_below(mut values: impl Iterator<Item = u64> + Clone, bound: u64) -> Option<u64> {
    let signs = values.clone().fold(0, |signs, value| signs | value | !value.wrapping_sub(bound));
    if signs >> 63 == 0 { None } else { values.find(|&value| value >= bound) }
}

/// The frames of one field in one batch. Every bound has been checked.
#[derive(Clone, Copy, Debug)]
pub struct Runs<'a> {
    lengths: &'a [u32],
    /// Each run's start, less `shift`.
    bases: &'a [u64],
    shift: i64,
    before: &'a [u32],
    after: &'a [u32],
}

/// `before` copies of frame `start`, the `real` frames from it on, and `after` copies of the last.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    /// The first frame.
    pub start: u64,
    /// The steps of padding in front.
    pub before: usize,
    /// The steps that are no padding.
    pub real: usize,
    /// The steps of padding behind.
    pub after: usize,
}

impl Run {
    /// The frame that trailing padding repeats.
    #[inline]
    pub fn last(&self) -> u64 {
        self.start + self.real.max(1) as u64 - 1
    }
}

impl<'a> Runs<'a> {
    /// Samples of one frame each, which must all be in bounds.
    pub(crate) fn of_frames(frames: &'a [u64]) -> Self {
        Self { lengths: &[1], bases: frames, shift: 0, before: &[], after: &[] }
    }

    /// The number of samples.
    pub fn samples(&self) -> usize {
        self.bases.len() / self.lengths.len()
    }

    /// The length of every run, if they are all alike and unpadded.
    pub fn uniform_length(&self) -> Option<usize> {
        let is_uniform = !self.is_padded() && self.lengths.windows(2).all(|p| p[0] == p[1]);
        is_uniform.then(|| self.lengths[0] as usize)
    }

    fn is_padded(&self) -> bool {
        self.before.iter().zip(self.after).fold(0, |any, (before, after)| any | before | after) > 0
    }

    /// Each run's first frame, sample after sample.
    #[inline]
    pub fn starts(&self) -> impl Iterator<Item = u64> + Clone + use<'a> {
        let shift = self.shift;
        self.bases.iter().map(move |base| base.wrapping_add_signed(shift))
    }

    /// Each run, sample after sample.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Run> + use<'a> {
        let Self { lengths, before, after, .. } = *self;
        self.starts().zip(lengths.iter().cycle()).enumerate().map(move |(at, (start, &length))| {
            let [before, after] = [before, after].map(|pads| *pads.get(at).unwrap_or(&0) as usize);
            Run { start, before, real: length as usize - before - after, after }
        })
    }

    /// The same as `iter`, but quicker, if each sample is one run with its padding.
    #[inline]
    pub(crate) fn single(&self) -> Option<impl Iterator<Item = Run> + use<'a>> {
        let (&[length], false) = (self.lengths, self.before.is_empty()) else { return None };
        let paddings = self.before.iter().zip(self.after);
        Some(self.starts().zip(paddings).map(move |(start, (&before, &after))| {
            let (before, after) = (before as usize, after as usize);
            Run { start, before, real: length as usize - before - after, after }
        }))
    }

    /// Whether each step is padding.
    pub(crate) fn pad_mask(&self, shape: Vec<usize>) -> Result<Tensor> {
        let steps = self.lengths.iter().sum::<u32>() as usize;
        let mut mask = try_zeros(self.samples().saturating_mul(steps))?;
        match self.single() {
            _ if !self.is_padded() => {}
            Some(runs) => mark_padding(runs, &mut mask),
            None => mark_padding(self.iter(), &mut mask),
        }
        Ok(Tensor::from_own_mask(shape, mask))
    }
}

fn mark_padding(runs: impl Iterator<Item = Run>, mask: &mut [u8]) {
    let mut at = 0;
    for Run { before, real, after, .. } in runs {
        if before > 0 {
            mask[at..][..before].fill(1);
        }
        if after > 0 {
            mask[at + before + real..][..after].fill(1);
        }
        at += before + real + after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accepts(lengths: &[u32], starts: &[u64], padding: Option<(u32, u32)>) -> bool {
        let (before, after) = padding.into_iter().unzip();
        let plan = FieldPlan {
            lengths: lengths.into(),
            starts: Starts::Listed(starts.into()),
            before,
            after,
        };
        plan.check(&[0], 4, padding.is_some(), 10).is_ok()
    }

    #[test]
    fn a_run_may_reach_the_last_frame_and_no_further() {
        assert!(accepts(&[4], &[6], None) && !accepts(&[4], &[7], None));
        assert!(accepts(&[1, 3], &[9, 7], None) && !accepts(&[1, 3], &[9, 8], None));
        assert!(accepts(&[4], &[8], Some((1, 1))) && !accepts(&[4], &[9], Some((1, 1))));
        assert!(accepts(&[4], &[9], Some((0, 4))) && !accepts(&[4], &[10], Some((0, 4))));
        assert!(!accepts(&[4], &[u64::MAX], None) && !accepts(&[2, 2], &[0, u64::MAX], None));
    }

    #[test]
    fn starts_that_follow_from_ids_are_checked_too() {
        let accepts = |lengths: &[u32], id, shift| {
            let (lengths, starts) = (lengths.into(), Starts::FromIds(shift));
            FieldPlan { lengths, starts, before: vec![], after: vec![] }
                .check(&[id], 4, false, 10)
                .is_ok()
        };
        assert!(accepts(&[4], 2, -2) && !accepts(&[4], 2, -3));
        assert!(accepts(&[4], 2, 4) && !accepts(&[4], 2, 5) && !accepts(&[2, 2], 2, 0));
    }

    #[test]
    fn a_plan_must_have_the_shape_that_was_asked_for() {
        assert!(!accepts(&[5], &[0], None) && !accepts(&[u32::MAX, 5], &[0, 0], None));
        assert!(!accepts(&[4, 0], &[0, 0], None) && !accepts(&[4], &[0, 0], None));
        assert!(!accepts(&[4], &[0], Some((3, 2))) && !accepts(&[4], &[0], Some((u32::MAX, 1))));
    }
}
