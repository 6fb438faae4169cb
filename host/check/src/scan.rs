//! Streaming each field past the watches that concern it.

use tensormill_core::pipeline::{StatisticsOptions, summarize_quietly};
use tensormill_core::{
    Dataset, Environment, Error, Field, Pooling, Result, StoredStatistics, USUAL_FPS,
    is_bookkeeping,
};

use crate::cameras::{Sampler, is_camera};
use crate::columns::{Columns, LEVELS};
use crate::episode_statistics::EpisodeComparison;
use crate::episodes::Episodes;
use crate::finding::{EpisodeFrame, Finding};
use crate::movement::Movement;
use crate::soundness::{self, Episode};
use crate::stored::{self, Comparison};
use crate::videos;
use crate::watch::{Extremes, Jumps, NonFinite, Numbering, Stillness, Timestamps, Watch};

/// A wider frame is taken for a picture or a cloud of points, whose columns mean little alone.
const WIDEST_VECTOR: usize = 1024;

pub fn is_motion(dataset: &Dataset, field: &Field) -> bool {
    [dataset.state(), dataset.action()].iter().flatten().any(|it| it.name() == field.name())
}

pub struct Scan<'a> {
    dataset: &'a Dataset,
    /// The episodes that are not known to be damaged.
    undamaged: Vec<Episode>,
    /// Each set of stored statistics, and whether it is the one that LeRobot reads.
    stored: Vec<(&'a StoredStatistics, bool)>,
    environment: &'a dyn Environment,
    episodes: Episodes,
    state: Option<Movement>,
    action: Option<Movement>,
}

impl<'a> Scan<'a> {
    pub fn new(
        dataset: &'a Dataset,
        stored: Option<&'a StoredStatistics>,
        other: Option<&'a StoredStatistics>,
        environment: &'a dyn Environment,
    ) -> Self {
        let stored = stored.zip(Some(true)).into_iter().chain(other.zip(Some(false))).collect();
        let (undamaged, episodes) =
            (soundness::undamaged_episodes(dataset), Episodes::new(dataset));
        Self { dataset, undamaged, stored, environment, episodes, state: None, action: None }
    }

    fn fps(&self) -> f64 {
        self.dataset.metadata().fps.unwrap_or(USUAL_FPS)
    }

    fn movement(&self) -> Option<&Movement> {
        self.state.as_ref().or(self.action.as_ref())
    }

