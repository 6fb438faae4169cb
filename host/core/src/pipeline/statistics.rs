//! Streaming a field past the statistics component.

use std::ops::Range;

use serde_json::json;

use super::frames::{Frames, block_items, check_chunks};
use super::selection::Selection;
use super::{Pipeline, farmed};
use crate::component::Accumulator;
use crate::recipe::Episodes;
use crate::{
    Dataset, Device, Environment, Error, Field, FieldSchema, Result, Role, Summary, Tensor, schema,
};

/// The built-in component needs at most 17 passes, and that only for the widest fields.
pub(super) const MOST_PASSES: usize = 64;

/// Which statistics of a field to compute, and over what.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StatisticsOptions {
    /// The levels of the exact quantiles wanted, from 0 to 1. They take further passes.
    pub quantiles: Vec<f64>,
    /// The episodes to use. All, if unset.
    pub episodes: Option<Episodes>,
    /// A field whose zeros mark the cells to leave out.
    pub mask: Option<String>,
}

impl StatisticsOptions {
    /// The count, mean, deviation and range of all frames.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets [`quantiles`](field@Self::quantiles).
    pub fn quantiles(self, levels: impl Into<Vec<f64>>) -> Self {
        Self { quantiles: levels.into(), ..self }
    }

    /// Sets [`episodes`](field@Self::episodes).
    pub fn episodes(self, episodes: impl Into<Episodes>) -> Self {
        Self { episodes: Some(episodes.into()), ..self }
    }

    /// Sets [`mask`](field@Self::mask).
    pub fn mask(self, field: &str) -> Self {
        Self { mask: Some(field.into()), ..self }
    }

    fn selection(&self, dataset: &Dataset) -> Result<Selection> {
        let episodes = self.episodes.clone().unwrap_or((0..dataset.episode_count()).into());
        Ok(Selection::new(&dataset.episode_ends(), &episodes.list(dataset)?))
    }

    /// How many of a dataset's frames these options cover.
    #[doc(hidden)]
    pub fn frames(&self, dataset: &Dataset) -> Result<u64> {
        Ok(self.selection(dataset)?.frames())
    }

    /// A field's values in the frames that these options cover, a piece at a time.
    #[doc(hidden)]
    pub fn read(
        &self,
        dataset: &Dataset,
        field: &Field,
        environment: &dyn Environment,
    ) -> Result<Box<dyn Iterator<Item = Result<Tensor>>>> {
        Ok(Frames::new(field, &self.selection(dataset)?).pieces(environment))
    }

    /// The frames that these options cover, in order.
    #[doc(hidden)]
    pub fn ranges(&self, dataset: &Dataset) -> Result<Vec<Range<u64>>> {
        Ok(self.selection(dataset)?.ranges().into())
    }
}

/// The names of all readable fields, but for cameras that lack a video of these episodes.
pub fn complete_fields<'a>(
    dataset: &'a Dataset,
    options: &StatisticsOptions,
    environment: &dyn Environment,
) -> Result<Vec<&'a str>> {
    let (selection, mut names) = (options.selection(dataset)?, Vec::new());
    for field in dataset.fields() {
        match field.video().map_or(Ok(()), |video| video.check_files(selection.ranges())) {
            Ok(()) => names.push(field.name()),
            Err(error) => environment.observer().warn(&format!("{error}, so it is left out")),
        }
    }
    Ok(names)
}

/// The statistics of one field, in bounded memory.
pub fn summarize(
    dataset: &Dataset,
    field: &str,
    options: &StatisticsOptions,
    environment: &dyn Environment,
) -> Result<Summary> {
    let dataset = dataset.select([field].into_iter().chain(options.mask.as_deref()))?;
    dataset.fields().try_for_each(|field| check_chunks(field, environment))?;
    summarize_quietly(&dataset, field, options, environment)
}

/// Like [`summarize`], for a caller that has dealt with absent chunks itself.
pub fn summarize_quietly(
    dataset: &Dataset,
    field: &str,
    options: &StatisticsOptions,
    environment: &dyn Environment,
) -> Result<Summary> {
    let dataset = dataset.select([field].into_iter().chain(options.mask.as_deref()))?;
    let selection = options.selection(&dataset)?;
    dataset.field(field)?.video().map_or(Ok(()), |video| video.check_files(selection.ranges()))?;
    let frames = |name: &str| Ok(Frames::new(dataset.field(name)?, &selection));
    let mask = options.mask.as_deref().map(frames).transpose()?;
    let config = json!({ "quantiles": options.quantiles }).to_string();
    let summary = over_frames(&frames(field)?, mask.as_ref(), &config, environment);
    summary.map_err(|error| error.working_on(dataset.origin()))
}

/// Shows an accumulator some values, once. The text names the task.
pub(super) type Feed<'a> = Box<dyn Fn(&mut dyn Accumulator, &str) -> Result<()> + 'a>;

