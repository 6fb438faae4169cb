//! H.264 with intra refresh, whose listed keyframes are only where a refresh begins.

use super::track::{Listed, Track};
use super::{Codec, File};

/// A packet has only a few headers and messages before its first slice.
const MOST_UNITS: usize = 16;

/// Takes the mark off keyframes that are predicted from other frames.
pub fn unmark_predicted_keyframes(track: &mut Track, file: File<'_>) {
    let is_predicted = |sample: &Listed| {
        let stream = &track.streams[sample.stream as usize];
        stream.codec == Codec::H264
            && starts_predicted(file, sample, stream.prefix_bytes()) == Some(true)
    };
    // The first keyframe is always whole. The second stands for the rest, which spares reading
    // each.
    if track.samples.iter().filter(|it| it.is_key).nth(1).is_some_and(is_predicted) {
        track.samples.iter_mut().for_each(|it| it.is_key = it.is_key && !is_predicted(it));
    }
}

fn starts_predicted(file: File<'_>, sample: &Listed, prefix_bytes: usize) -> Option<bool> {
    let mut at = 0;
    for _ in 0..MOST_UNITS {
        let offset = sample.offset.checked_add(at).filter(|_| at < sample.size.into())?;
        let head = file.read(offset, prefix_bytes as u64 + 2).ok()?;
        let (len, unit) = head.split_at(prefix_bytes);
        match unit[0] & 0x1f {
            5 => return Some(false),
            // The first slice starts with a 1, and then its type: 2 or 7 for an intra slice.
            1 => return Some(unit[1] >> 4 != 0b1011 && unit[1] != 0b1000_1000),
            _ => {
                at += prefix_bytes as u64 + len.iter().fold(0, |len, &it| len << 8 | u64::from(it))
            }
        }
    }
    None
}
