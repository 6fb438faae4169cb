//! Videos, by their indexes. No frame is decoded.

use tensormill_core::{Dataset, Environment, Field, Result};

use crate::finding::Finding;

/// The episodes whose video is there and cannot give their frames. The description reports those
/// that are missing.
pub fn check(
    dataset: &Dataset,
    field: &Field,
    environment: &dyn Environment,
) -> Result<Vec<Finding>> {
    let Some(video) = field.video() else { return Ok(Vec::new()) };
    let (ends, task) = (dataset.episode_ends(), format!("checking {}", field.name()));
    let mut findings = Vec::new();
    for (episode, (&start, &end)) in [0].iter().chain(&ends).zip(&ends).enumerate() {
        if video.check_files(std::slice::from_ref(&(start..end))).is_ok()
            && let Err(error) = video.check_episode(episode)
        {
            let finding = Finding::of("unreadable", &error);
            findings.push(Finding { episode: Some(episode as u64), ..finding });
        }
        environment.progress(&task, end, field.frames())?;
    }
    Ok(findings)
}
