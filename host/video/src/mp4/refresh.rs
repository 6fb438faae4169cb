//! H.264 with intra refresh, whose listed keyframes are only where a refresh begins.

use anyhow::Result;

use super::track::{Listed, Track};
use super::{Codec, File};

/// A packet has only a few headers and messages before its first slice.
const MOST_UNITS: usize = 16;

/// Takes the mark off keyframes that are predicted from other frames.
pub fn unmark_predicted_keyframes(track: &mut Track, file: File<'_>) -> Result<()> {
    let is_predicted = |sample: &Listed| {
        let stream = &track.streams[sample.stream as usize];
        Ok::<_, anyhow::Error>(
            stream.codec == Codec::H264 && starts_predicted(file, sample, stream.prefix_bytes())?,
        )
    };
    // The first keyframe is always whole. The second stands for the rest, which spares reading
    // each.
    if track.samples.iter().filter(|it| it.is_key).nth(1).map_or(Ok(false), is_predicted)? {
        for sample in &mut track.samples {
            sample.is_key = sample.is_key && !is_predicted(sample)?;
        }
    }
    Ok(())
}

fn starts_predicted(file: File<'_>, sample: &Listed, prefix_bytes: usize) -> Result<bool> {
    let mut at = 0;
    for _ in 0..MOST_UNITS {
        let (offset, len) = (sample.offset.saturating_add(at), prefix_bytes as u64 + 2);
        if at >= sample.size.into() || file.check_range(offset, len).is_err() {
            break;
        }
        let head = file.read(offset, len)?;
        let (len, unit) = head.split_at(prefix_bytes);
        match unit[0] & 0x1f {
            5 => return Ok(false),
            // The first slice starts with a 1, and then its type: 2 or 7 for an intra slice.
            1 => return Ok(unit[1] >> 4 != 0b1011 && unit[1] != 0b1000_1000),
            _ => {
                at += prefix_bytes as u64 + len.iter().fold(0, |len, &it| len << 8 | u64::from(it))
            }
        }
    }
    Ok(false)
}
