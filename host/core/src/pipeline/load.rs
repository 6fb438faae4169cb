//! Putting a pipeline's fields on its device, or streaming those that the budget has no room for.

use std::sync::Arc;

use twox_hash::XxHash3_128;

use super::blocks::Blocks;
use super::fingerprint::{MOST_HASHED_BYTES, hash_some, hash_texts};
use super::frames::{Frames, Stage};
use super::stream::{Camera, Chunks, Shared, Stream, Streamed};
use super::{Held, Pipeline};
use crate::cache::{Cache, weight};
use crate::recipe::Recipe;
use crate::{Device, Environment, FieldSchema, Result, Tensor, schema, text};

/// With videos, this part of the budget is for their indexes, and as much for their decoders.
const INDEX_SHARE: u64 = 16;
/// Up to this distance between keyframes, a frame costs little more than its keyframe.
const SHORT_GROUP: u64 = 16;

/// A window's field on its way to being kept.
struct Planned {
    frames: Frames,
    /// The field's type and shape as it is gathered.
    field: FieldSchema,
    /// How the field is streamed, or `None` if it is to be resident.
    streamed: Option<Streamed>,
}

impl Planned {
    fn all<D: Device>(pipeline: &Pipeline<D>, fields: &[Frames]) -> Result<Vec<Self>> {
        let float16_fields = pipeline.chain.float16_fields()?;
        let plan = |frames: &Frames| {
            let own = frames.schema();
            let steps = schema::find(pipeline.chain.inputs(), &own.name).and_then(|it| it.steps);
            let frames = frames.narrowed_if(float16_fields.contains(&own.name.as_str()));
            Self { frames, field: FieldSchema { steps, ..own.clone() }, streamed: None }
        };
        Ok(fields.iter().map(plan).collect())
    }

    /// The bytes of all its frames as they would be kept.
    fn size(&self) -> u64 {
        let resident = || self.frames.schema_at(Stage::Resident).frame_bytes();
        let frame_bytes = self.streamed.as_ref().map_or_else(resident, Streamed::kept_bytes);
        self.frames.len().saturating_mul(frame_bytes as u64)
    }

    fn stream_chunks(&mut self) {
        self.streamed
            .get_or_insert_with(|| Streamed::Chunks(Chunks::new(self.frames.clone()).into()));
    }

    /// The distance between keyframes and the camera, if the field is a video.
    fn camera(&self) -> Option<(u64, &Camera)> {
        let Some(Streamed::Video(camera)) = &self.streamed else { return None };
        Some((self.frames.stored().encoding()?.keyframe_distance, camera))
    }
}

/// Lets samples be gathered while steps are still being fitted, and reads nothing yet.
pub fn stream_all<D: Device>(
    pipeline: &mut Pipeline<D>,
    fields: &[Frames],
    environment: &dyn Environment,
) -> Result<()> {
    let mut planned = Planned::all(pipeline, fields)?;
    planned.iter_mut().for_each(Planned::stream_chunks);
    let shared = shared_cache(&planned, environment.memory_budget(0), environment);
    let streams = planned.into_iter().enumerate().filter_map(|(window, it)| {
        let stream = Stream::new(it.frames, window, it.streamed?, shared.clone(), environment);
        Some((it.field, Held::Streamed(stream.into())))
    });
    pipeline.held = streams.collect();
    Ok(())
}

