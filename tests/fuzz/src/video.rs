//! MP4 files, as a camera of one episode.

use std::sync::Arc;

use tensormill_core::Clip;
use tensormill_formats::{MemorySource, Recording};

use crate::MOST_VALUES;

const ROWS: u64 = 6;

/// Reads the index, and decodes the frames if they are AV1 and small.
pub fn video(input: &[u8]) -> Option<()> {
    let recording = Recording {
        origin: "fuzz".into(),
        name: "camera".into(),
        source: Arc::new(MemorySource::from_iter([("video.mp4", input)])),
        clips: vec![Clip::new("video.mp4".into(), 0.0)],
        episode_ends: [ROWS].into(),
        episode_numbers: [0].into(),
        times: None,
        fps: Some(10.0),
        shape: Vec::new(),
        depth: None,
    };
    let camera = tensormill_video::open_camera(recording).ok()?;
    camera.video()?.check_episode(0).ok()?;
    // Other codecs need a library that may be absent.
    if camera.frame_bytes() > 4 * MOST_VALUES || camera.encoding()?.codec != "av1" {
        return Some(());
    }
    let frames = camera.read_all().ok()?;
    assert_eq!(frames.bytes().len(), ROWS as usize * camera.frame_bytes());
    Some(())
}
