//! Videos, by their indexes.

use tensormill_core::text::grouped;
use tensormill_core::video::Video;
use tensormill_core::{Dataset, Environment, Field, Result};

use crate::finding::Finding;
use crate::soundness::Episode;

/// A camera with videos for fewer than one in so many episodes was not meant to be downloaded.
const MOST_EPISODES_PER_VIDEO: usize = 4;

/// The cameras that have no video at all.
pub fn not_downloaded(dataset: &Dataset) -> impl Iterator<Item = Finding> {
    let (metadata, episodes) = (dataset.metadata(), dataset.episode_ends().len());
    metadata.without_videos.iter().map(move |name| mostly_missing(name, 0, episodes, episodes))
}

fn mostly_missing(camera: &str, first: u64, missing: usize, episodes: usize) -> Finding {
    let [missing, all] = [missing, episodes].map(|it| grouped(it as u64));
    let message = format!("the video is missing for {missing} of {all} episodes");
    Finding::warning("metadata", message).in_field(camera).in_episode(first)
}

/// Reports the episodes whose video cannot give their frames, and returns the others.
pub fn check(
    field: &Field,
    video: &dyn Video,
    episodes: &[Episode],
    environment: &dyn Environment,
    findings: &mut Vec<Finding>,
) -> Result<Vec<Episode>> {
    let task = format!("checking {}", field.name());
    video.fetch_indexes(&Vec::from_iter(episodes.iter().map(|(_, frames)| frames.clone())));
    let (mut sound, mut missing) = (Vec::new(), Vec::new());
    for (episode, frames) in episodes {
        let unreadable = |error| Finding::of("unreadable", &error).in_episode(*episode);
        if let Err(error) = video.check_files(std::slice::from_ref(frames)) {
            missing.push(unreadable(error));
        } else if let Err(error) = video.check_episode(*episode as usize) {
            findings.push(unreadable(error));
        } else {
            let misdeclared = video.misdeclared_size().map(|it| Finding::error("metadata", it));
            findings.extend(misdeclared.map(|it| it.in_field(field.name()).in_episode(*episode)));
            sound.push((*episode, frames.clone()));
        }
        environment.progress(&task, frames.end, field.frames())?;
    }
    match missing.first().and_then(|first| first.episode) {
        Some(first)
            if (episodes.len() - missing.len()) * MOST_EPISODES_PER_VIDEO < episodes.len() =>
        {
            findings.push(mostly_missing(field.name(), first, missing.len(), episodes.len()))
        }
        _ => findings.extend(missing),
    }
    Ok(sound)
}
