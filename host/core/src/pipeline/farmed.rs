//! A field's statistics from jobs on other machines, with the bits of one pass on this one.
//!
//! Means and deviations round differently in another order. So a job hands back those of each of its
//! blocks, and they are merged here just as one accumulator would. Quantiles come from counts, whose
//! order is of no account, and have an accumulator of their own.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::frames::Frames;
use super::selection::Selection;
use super::statistics::{MOST_PASSES, check_mask, expand_mask};
use crate::component::Accumulator;
use crate::recipe::Channels;
use crate::{Dataset, Environment, Error, FieldSchema, Result, Role, Summary};

/// The kind of job that [`do_statistics_job`] does.
pub const STATISTICS_JOB: &str = "statistics";
/// A job's answer has about this many bytes at most.
const ANSWER_BYTES: u64 = 16_000_000;
/// The size of one column's partial moments.
const COLUMN_BYTES: u64 = 64;

#[derive(Serialize, Deserialize)]
struct Job {
    field: String,
    mask: Option<String>,
    /// They start with a block.
    frames: Vec<Range<u64>>,
    /// The accumulator's configuration, if it is to find quantiles.
    search: Option<String>,
}

fn pack(part: &[u8], out: &mut Vec<u8>) {
    out.extend((part.len() as u64).to_le_bytes());
    out.extend(part);
}

fn unpacked(mut packed: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (len, rest) = packed.split_first_chunk()?;
        let part;
        (part, packed) = rest.split_at_checked(u64::from_le_bytes(*len) as usize)?;
        Some(part)
    })
}

/// The accumulator of the moments, and that of the quantiles.
type Accumulators = (Box<dyn Accumulator>, Option<Box<dyn Accumulator>>);

fn accumulators(
    field: &FieldSchema,
    search: Option<&str>,
    environment: &dyn Environment,
) -> Result<Accumulators> {
    let component = environment.component(Role::Statistics)?;
    let search = search.map(|config| component.accumulator(config, field)).transpose()?;
    Ok((component.accumulator("{}", field)?, search))
}

/// With channels first, the built-in merges each plane by itself, and so each frame is a part.
fn has_planes(field: &FieldSchema) -> bool {
    field.channels() == Channels::First
}

/// The statistics, unless there is no farm for these frames or it could not give the same bits.
pub(super) fn summarize(
    frames: &Frames,
    mask: Option<&Frames>,
    config: &str,
    environment: &dyn Environment,
) -> Result<Option<Summary>> {
    let (field, block) = (frames.schema(), frames.block_frames() as u64);
    let Some(farm) = environment.farm(frames.stored()) else { return Ok(None) };
    let is_builtin =
        environment.component(Role::Statistics)?.identity() == Role::Statistics.builtin();
    let has_stacks = has_planes(field) && field.shape.len() > 3;
    let fits_mask = mask.is_none_or(|mask| check_mask(field, mask.schema()).is_ok());
    if !is_builtin || has_stacks || !fits_mask || !frames.is_plain() || frames.len() <= block {
        return Ok(None);
    }
    let parts = if has_planes(field) { block } else { 1 };
    let block_answer =
        field.columns().iter().product::<usize>().max(1) as u64 * COLUMN_BYTES * parts;
    let blocks = frames.len().div_ceil(block).div_ceil(farm.width() as u64);
    let span = blocks.min(ANSWER_BYTES / block_answer).max(1) * block;

    let levels = serde_json::from_str::<Value>(config).unwrap_or_default()["quantiles"].take();
    let search = levels.as_array().is_some_and(|it| !it.is_empty()).then(|| config.to_owned());
    let jobs = Vec::from_iter((0..frames.len()).step_by(span as usize).map(|start| {
        json!(Job {
            field: field.name.clone(),
            mask: mask.map(|mask| mask.schema().name.clone()),
            frames: frames.selection().stored(start..frames.len().min(start + span)),
            search: search.clone(),
        })
    }));
    let (mut moments, mut search) = accumulators(field, search.as_deref(), environment)?;
    let (mut history, mut summary) = (Vec::new(), None);
    for pass in 1..=MOST_PASSES {
        let task = format!("statistics of {}, pass {pass}", field.name);
        for (done, answer) in (1..).zip(farm.run(STATISTICS_JOB, jobs.clone(), history.clone())) {
            let answer = answer?;
            let mut parts = unpacked(&answer);
            if let Some(search) = &mut search {
                search.merge(parts.next().unwrap_or_default())?;
            }
            parts.try_for_each(|part| moments.merge(part))?;
            environment.progress(&task, done, jobs.len() as u64)?;
        }
        if pass == 1 {
            summary = moments.end_pass()?;
        }
        let Some(search) = &mut search else { return Ok(summary) };
        let whole = search.take_partial()?;
        search.merge(&whole)?;
        pack(&whole, &mut history);
        if let Some(Summary { quantiles, .. }) = search.end_pass()? {
            return Ok(summary.map(|summary| Summary { quantiles, ..summary }));
        }
    }
    Ok(None)
}

/// Does one job. `history` has what the search for quantiles has counted in each earlier pass.
pub fn do_statistics_job(
    dataset: &Dataset,
    job: &Value,
    history: &[u8],
    environment: &dyn Environment,
) -> Result<Vec<u8>> {
    let Job { field, mask, frames, search } = Job::deserialize(job).map_err(Error::usage)?;
    let selection = Selection::of_ranges(frames.into());
    let frames_of = |name: &str| Ok::<_, Error>(Frames::new(dataset.field(name)?, &selection));
    let (frames, mask) = (frames_of(&field)?, mask.as_deref().map(frames_of).transpose()?);
    let (mut moments, mut search) = accumulators(frames.schema(), search.as_deref(), environment)?;
    if let Some(search) = &mut search {
        for whole in unpacked(history) {
            search.merge(whole).and_then(|()| search.end_pass())?;
        }
    }

    let (mut blocks, mut masks) =
        (frames.blocks(environment), mask.as_ref().map(|it| it.blocks(environment)));
    let step = if has_planes(frames.schema()) { 1 } else { frames.block_frames() };
    let mut of_blocks = Vec::new();
    for start in (0..frames.len()).step_by(step) {
        let count = (frames.len() - start).min(step as u64) as usize;
        let block = blocks.next(count)?;
        let mask = masks.as_mut().map(|masks| masks.next(count)?.to_tensor()).transpose()?;
        let mask = mask.map(|mask| expand_mask(&mask, block.shape.iter().product()));
        search.iter_mut().try_for_each(|it| it.update(block.clone(), mask.as_deref()))?;
        if history.is_empty() {
            moments.update(block, mask.as_deref())?;
            pack(&moments.take_partial()?, &mut of_blocks);
        }
    }
    let mut answer = Vec::new();
    search
        .iter_mut()
        .try_for_each(|it| it.take_partial().map(|counts| pack(&counts, &mut answer)))?;
    answer.extend(of_blocks);
    Ok(answer)
}
