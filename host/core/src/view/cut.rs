//! A view of some frames of some episodes.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::catalog::ViewCatalog;
use super::video::CutVideo;
use crate::{
    AbsentChunks, Dataset, Error, Field, FrameReader, Metadata, Pages, Result, TextReader,
};

/// Where a view's frames lie in the dataset beneath it.
pub struct Cut {
    /// For each of the view's episodes, its number and its frames beneath.
    pub episodes: Vec<(u64, Range<u64>)>,
    /// For each of the view's episodes, whether it has all its frames.
    pub are_whole: Vec<bool>,
    /// Where each episode ends in the view.
    ends: Vec<u64>,
}

impl Cut {
    /// The episode that has one of the view's frames: its frames in the view, and beneath it.
    pub fn around(&self, frame: u64) -> [Range<u64>; 2] {
        let at = self.ends.partition_point(|&end| end <= frame).min(self.ends.len() - 1);
        let (beneath, end) = (self.episodes[at].1.clone(), self.ends[at]);
        [end - (beneath.end - beneath.start)..end, beneath]
    }

    pub fn frame_beneath(&self, frame: u64) -> u64 {
        let [own, beneath] = self.around(frame);
        frame - own.start + beneath.start
    }

    /// Those of some frames beneath that lie in the episode of one of the view's frames.
    pub fn in_view(&self, frame: u64, beneath: Range<u64>) -> Range<u64> {
        let [own, kept] = self.around(frame);
        let in_view = |frame: u64| frame.clamp(kept.start, kept.end) - kept.start + own.start;
        in_view(beneath.start)..in_view(beneath.end)
    }

    /// The same frames beneath, with neighbours joined.
    pub fn beneath(&self, ranges: &[Range<u64>]) -> Vec<Range<u64>> {
        let mut joined: Vec<Range<u64>> = Vec::new();
        for &Range { mut start, end } in ranges {
            while start < end {
                let (first, stop) = (self.frame_beneath(start), end.min(self.around(start)[0].end));
                match joined.last_mut() {
                    Some(last) if last.end == first => last.end += stop - start,
                    _ => joined.push(first..first + (stop - start)),
                }
                start = stop;
            }
        }
        joined
    }
}

struct CutFrames(Field, Arc<Cut>);

impl FrameReader for CutFrames {
    fn read(&self, frames: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        self.1.beneath(&[frames]).into_iter().try_for_each(|it| self.0.reader().read(it, out))
    }

    fn chunk_frames(&self) -> u64 {
        self.0.reader().chunk_frames()
    }

    fn absent_chunks(&self) -> Result<Option<AbsentChunks>> {
        self.0.reader().absent_chunks()
    }

    fn pages(&self) -> Option<Arc<dyn Pages>> {
        Some(Arc::new(CutPages(self.0.reader().pages()?, self.1.clone())))
    }
}

struct CutPages(Arc<dyn Pages>, Arc<Cut>);

impl Pages for CutPages {
    fn note_bytes(&self, is_brief: bool) -> Option<u64> {
        self.0.note_bytes(is_brief)
    }

    fn group(&self, frame: u64) -> Result<Range<u64>> {
        Ok(self.1.in_view(frame, self.0.group(self.1.frame_beneath(frame))?))
    }

    fn read_notes(
        &self,
        frames: Range<u64>,
        is_brief: bool,
        sink: &mut dyn FnMut(u64, &[u8]),
    ) -> Result<()> {
        let start = self.1.frame_beneath(frames.start);
        let beneath = start..start + (frames.end - frames.start);
        self.0.read_notes(beneath, is_brief, &mut |frame, note| {
            sink(frame - start + frames.start, note)
        })
    }

    fn decode(&self, frame: u64, note: &[u8], out: &mut Vec<u8>) -> Result<()> {
        self.0.decode(self.1.frame_beneath(frame), note, out)
    }
}

struct CutTexts(Arc<dyn TextReader>, Arc<Cut>);

impl TextReader for CutTexts {
    fn read(&self, frames: Range<u64>) -> Result<Vec<String>> {
        let parts = self.1.beneath(&[frames]).into_iter().map(|it| self.0.read(it));
        Ok(parts.collect::<Result<Vec<_>>>()?.concat())
    }
}