/// Statistics in which each frame counts once.
pub(super) fn over_frames(
    frames: &Frames,
    mask: Option<&Frames>,
    config: &str,
    environment: &dyn Environment,
) -> Result<Summary> {
    if let Some(summary) = farmed::summarize(frames, mask, config, environment)? {
        return Ok(summary);
    }
    over_all(
        &[feed_frames(frames, mask.cloned(), environment)?],
        frames.schema(),
        config,
        environment,
    )
}

pub(super) fn feed_frames<'a>(
    frames: &'a Frames,
    mask: Option<Frames>,
    environment: &'a dyn Environment,
) -> Result<Feed<'a>> {
    if let Some(mask) = &mask {
        check_mask(frames.schema(), mask.schema()).map_err(|cause| frames.stored().error(cause))?;
    }
    let (total, block_frames) = (frames.len(), frames.block_frames());
    Ok(Box::new(move |accumulator, task| {
        let mut blocks = frames.blocks(environment);
        let mut masks = mask.as_ref().map(|mask| mask.blocks(environment));
        for start in (0..total).step_by(block_frames) {
            let count = (total - start).min(block_frames as u64) as usize;
            let block = blocks.next(count)?;
            let mask = masks.as_mut().map(|masks| masks.next(count)?.to_tensor()).transpose()?;
            let mask = mask.map(|mask| expand_mask(&mask, block.shape.iter().product()));
            accumulator.update(block, mask.as_deref())?;
            environment.progress(task, start + count as u64, total)?;
        }
        Ok(())
    }))
}

/// Feeds every step of every sample of epoch 0, padding included, unshuffled.
pub(super) fn feed_samples<'a, D: Device>(
    pipeline: &'a Pipeline<D>,
    field: FieldSchema,
    mask: Option<String>,
    environment: &'a dyn Environment,
) -> Result<Feed<'a>> {
    if let Some(name) = &mask {
        let absent = || format!("its mask '{name}' must be among the recipe's fields");
        let mask = schema::find(pipeline.schema(), name).ok_or_else(absent);
        let checked = mask.and_then(|mask| check_mask(&field, mask));
        checked.map_err(|cause| Error::field(pipeline.sampling.origin(), &field.name, cause))?;
    }
    let total = pipeline.outline().windows;
    // Images that a step reads beside a narrow field would otherwise be gathered by the ten thousand.
    let block_samples = pipeline.schema().iter().map(block_items).min().unwrap_or(1);
    Ok(Box::new(move |accumulator, task| {
        let wanted = Vec::from_iter([field.name.as_str()].into_iter().chain(mask.as_deref()));
        for start in (0..total).step_by(block_samples) {
            let indexes: Vec<u64> = (start..total).take(block_samples).collect();
            let batch = pipeline.execute_only(&pipeline.plan_samples(0, &indexes)?, &wanted)?;
            let mut block = batch[&field.name].view();
            block.shape = field.frames_shape(indexes.len() * field.steps.unwrap_or(1));
            let cells = block.shape.iter().product();
            let mask = mask.as_ref().map(|mask| expand_mask(&batch[mask], cells));
            accumulator.update(block, mask.as_deref())?;
            environment.progress(task, start + indexes.len() as u64, total)?;
        }
        Ok(())
    }))
}

/// The statistics of all the frames that some feeds show.
pub(super) fn over_all(
    feeds: &[Feed<'_>],
    field: &FieldSchema,
    config: &str,
    environment: &dyn Environment,
) -> Result<Summary> {
    let component = environment.component(Role::Statistics)?;
    let field = &FieldSchema { steps: None, anchor: Some(0), ..field.clone() };
    let mut accumulator = component.accumulator(config, field)?;
    for number in 1..=MOST_PASSES {
        let task = format!("statistics of {}, pass {number}", field.name);
        feeds.iter().try_for_each(|feed| feed(&mut *accumulator, &task))?;
        match accumulator.end_pass()? {
            Some(summary) if summary.fits(field) => return Ok(summary),
            Some(_) => {
                let name = &field.name;
                return Err(component.breach(format!("its summary does not fit field '{name}'")));
            }
            None => {}
        }
    }
    Err(component.breach(format!("it asked for more than {MOST_PASSES} passes")))
}

/// A mask has an element for each of the field's, or for each index of its leading axes.
pub(super) fn check_mask(field: &FieldSchema, mask: &FieldSchema) -> Result<(), String> {
    let axes = mask.shape.iter().rposition(|&axis| axis != 1).map_or(0, |last| last + 1);
    if field.steps == mask.steps && field.shape.starts_with(&mask.shape[..axes]) {
        return Ok(());
    }
    Err(format!("it is {field}, which its mask '{}', {mask}, does not cover", mask.name))
}

pub(super) fn expand_mask(mask: &Tensor, cells: usize) -> Vec<u8> {
    let flags = mask.to_f64();
    let repeats = cells / flags.len().max(1);
    flags.iter().flat_map(|&flag| std::iter::repeat_n(u8::from(flag != 0.0), repeats)).collect()
}