/// Loads the field of each window. Returns a hash of their contents, whatever the budget.
pub fn load<D: Device>(
    pipeline: &mut Pipeline<D>,
    fields: &[Frames],
    environment: &dyn Environment,
) -> Result<u128> {
    pipeline.held.clear();
    let mut planned = Planned::all(pipeline, fields)?;
    let (budget, block) = open_cameras(pipeline, &mut planned, environment)?;
    let sizes = Vec::from_iter(planned.iter().map(Planned::size));
    let room = largest_resident(&sizes, budget);
    let streams = |it: &&mut Planned| it.size() > room || it.frames.stored().is_on_request();
    planned.iter_mut().filter(streams).for_each(Planned::stream_chunks);
    let resident: u64 = planned.iter().filter(|it| it.streamed.is_none()).map(Planned::size).sum();
    let shared = shared_cache(&planned, budget - resident, environment);
    let Recipe { shuffle, shuffle_block, shuffle_pool, .. } = pipeline.recipe;
    let pool = block.or(shuffle_block).map(|it| it.saturating_mul(shuffle_pool.unwrap_or(8)));
    let mixed_frames = if shuffle { pool.unwrap_or(u64::MAX) } else { 0 };

    let mut contents = XxHash3_128::new();
    for (window, (it, size)) in planned.into_iter().zip(sizes).enumerate() {
        let (Planned { frames, field, streamed }, stored) = (it, fields[window].stored());
        let is_hashed_whole = size <= MOST_HASHED_BYTES && !stored.is_on_request();
        match &streamed {
            Some(Streamed::Video(it)) => contents.write(&it.reader().identity().to_le_bytes()),
            _ if !is_hashed_whole => hash_some(&frames, &mut contents)?,
            _ => {}
        }
        let hash = is_hashed_whole.then_some(&mut contents);
        let kept = match streamed {
            None => {
                let kept = frames.schema_at(Stage::Resident);
                let kept = FieldSchema { dtype: kept.dtype, ..field.clone() };
                let mut pieces = pieces(&frames, hash, environment);
                let resident = pipeline.device.load(&kept, frames.len(), &mut pieces);
                let origin = pipeline.sampling.origin();
                Held::Resident(resident.map_err(|it| it.for_field(origin, &field.name))?)
            }
            Some(streamed) => {
                if is_hashed_whole {
                    pieces(&frames, hash, environment).try_for_each(|it| it.map(drop))?;
                }
                if let Some(advice) =
                    shuffle_advice(&frames, &streamed, mixed_frames, shared.cached_frames)
                {
                    environment.observer().warn(&stored.error(advice).to_string());
                }
                Held::Streamed(
                    Stream::new(frames, window, streamed, shared.clone(), environment).into(),
                )
            }
        };
        pipeline.held.push((field, kept));
    }
    pipeline.texts.iter().for_each(|(_, runs)| hash_texts(runs, &mut contents));
    Ok(contents.finish_128())
}

/// Opens the videos, and has a local shuffle follow their keyframes. Returns the budget that is
/// left for frames, and the length of that shuffle's blocks.
fn open_cameras<D: Device>(
    pipeline: &mut Pipeline<D>,
    planned: &mut [Planned],
    environment: &dyn Environment,
) -> Result<(u64, Option<u64>)> {
    let (batch_bytes, selection) = (pipeline.batch_bytes(), pipeline.sampling.selection().clone());
    let budget = environment.memory_budget(batch_bytes);
    let videos = planned.iter().filter(|it| it.frames.stored().video().is_some()).count() as u64;
    for Planned { frames, streamed, .. } in planned.iter_mut() {
        if let Some(video) = frames.stored().video() {
            let reader = video.open(selection.ranges(), budget / INDEX_SHARE / videos)?;
            *streamed = Some(Streamed::Video(Camera::new(frames, reader, environment)?.into()));
        }
    }
    // The camera with the longest groups of pictures costs the most to enter midway.
    let slowest = planned.iter().rev().filter_map(Planned::camera).max_by_key(|it| it.0);
    let Some((_, slowest)) = slowest else { return Ok((budget, None)) };
    let Recipe { shuffle, shuffle_block, .. } = pipeline.recipe;
    let blocks = shuffle_block.filter(|_| shuffle);
    let blocks =
        blocks.map(|it| Blocks::at_keyframes(slowest.reader(), &selection, it, environment));
    let blocks = blocks.transpose()?;
    if let Some(blocks) = &blocks {
        pipeline.sampling = Arc::new(pipeline.sampling.with_blocks(blocks)?);
    }
    // A loop still holds one batch as it takes the next.
    let in_hand = (batch_bytes as u64).saturating_mul(2).min(budget / 2);
    Ok((budget - in_hand - budget / INDEX_SHARE * 2, blocks.map(|it| it.mean_frames())))
}