impl Dataset {
    /// `kept` has ascending episodes, each with frames that are counted from its start.
    pub(super) fn cut(&self, kept: Vec<(u64, Range<u64>)>) -> Result<Self> {
        let (ends, lengths) = (self.episode_ends(), self.episode_lengths());
        if kept.is_empty() {
            return Err(Error::usage("the view would have no episode"));
        }
        let is_whole =
            |(episode, frames): &(u64, Range<u64>)| *frames == (0..lengths[*episode as usize]);
        if kept.len() == ends.len() && kept.iter().all(is_whole) {
            return Ok(self.clone());
        }
        let in_dataset = |(episode, frames): &(u64, Range<u64>)| {
            let start = ends[*episode as usize] - lengths[*episode as usize];
            (*episode, start + frames.start..start + frames.end)
        };
        let new_ends = kept.iter().scan(0, |end, (_, frames)| {
            *end += frames.end - frames.start;
            Some(*end)
        });
        let cut = Arc::new(Cut {
            episodes: kept.iter().map(in_dataset).collect(),
            are_whole: kept.iter().map(is_whole).collect(),
            ends: new_ends.collect(),
        });

        let frames = cut.ends.last().copied().unwrap_or(0);
        let fields = self.all_fields().iter().map(|(name, field)| {
            let field = field.clone().and_then(|field| {
                self.check_length(&field)?;
                let video =
                    field.shared_video().map(|it| Arc::new(CutVideo::new(it, cut.clone())) as _);
                Ok(field.read_through(
                    frames,
                    Arc::new(CutFrames(field.clone(), cut.clone())),
                    video,
                ))
            });
            (name.clone(), field)
        });
        let view = Self::new(self.origin(), fields.collect(), Some(cut.ends.clone()))?;
        let mut metadata = cut_metadata(self.metadata(), &kept, &cut);
        for (at, _) in kept.iter().enumerate().filter(|(_, it)| !is_whole(it)) {
            view.forget_lost_tasks(at, &mut metadata)?;
        }
        Ok(view.with_metadata(metadata))
    }

    /// A trim may have cut off all frames of one of an episode's tasks.
    fn forget_lost_tasks(&self, episode: usize, metadata: &mut Metadata) -> Result<()> {
        let tasks = metadata.tasks.get_mut(episode).filter(|tasks| tasks.len() > 1);
        let is_sound = !metadata.damaged.contains_key(&(episode as u64));
        let (Some(tasks), Ok(indexes), true) = (tasks, self.field("task_index"), is_sound) else {
            return Ok(());
        };
        let (end, length) = (self.episode_ends()[episode], self.episode_lengths()[episode]);
        let indexes = indexes.read(end - length..end)?.to_f64().into_iter();
        let left =
            BTreeSet::from_iter(indexes.filter_map(|it| metadata.task_texts.get(&(it as u64))));
        tasks.retain(|task| left.iter().any(|it| it.trim() == task.trim()));
        Ok(())
    }
}

fn cut_metadata(old: &Metadata, kept: &[(u64, Range<u64>)], cut: &Arc<Cut>) -> Metadata {
    fn pick<T: Clone>(all: &[T], kept: &[(u64, Range<u64>)]) -> Vec<T> {
        kept.iter().filter_map(|(episode, _)| all.get(*episode as usize).cloned()).collect()
    }
    let place =
        |episode: &u64| kept.binary_search_by_key(episode, |it| it.0).ok().map(|at| at as u64);
    let mut new = old.clone();
    (new.tasks, new.episode_numbers) = (pick(&old.tasks, kept), pick(&old.episode_numbers, kept));
    new.episode_names = match old.episode_names.is_empty() {
        true => kept.iter().map(|(episode, _)| format!("{episode} in the files")).collect(),
        false => pick(&old.episode_names, kept),
    };
    new.stored_episodes = kept.iter().map(|(episode, _)| old.stored_episode(*episode)).collect();
    let earlier = |episode: &u64| old.first_frames.get(*episode as usize).copied().unwrap_or(0);
    new.first_frames =
        kept.iter().map(|(episode, frames)| earlier(episode) + frames.start).collect();
    new.damaged =
        old.damaged.iter().filter_map(|(it, why)| Some((place(it)?, why.clone()))).collect();
    new.splits.values_mut().for_each(|it| *it = it.iter().filter_map(place).collect());
    new.videos.values_mut().for_each(|clips| *clips = pick(clips, kept));
    new.texts.values_mut().for_each(|it| *it = Arc::new(CutTexts(it.clone(), cut.clone())));
    new.catalog = old.catalog.clone().map(|it| ViewCatalog::of_cut(it, cut.clone()));
    new
}
