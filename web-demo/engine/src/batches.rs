//! Samples and digests, from the pipeline that training runs.

use serde::Serialize;
use tensormill_core::pipeline::{Pipeline, Share, StatisticsOptions};
use tensormill_core::recipe::Recipe;
use tensormill_core::{Cpu, DType, Dataset, Digest, Environment, Error, Result};

use crate::Floats;
use crate::environment::MEMORY_BUDGET_BYTES;

/// A view compares two recipes. Digests have a worker of their own.
const KEPT_PIPELINES: usize = 2;

pub fn parse(recipe: &str) -> Result<Recipe> {
    serde_json::from_str(recipe).map_err(Error::usage)
}

/// The pipelines that were used last, the latest last.
#[derive(Default)]
pub struct Pipelines(Vec<Fitted>);

pub struct Fitted {
    recipe: String,
    bytes: u64,
    pipeline: Pipeline<Cpu>,
}

#[derive(Serialize)]
pub struct Sample {
    /// Its anchor, as a frame of its episode.
    anchor: u64,
    fields: Vec<SampleField>,
    /// The fields that the last step writes or drops.
    touched: Vec<String>,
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
    pub fn get(
        &mut self,
        dataset: &Dataset,
        json: &str,
        environment: &dyn Environment,
    ) -> Result<&Fitted> {
        let kept = &mut self.0;
        if let Some(at) = kept.iter().position(|fitted| fitted.recipe == json) {
            kept[at..].rotate_left(1);
        } else {
            let recipe = parse(json)?;
            let bytes = resident_bytes(dataset, &recipe)?;
            let total = |kept: &[Fitted]| bytes + kept.iter().map(|it| it.bytes).sum::<u64>();
            while kept.len() >= KEPT_PIPELINES || total(kept) > MEMORY_BUDGET_BYTES {
                kept.remove(0);
            }
            let pipeline =
                Pipeline::new(dataset, &recipe, None, Share::default(), Cpu, environment)?;
            kept.push(Fitted { recipe: json.into(), bytes, pipeline });
        }
        Ok(&kept[kept.len() - 1])
    }
}

/// What a pipeline will hold. Fields beyond the budget are read as they are needed.
fn resident_bytes(dataset: &Dataset, recipe: &Recipe) -> Result<u64> {
    let mut chosen = StatisticsOptions::new();
    chosen.episodes = recipe.episodes.clone();
    let sizes = recipe.fields.keys().map(|name| Ok(dataset.field(name)?.frame_bytes() as u64));
    Ok((chosen.frames(dataset)? * sizes.sum::<Result<u64>>()?).min(MEMORY_BUDGET_BYTES))
}

impl Fitted {
    pub fn sample(&self, ends: &[u64], episode: usize, frame: u64) -> Result<Option<Sample>> {
        let (pipeline, outline) = (&self.pipeline, self.pipeline.outline());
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
        Ok(Sample { anchor, fields: fields.collect(), touched: touched.collect() })
    }

    pub fn epoch(&self, environment: &dyn Environment) -> Result<Epoch> {
        let (outline, batches) = (self.pipeline.outline(), self.pipeline.batches());
        let mut digest = Digest::new();
        for (done, ticket) in (1..).zip(self.pipeline.plan_epoch(0, 0)) {
            digest.update(&self.pipeline.execute(ticket?)?);
            environment.progress("batches", done, batches)?;
        }
        let (samples, short_episodes) = (outline.samples, outline.short_episodes);
        Ok(Epoch { samples, batches, short_episodes, digest: digest.hex() })
    }
}
