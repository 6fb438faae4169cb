//! `tensormill convert`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;
use tensormill::front::text::{counted, printable};
use tensormill::{Dataset, Edit, Episodes, Host, Pictures, SaveOptions, Source};

use crate::terminal::Terminal;

#[derive(Args)]
pub struct Convert {
    /// LeRobot, HDF5, Zarr or NumPy datasets, or mixtures of them. Several are merged
    #[arg(required = true)]
    datasets: Vec<PathBuf>,
    /// The folder to write, which must be new or empty
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Make this recipe's edits to each dataset first, and take its episodes
    #[arg(long, value_name = "FILE")]
    recipe: Option<PathBuf>,
    /// Keep frames START to just before STOP of an episode, such as 2=7:40. It may be repeated
    #[arg(long, value_name = "EPISODE=START:STOP", value_parser = parse_trim)]
    trim: Vec<(u64, Vec<i64>)>,
    /// Keep only these episodes, such as 0:20,25
    #[arg(long, value_name = "LIST", conflicts_with = "drop")]
    episodes: Option<Episodes>,
    /// Leave these episodes out
    #[arg(long, value_name = "LIST")]
    drop: Option<Episodes>,
    /// Cut off the idle starts that `check` reports
    #[arg(long)]
    trim_idle: bool,
    /// Leave this field out. It may be repeated
    #[arg(long, value_name = "FIELD")]
    without: Vec<String>,
    /// The frame rate, for datasets that do not have one
    #[arg(long, value_name = "N")]
    fps: Option<f64>,
    /// The task of episodes that have none
    #[arg(long, value_name = "TEXT")]
    task: Option<String>,
    /// Store pictures from HDF5, Zarr or NumPy without loss, and not as video
    #[arg(long)]
    embed: bool,
    /// Take cameras' stored statistics of whole episodes unchecked, and decode none of those
    #[arg(long)]
    keep_camera_statistics: bool,
}

fn parse_trim(text: &str) -> Result<(u64, Vec<i64>), &'static str> {
    let parse = || {
        let (episode, bounds) = text.split_once('=')?;
        let (start, stop) = bounds.split_once(':').map(|(a, b)| (a.trim(), b.trim()))?;
        let bounds = [if start.is_empty() { "0" } else { start }, stop].into_iter();
        let bounds = bounds.filter(|it| !it.is_empty()).map(|it| it.parse().ok());
        Some((episode.trim().parse().ok()?, bounds.collect::<Option<_>>()?))
    };
    parse().ok_or("write an episode and its frames, such as 2=7:40, 2=7: or 2=:-5")
}

impl Convert {
    fn edits(&self) -> Result<Vec<Edit>> {
        let recipe =
            self.recipe.as_ref().map(tensormill::read_recipe).transpose()?.unwrap_or_default();
        let (mut edits, trims) = (recipe.edits, BTreeMap::from_iter(self.trim.iter().cloned()));
        ensure!(trims.len() == self.trim.len(), "--trim names an episode twice");
        edits.extend((!trims.is_empty()).then_some(Edit::Trim(trims)));
        edits.extend(self.episodes.clone().or(recipe.episodes).map(Edit::Select));
        edits.extend(self.drop.clone().map(Edit::Drop));
        edits.extend(self.trim_idle.then_some(Edit::TrimIdle(true)));
        edits.extend((!self.without.is_empty()).then(|| Edit::Without(self.without.clone())));
        Ok(edits)
    }

    pub fn run(self, host: &Host, terminal: &Terminal) -> Result<()> {
        let (edits, mut sources) = (self.edits()?, Vec::new());
        for path in &self.datasets {
            let dataset = host.open(path)?;
            sources.extend(dataset.sources().iter().map(|source| source.dataset.clone()));
            sources.extend(dataset.sources().is_empty().then_some(dataset));
        }
        ensure!(
            sources.len() == 1 || !edits.iter().any(Edit::names_episodes),
            "episodes' numbers are ambiguous with several datasets; list those in a mixture's file, \
             each with its own edits"
        );
        let sources = sources.iter().map(|dataset| Ok(Source::new(dataset.edited(&edits)?)));
        let merged = Dataset::mix("the datasets", sources.collect::<Result<_>>()?)?;
        let mut options = SaveOptions::default();
        (options.fps, options.task) = (self.fps, self.task);
        options.pictures = if self.embed { Pictures::Embed } else { Pictures::Video };
        options.keep_camera_statistics = self.keep_camera_statistics;
        host.save(&merged, &self.out, &options)?;

        let episodes = merged.episode_lengths().into_iter().filter(|&length| length > 0).count();
        let (path, frames) = (self.out.display().to_string(), merged.frames());
        terminal.report(&json!({ "path": path, "episodes": episodes, "frames": frames }), || {
            let [episodes, frames] =
                [counted(episodes as u64, "episode"), counted(frames, "frame")];
            printable(&format!("wrote {path}: {episodes}, {frames}")).into()
        })
    }
}
