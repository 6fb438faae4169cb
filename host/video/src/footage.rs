//! The packets that some rows of an episode need, for copying them to another file.

use std::sync::Arc;

use anyhow::Result;
use tensormill_core::video::Footage;

use crate::camera::Camera;
use crate::mp4::{Codec, Index, Sample};

/// `shown` is the sample of each row. The footage runs from the first row's keyframe to the last
/// packet that a row shows, and any of the packets between them may be needed.
pub fn footage(
    camera: Arc<Camera>,
    episode: usize,
    index: &Index,
    shown: &[u32],
) -> Result<Option<Footage>> {
    let sample = |&at: &u32| index.samples[at as usize];
    let (Some(start), Some(&last)) =
        (shown.iter().map(|it| sample(it).keyframe).min(), shown.iter().max())
    else {
        return Ok(None);
    };
    // What is shown before the keyframe needs an earlier one, and no row shows it.
    let kept = (start..=last).filter(|at| sample(at).rank >= sample(&start).rank);
    let kept = Vec::from_iter(kept.map(|at| (sample(&at), sample(&at).keyframe == at)));
    let mut ranks = Vec::from_iter(kept.iter().map(|(it, _)| it.rank));
    ranks.sort_unstable();
    let place = |sample: Sample| ranks.partition_point(|&rank| rank < sample.rank) as u32;
    let (first, stream) = (place(sample(&shown[0])), sample(&start).stream);
    let is_even = (first..).zip(shown).all(|(expected, at)| place(sample(at)) == expected);
    if !is_even || kept.iter().any(|(it, _)| it.stream != stream) {
        return Ok(None);
    }
    let (description, stream) =
        (&index.descriptions[stream as usize], &index.streams[stream as usize]);
    let size = camera.version(episode)?.size;
    Ok(Some(Footage {
        codec: stream.codec.name(),
        description: description.clone(),
        // Only AV1's keyframes are sure to owe nothing to what came before.
        joins_with: (stream.codec == Codec::Av1).then(|| format!("{stream:?}").into()),
        packets: kept.iter().map(|&(it, is_key)| (place(it), is_key)).collect(),
        first,
        read: Box::new(move |at| {
            let Sample { offset, size: len, .. } = kept[at].0;
            let read = camera.file(episode, size).read(offset, len.into());
            camera.check_file(episode).and(read).map_err(|cause| camera.error(episode, cause))
        }),
    }))
}