    /// The stored statistics, if they cover just these episodes.
    fn stored_statistics_for(&self, episodes: &[Episode]) -> &[(&'a StoredStatistics, bool)] {
        let is_all =
            episodes.len() == self.undamaged.len() && self.dataset.metadata().damaged.is_empty();
        if is_all { &self.stored } else { &[] }
    }

    pub fn video(&mut self, field: &Field, findings: &mut Vec<Finding>) -> Result<()> {
        let Some(video) = field.video() else { return Ok(()) };
        let sound = videos::check(field, video, &self.undamaged, self.environment, findings)?;
        if let Some(Err(error)) = sound.first().map(|first| video.check_decoder(first.0 as usize)) {
            self.environment.observer().warn(&format!("{error}; only its indexes are checked"));
            return Ok(());
        }
        let mut sampler = Sampler::new(field, self.movement(), self.fps());
        let found = sampler.check(&sound, self.environment)?;
        let stored = self.stored_statistics_for(&sound).iter().filter(|_| found.is_empty());
        findings
            .extend(stored.filter_map(|(all, _)| stored::of_video(field, all, &sampler.moments())));
        findings.extend(found);
        Ok(())
    }

    pub fn field(&mut self, field: &Field, findings: &mut Vec<Finding>) -> Result<()> {
        let mut sound = self.undamaged.clone();
        loop {
            let error = match self.episodes_of(field, &sound) {
                Err(error @ Error::Data { .. }) => error,
                found => {
                    return found.map(|it| {
                        findings.extend(it.into_iter().map(|it| it.in_field(field.name())))
                    });
                }
            };
            let left = soundness::readable_episodes(field, &sound, self.environment, findings)?;
            if left.len() == sound.len() {
                findings.push(Finding::of("unreadable", &error));
                return Ok(());
            }
            sound = left;
        }
    }

    fn episodes_of(&mut self, field: &Field, episodes: &[Episode]) -> Result<Vec<Finding>> {
        let (name, width) = (field.name(), field.shape().iter().product::<usize>());
        if field.total_bytes() == 0 || episodes.is_empty() {
            return Ok(Vec::new());
        }
        let Self { dataset, environment, .. } = *self;
        let is_vector = width <= WIDEST_VECTOR && !field.is_image();
        let chosen =
            StatisticsOptions::new().episodes(Vec::from_iter(episodes.iter().map(|it| it.0)));
        let options = chosen.quantiles(if is_vector { &LEVELS[..] } else { &[] });
        let summary = summarize_quietly(dataset, name, &options, environment)?;
        let columns = &Columns { field, summary, names: dataset.metadata().names.get(name) };

        let stored = self.stored_statistics_for(episodes).iter().map(|&(all, is_main)| {
            let means = all.fields.get(name).and_then(|it| it.get("mean")).map(Vec::len);
            let pooling = Pooling::of(dataset, field, means);
            let summary = (means.is_some() && !pooling.matches_summary_of(field))
                .then(|| pooling.summarize(dataset, field, &options, environment));
            let pooled =
                summary.transpose()?.map(|summary| Columns { field, summary, names: None });
            Ok((all, is_main, pooling, pooled))
        });
        let stored = stored.collect::<Result<Vec<_>>>()?;
        let mut watches = if is_vector { self.watches(columns) } else { Vec::new() };
        if columns.summary.non_finite.iter().any(|&count| count > 0) {
            watches.push(Box::new(NonFinite::new(columns, is_vector)));
        }
        for (all, is_main, pooling, pooled) in &stored {
            let (own, has_frames) =
                (pooled.as_ref().unwrap_or(columns), is_vector && pooled.is_none());
            watches.push(Box::new(Comparison::new(own, pooling, all, *is_main, has_frames)));
        }
        let mut found = Vec::new();
        if is_vector || watches.iter().any(|watch| watch.needs_frames()) {
            let tells_episodes_apart = is_vector && !is_bookkeeping(name);
            self.stream(field, episodes, &options, tells_episodes_apart, &mut watches, &mut found)?;
        }
        watches.iter_mut().for_each(|watch| watch.finish(&mut found));
        if is_camera(dataset, field) {
            found.extend(
                Sampler::new(field, self.movement(), self.fps()).check(episodes, environment)?,
            );
        }
        for (own, movement) in
            [(dataset.state(), &mut self.state), (dataset.action(), &mut self.action)]
        {
            if is_vector && own.is_some_and(|own| own.name() == name) {
                *movement = Some(Movement::new(field, episodes, &columns.summary));
            }
        }
        Ok(found)
    }

    fn watches<'c>(&self, columns: &'c Columns<'c>) -> Vec<Box<dyn Watch + 'c>>
    where
        'a: 'c,
    {
        let (field, fps) = (columns.field, self.dataset.metadata().fps);
        let (name, is_scalar) = (field.name(), columns.summary.used.len() == 1);
        let is_action = self.dataset.action().is_some_and(|action| action.name() == name);
        let is_motion = is_motion(self.dataset, field);
        let mut watches: Vec<Box<dyn Watch>> = Vec::new();
        match name {
            "timestamp" if is_scalar => watches.push(Box::new(Timestamps::new(fps, field.dtype()))),
            _ if is_bookkeeping(name) => {
                let metadata = self.dataset.metadata();
                if is_scalar && !metadata.episode_numbers.is_empty() {
                    watches.push(Box::new(Numbering::new(name, metadata)));
                }
            }
            _ => {
                watches.push(Box::new(Extremes::new(columns, is_motion)));
                // A file that cannot be read has been reported with the whole dataset's.
                let catalog = self.dataset.metadata().catalog.as_ref();
                if let Some(stored) = catalog.and_then(|it| it.episode_statistics(name).ok()?) {
                    watches.push(Box::new(EpisodeComparison::new(columns, stored)));
                }
            }
        }
        if is_action {
            watches.push(Box::new(Stillness::new(columns, self.fps())));
        }
        if is_motion || name.contains("joint_pos") {
            watches.push(Box::new(Jumps::new(columns)));
        }
        watches
    }

    fn stream(
        &mut self,
        field: &Field,
        episodes: &[Episode],
        options: &StatisticsOptions,
        tells_episodes_apart: bool,
        watches: &mut [Box<dyn Watch + '_>],
        found: &mut Vec<Finding>,
    ) -> Result<()> {
        let (task, mut done) = (format!("checking {}", field.name()), 0);
        let mut places = episodes.iter().flat_map(|(episode, frames)| {
            let place = |frame| EpisodeFrame { episode: *episode, frame: frame - frames.start };
            frames.clone().map(move |frame| (place(frame), frame + 1 == frames.end))
        });
        for piece in options.read(self.dataset, field, self.environment)? {
            let piece = piece?;
            for (row, (place, is_last)) in (0..piece.shape()[0]).zip(&mut places) {
                let frame = piece.rows(row..row + 1);
                if tells_episodes_apart {
                    self.episodes.add(place.episode, frame.bytes);
                }
                let values = frame.to_tensor()?.to_f64();
                watches.iter_mut().for_each(|watch| watch.frame(place, &values, found));
                if is_last {
                    watches.iter_mut().for_each(|watch| watch.end_episode(place, found));
                }
            }
            done += piece.shape()[0] as u64;
            self.environment.progress(&task, done, field.frames())?;
        }
        Ok(())
    }

    /// The findings that only show once every field has been read.
    pub fn finish(self) -> Result<Vec<Finding>> {
        let mut findings = self.episodes.findings();
        if let (Some(state), Some(action)) = (&self.state, &self.action) {
            findings.extend(state.stuck(action, self.fps())?);
        }
        Ok(findings)
    }
}
