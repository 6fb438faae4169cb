//! A sampler whose fault is chosen by the seed, the one option that has no other meaning to it.

use serde::Deserialize;
use tensormill_sdk::Result;
use tensormill_sdk::sampler::{Outline, Plan, Runs, Sampler, Starts, Window};

#[derive(Deserialize)]
pub struct Config {
    seed: u64,
}

/// With any other seed, each sample is the dataset's last frames, whatever episodes they span.
const ONE_FRAME_TOO_FAR: u64 = 101;
const TERABYTES_OF_STEPS: u64 = 102;
const ENDLESS_EPOCH: u64 = 103;
const ABSENT_EPISODE: u64 = 104;
const TOO_FEW_SAMPLES: u64 = 105;

pub struct Misplanner {
    fault: u64,
    ends: Vec<u64>,
    steps: Vec<u32>,
}

impl Sampler for Misplanner {
    type Config = Config;

    fn new(config: Config, ends: &[u64], windows: &[Window]) -> Result<Self> {
        let steps = windows.iter().map(|window| window.offsets.len() as u32).collect();
        Ok(Self { fault: config.seed, ends: ends.into(), steps })
    }

    fn outline(&self) -> Outline {
        let samples = if self.fault == ENDLESS_EPOCH { 1 << 60 } else { 8 };
        let episodes =
            (0..self.ends.len() as u64 + u64::from(self.fault == ABSENT_EPISODE)).collect();
        Outline { episodes, short_episodes: 0, windows: samples, samples, padded: false }
    }

    fn plan_epoch(&mut self, _: u64, first: u64, count: u32) -> Result<Plan> {
        let count = count - u32::from(self.fault == TOO_FEW_SAMPLES);
        self.plan_samples(&Vec::from_iter(first..first + u64::from(count)))
    }

    fn plan_samples(&mut self, indexes: &[u64]) -> Result<Plan> {
        let end = self.ends.last().unwrap_or(&0) + u64::from(self.fault == ONE_FRAME_TOO_FAR);
        let runs = |&steps: &u32| Runs {
            lengths: if self.fault == TERABYTES_OF_STEPS {
                vec![u32::MAX; 1000]
            } else {
                vec![steps]
            },
            starts: Starts::Listed(vec![end.saturating_sub(steps.into()); indexes.len()]),
            before: Vec::new(),
            after: Vec::new(),
        };
        Ok(Plan { ids: indexes.into(), fields: self.steps.iter().map(runs).collect() })
    }
}