/// The cache for the streamed fields. It has room for a piece of each, whatever the budget.
fn shared_cache(planned: &[Planned], budget: u64, environment: &dyn Environment) -> Arc<Shared> {
    let (mut pieces, mut frame_bytes) = (0u64, 0);
    for streamed in planned.iter().filter_map(|it| it.streamed.as_ref()) {
        frame_bytes += match streamed {
            Streamed::Chunks(chunks) => {
                pieces = pieces.saturating_add(weight(chunks.piece_bytes()));
                chunks.kept_bytes() as u64
            }
            Streamed::Video(camera) => weight(camera.kept_bytes()),
        };
    }
    let (capacity, workers) = (budget.max(pieces), environment.workers());
    let cached_frames = capacity / frame_bytes.max(1);
    let cache = Cache::growing_while(capacity, environment.memory_gauge());
    Arc::new(Shared { cache, workers, cached_frames })
}

fn pieces<'a>(
    frames: &'a Frames,
    mut hash: Option<&'a mut XxHash3_128>,
    environment: &'a dyn Environment,
) -> impl Iterator<Item = Result<Tensor>> {
    let (task, mut done) = (format!("loading {}", frames.schema().name), 0);
    frames.pieces(environment).map(move |piece| {
        let piece = frames.advance(piece?, Stage::Transformed, Stage::Resident)?;
        hash.iter_mut().for_each(|hash| hash.write(piece.bytes()));
        done += piece.shape()[0] as u64;
        environment.progress(&task, done, frames.len()).map(|()| piece)
    })
}

/// The size of the largest field that is loaded whole. Where not all fit, the smallest stay within
/// a quarter of the budget.
fn largest_resident(sizes: &[u64], budget: u64) -> u64 {
    let sum_up_to = |most: u64| {
        sizes.iter().filter(|&&size| size <= most).fold(0u64, |sum, &it| sum.saturating_add(it))
    };
    let room = if sum_up_to(u64::MAX) <= budget { budget } else { budget / 4 };
    sizes.iter().copied().filter(|&it| sum_up_to(it) <= room).max().unwrap_or(0)
}

/// What to change, if an order that mixes so many frames at a time would have the same ones decoded
/// again and again.
fn shuffle_advice(frames: &Frames, streamed: &Streamed, mixed: u64, cached: u64) -> Option<String> {
    let block = match streamed {
        Streamed::Chunks(it) => {
            Some(it.piece_frames()).filter(|&it| (2..frames.len()).contains(&it))
        }
        Streamed::Video(camera) if camera.has_store() => None,
        Streamed::Video(_) => {
            Some(frames.stored().encoding()?.keyframe_distance).filter(|&it| it > SHORT_GROUP)
        }
    };
    let block = block.filter(|_| mixed.min(frames.len()) > cached)?;
    let pool = (cached / block).saturating_sub(1).clamp(1, 1024);
    Some(format!(
        "its {} exceed the memory budget, and this shuffle reads its chunks many times; \
         shuffle_block = {block} with shuffle_pool = {pool} would read each about once",
        text::bytes(frames.len().saturating_mul(streamed.kept_bytes() as u64))
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_fields_stay_whole_or_else_only_the_small_ones() {
        assert_eq!(largest_resident(&[10, 90], 100), 90);
        assert_eq!(largest_resident(&[10, 91], 100), 10);
        assert_eq!(largest_resident(&[600, 10, 16, 0], 100), 10);
        assert_eq!(largest_resident(&[5, 5], 0), 0);
    }
}
