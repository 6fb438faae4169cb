//! Samples and digests, from the pipeline that training runs.

use serde::Serialize;
use serde::de::DeserializeOwned;
use tensormill_core::pipeline::{Pipeline, Share, StatisticsOptions};
use tensormill_core::recipe::Recipe;
use tensormill_core::{Cpu, DType, Dataset, Digest, Environment, Error, Field, Result};

use crate::Floats;
use crate::environment::{Browser, MEMORY_BUDGET_BYTES};

/// A view compares two recipes. Digests have a worker of their own.
const KEPT_PIPELINES: usize = 2;

pub fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| {
        // The position is in JSON that the user never saw.
        let position = format!(" at line {} column {}", error.line(), error.column());
        Error::usage(error.to_string().trim_end_matches(&position))
    })
}

/// The pipelines that were used last, the latest last.
#[derive(Default)]
pub struct Pipelines(Vec<Fitted>);

pub struct Fitted {
    recipe: String,
    bytes: u64,
    /// Of the episodes after the recipe's edits.
    ends: Vec<u64>,
    pub pipeline: Pipeline<Cpu>,
}

#[derive(Serialize)]
pub struct Sample {
    /// Its anchor, as a frame of its episode.
    anchor: u64,
    fields: Vec<SampleField>,
    /// The fields that the last step writes or drops.
    touched: Vec<String>,
    texts: Vec<(String, String)>,
}

#[derive(Serialize)]
struct SampleField {
    name: String,
    dtype: DType,
    shape: Vec<usize>,
    steps: Option<usize>,
    anchor: Option<usize>,
    values: Floats,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Epoch {
    samples: u64,
    batches: u64,
    short_episodes: u64,
    digest: String,
}

impl Pipelines {
    pub fn get(&mut self, dataset: &Dataset, json: &str, environment: &Browser) -> Result<&Fitted> {
        let kept = &mut self.0;
        if let Some(at) = kept.iter().position(|fitted| fitted.recipe == json) {
            kept[at..].rotate_left(1);
        } else {
            let bytes = Size::of(dataset, &parse(json)?)?.bytes().min(MEMORY_BUDGET_BYTES);
            let total = |kept: &[Fitted]| bytes + kept.iter().map(|it| it.bytes).sum::<u64>();
            while kept.len() >= KEPT_PIPELINES || total(kept) > MEMORY_BUDGET_BYTES {
                kept.remove(0);
            }
            kept.push(Fitted { bytes, ..Fitted::new(dataset, json, environment)? });
        }
        Ok(&kept[kept.len() - 1])
    }
}

/// The stored fields of a recipe, and how many of their frames it uses.
struct Size {
    fields: Vec<Field>,
    frames: u64,
}

impl Size {
    fn of(dataset: &Dataset, recipe: &Recipe) -> Result<Self> {
        let (dataset, mut chosen) = (dataset.edited(&recipe.edits)?, StatisticsOptions::new());
        chosen.episodes = recipe.episodes.clone();
        let fields = recipe.fields.keys().filter_map(|name| dataset.field(name).ok().cloned());
        Ok(Self { fields: fields.collect(), frames: chosen.frames(&dataset)? })
    }

    fn bytes(&self) -> u64 {
        self.fields.iter().map(|field| self.frames * field.frame_bytes() as u64).sum()
    }
}

/// About how many times an epoch decodes the recipe's largest field.
///
/// Of a field beyond the budget, a shuffled batch decodes each chunk that one of its samples lies
/// in, unless that is still in memory.
pub fn passes(dataset: &Dataset, recipe: &Recipe) -> Result<f64> {
    let size = Size::of(dataset, recipe)?;
    let Some(largest) = size.fields.iter().max_by_key(|it| it.frame_bytes()) else {
        return Ok(1.0);
    };
    let missed = (1.0 - MEMORY_BUDGET_BYTES as f64 / size.bytes() as f64).max(0.0);
    let (frames, batch) = (size.frames as f64, f64::from(recipe.batch_size));
    let chunks = (frames / largest.reader().chunk_frames() as f64).max(1.0);
    let touched = 1.0 - (1.0 - 1.0 / chunks).powf(batch);
    Ok(1.0 + missed * touched * frames / batch)
}

impl Fitted {
    pub fn new(dataset: &Dataset, json: &str, environment: &Browser) -> Result<Self> {
        let recipe: Recipe = parse(json)?;
        environment.prepare(&recipe)?;
        let pipeline = Pipeline::new(dataset, &recipe, None, Share::default(), Cpu, environment)?;
        let ends = dataset.edited(&recipe.edits)?.episode_ends();
        Ok(Self { recipe: json.into(), bytes: 0, ends, pipeline })
    }

    pub fn sample(&self, episode: usize, frame: u64) -> Result<Option<Sample>> {
        let (pipeline, outline, ends) = (&self.pipeline, self.pipeline.outline(), &self.ends);
        let Ok(place) = outline.episodes.binary_search(&(episode as u64)) else { return Ok(None) };
        let length = |&episode: &u64| {
            ends[episode as usize] - episode.checked_sub(1).map_or(0, |it| ends[it as usize])
        };
        // A sample's id is its anchor among the frames of the chosen episodes.
        let start: u64 = outline.episodes[..place].iter().map(length).sum();
        let own = start..start + length(&outline.episodes[place]);
        let id = |index| Ok::<_, Error>(pipeline.plan_samples(0, &[index])?.ids()[0]);

        let mut among = 0..outline.windows;
        while !among.is_empty() {
            let middle = among.start.midpoint(among.end);
            if id(middle)? < start + frame { among.start = middle + 1 } else { among.end = middle }
        }
        for index in [among.start, among.start.wrapping_sub(1)] {
            if index < outline.windows && own.contains(&id(index)?) {
                return self.sample_at(index, start).map(Some);
            }
        }
        Ok(None)
    }

    fn sample_at(&self, index: u64, episode_start: u64) -> Result<Sample> {
        let batch = self.pipeline.execute(self.pipeline.plan_samples(0, &[index])?)?;
        let fields = self.pipeline.schema().iter().map(|field| SampleField {
            name: field.name.clone(),
            dtype: field.dtype,
            shape: field.shape.clone(),
            steps: field.steps,
            anchor: field.anchor,
            values: batch[&field.name].to_f64()[..].into(),
        });
        let last = self.pipeline.chain().steps().last().map(|step| step.description());
        let touched = last
            .into_iter()
            .flat_map(|it| it.writes.iter().map(|field| &field.name).chain(&it.drops).cloned());
        let anchor = batch.ids()[0] - episode_start;
        let texts = batch.texts().iter().map(|(name, all)| (name.clone(), all.concat())).collect();
        Ok(Sample { anchor, fields: fields.collect(), touched: touched.collect(), texts })
    }
}

/// Runs an epoch, as `tensormill batches` does.
pub fn epoch_of(
    pipeline: &Pipeline<Cpu>,
    epoch: u64,
    environment: &dyn Environment,
) -> Result<Epoch> {
    let (outline, batches) = (pipeline.outline(), pipeline.batches());
    let mut digest = Digest::new();
    for (done, ticket) in (1..).zip(pipeline.plan_epoch(epoch, 0)) {
        digest.update(&pipeline.execute(ticket?)?);
        environment.progress("batches", done, batches)?;
    }
    let (samples, short_episodes) = (outline.samples, outline.short_episodes);
    Ok(Epoch { samples, batches, short_episodes, digest: digest.hex() })
}
