//! Putting a pipeline's fields on its device, or streaming those that the budget has no room for.

use std::sync::Arc;

use twox_hash::XxHash3_128;

use super::blocks::Blocks;
use super::fingerprint::{MOST_HASHED_BYTES, hash_some};
use super::frames::{Frames, Stage};
use super::stream::{Camera, Chunks, Pictures, Shared, Stream, Streamed};
use super::texts::Texts;
use super::{Held, Pipeline};
use crate::cache::{Cache, weight};
use crate::recipe::Recipe;
use crate::sharing::{Placement, SPARE_BYTES, SharedField};
use crate::{
    Bound, Dataset, Device, Environment, Field, FieldSchema, Result, Tensor, schema, text,
};

/// With videos, this part of the budget is for their indexes, and as much for their decoders.
const INDEX_SHARE: u64 = 16;
/// Up to this distance between keyframes, a frame costs little more than its keyframe.
const SHORT_GROUP: u64 = 16;
/// Beyond either of these, a field on a server is fetched as batches need it, whatever the budget.
const MOST_FETCHED_EPISODES: usize = 256;
const MOST_FETCHED_BYTES: u64 = 64_000_000;

/// A window's field on its way to being kept.
struct Planned {
    frames: Frames,
    /// The field's type and shape as it is gathered.
    field: FieldSchema,
    /// How the field is streamed, or `None` if it is to be resident.
    streamed: Option<Streamed>,
    /// Its room, if it is to be resident in shared memory.
    room: Option<Box<dyn SharedField>>,
}

impl Planned {
    fn all<D: Device>(pipeline: &Pipeline<D>, fields: &[Frames]) -> Result<Vec<Self>> {
        let float16_fields = pipeline.chain.float16_fields()?;
        let plan = |frames: &Frames| {
            let own = frames.schema();
            let steps = schema::find(pipeline.chain.inputs(), &own.name).and_then(|it| it.steps);
            let frames = frames.narrowed_if(float16_fields.contains(&own.name.as_str()));
            Self { frames, field: FieldSchema { steps, ..own.clone() }, streamed: None, room: None }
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

    /// Finds a resident field's place among the ranks and workers, or else streams it.
    fn place(&mut self, environment: &dyn Environment) {
        match environment
            .place_field(self.frames.identity(Stage::Resident), self.size() + SPARE_BYTES)
        {
            Placement::Private => {}
            Placement::Shared(room) => self.room = Some(room),
            Placement::Streamed => self.stream_chunks(),
        }
    }

    /// The distance between keyframes, the camera and its field, if the field is a video.
    fn camera(&self) -> Option<(u64, &Camera, &Field)> {
        let Some(Streamed::Video(camera)) = &self.streamed else { return None };
        Some((self.frames.stored().encoding()?.keyframe_distance, camera, self.frames.stored()))
    }
}

/// Lets samples be gathered while steps are still being fitted, and reads nothing yet.
pub fn stream_all<D: Device>(
    pipeline: &mut Pipeline<D>,
    dataset: &Dataset,
    fields: &[Frames],
    environment: &dyn Environment,
) -> Result<()> {
    let mut planned = Planned::all(pipeline, fields)?;
    planned.iter_mut().for_each(Planned::stream_chunks);
    let shared = shared_cache(&planned, environment.memory_budget(0), 0, environment);
    let streams = planned.into_iter().enumerate().filter_map(|(window, it)| {
        let stream = Stream::new(it.frames, window, it.streamed?, shared.clone(), environment);
        Some((it.field, Held::Streamed(stream.into())))
    });
    pipeline.held = streams.collect();
    let chain = &pipeline.chain;
    let needs_texts = chain.input_texts().any(|name| chain.transforms_text(name));
    if needs_texts { load_texts(pipeline, dataset, environment) } else { Ok(()) }
}

fn has_many_episodes<D: Device>(pipeline: &Pipeline<D>, dataset: &Dataset) -> bool {
    dataset.metadata().storage.pin.is_some()
        && pipeline.outline().episodes.len() > MOST_FETCHED_EPISODES
}

fn load_texts<D: Device>(
    pipeline: &mut Pipeline<D>,
    dataset: &Dataset,
    environment: &dyn Environment,
) -> Result<()> {
    let (selection, is_lazy) =
        (pipeline.sampling.selection(), has_many_episodes(pipeline, dataset));
    for name in pipeline.chain.input_texts().skip(pipeline.texts.len()) {
        pipeline
            .texts
            .push((name.into(), Texts::new(dataset, name, selection, is_lazy, environment)?));
    }
    Ok(())
}

/// Loads the field or text of each window. Returns a hash of their contents, whatever the budget.
pub fn load<D: Device>(
    pipeline: &mut Pipeline<D>,
    dataset: &Dataset,
    fields: &[Frames],
    environment: &dyn Environment,
) -> Result<u128> {
    pipeline.held.clear();
    let mut planned = Planned::all(pipeline, fields)?;
    let (budget, block) = open_cameras(pipeline, &mut planned, environment)?;
    let Recipe { shuffle, shuffle_block, shuffle_pool, .. } = pipeline.recipe;
    let pool = block.or(shuffle_block).map(|it| it.saturating_mul(shuffle_pool.unwrap_or(8)));
    let mixed_frames = if shuffle { pool.unwrap_or(u64::MAX) } else { 0 };

    let is_remote = dataset.metadata().storage.pin.is_some();
    let has_many_episodes = has_many_episodes(pipeline, dataset);
    let is_lazy = |it: &Planned| {
        let is_large = is_remote && it.size() > MOST_FETCHED_BYTES;
        it.frames.stored().is_on_request() || has_many_episodes || is_large
    };
    let hashed_whole =
        Vec::from_iter(planned.iter().map(|it| it.size() <= MOST_HASHED_BYTES && !is_lazy(it)));
    let room = largest_resident(&Vec::from_iter(planned.iter().map(Planned::size)), budget);
    for it in &mut planned {
        if it.size() > room || is_lazy(it) {
            it.stream_chunks();
        } else if D::ADOPT.is_some() {
            it.place(environment);
        }
    }
    let resident: u64 = planned.iter().filter(|it| it.streamed.is_none()).map(Planned::size).sum();
    keep_notes_of_pictures(&mut planned, budget - resident, mixed_frames);
    let shared = shared_cache(&planned, budget - resident, mixed_frames, environment);

    let mut contents = XxHash3_128::new();
    for (window, (it, is_hashed_whole)) in planned.into_iter().zip(hashed_whole).enumerate() {
        let (size, Planned { frames, field, streamed, room }) = (it.size(), it);
        match &streamed {
            Some(Streamed::Video(it)) => contents.write(&it.reader().identity().to_le_bytes()),
            _ if !is_hashed_whole => hash_some(&frames, &mut contents)?,
            _ => {}
        }
        let hash = is_hashed_whole.then_some(&mut contents);
        let kept = match streamed {
            None => {
                let kept =
                    FieldSchema { dtype: frames.schema_at(Stage::Resident).dtype, ..field.clone() };
                let resident = match room.zip(D::ADOPT) {
                    Some((room, adopt)) => {
                        let bytes = room.load(
                            &mut pieces(&frames, None, environment),
                            environment.observer(),
                        )?;
                        hash.into_iter()
                            .for_each(|hash| hash.write(&(*bytes).as_ref()[..size as usize]));
                        Ok(adopt(&kept, bytes))
                    }
                    None => pipeline.device.load(
                        &kept,
                        frames.len(),
                        &mut pieces(&frames, hash, environment),
                    ),
                };
                let mut resident =
                    resident.map_err(|it| it.for_field(dataset.origin(), &field.name))?;
                D::reuse(&mut resident, environment.spares());
                Held::Resident(resident)
            }
            Some(streamed) => {
                if is_hashed_whole {
                    pieces(&frames, hash, environment).try_for_each(|it| it.map(drop))?;
                }
                if let Some(advice) =
                    shuffle_advice(&frames, &streamed, mixed_frames, shared.cached_frames)
                {
                    environment.observer().warn(&frames.stored().error(advice).to_string());
                }
                Held::Streamed(
                    Stream::new(frames, window, streamed, shared.clone(), environment).into(),
                )
            }
        };
        pipeline.held.push((field, kept));
    }
    load_texts(pipeline, dataset, environment)?;
    pipeline.texts.iter().for_each(|(_, texts)| texts.hash(&mut contents));
    Ok(contents.finish_128())
}

/// Where the cache has no room for the pixels that the order mixes, it keeps notes of pictures.
fn keep_notes_of_pictures(planned: &mut [Planned], budget: u64, mixed_frames: u64) {
    let streamed = planned.iter().filter_map(|it| it.streamed.as_ref());
    let (count, frame_bytes) =
        (streamed.clone().count(), streamed.map(Streamed::kept_bytes).sum::<usize>());
    for Planned { frames, streamed, .. } in planned {
        let is_crowded = mixed_frames.min(frames.len()).saturating_mul(frame_bytes as u64) > budget;
        if is_crowded && matches!(streamed, Some(Streamed::Chunks(_))) {
            // The shared cache may get only this much of the budget.
            let pictures = Pictures::new(frames, budget / 3 * 2 / count as u64);
            pictures.into_iter().for_each(|it| *streamed = Some(Streamed::Pictures(it.into())));
        }
    }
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
    let Some((_, slowest, slowest_field)) = slowest else { return Ok((budget, None)) };
    let Recipe { shuffle, shuffle_block, .. } = pipeline.recipe;
    let blocks = shuffle_block.filter(|_| shuffle);
    if let Some(video) = slowest_field.video().filter(|_| blocks.is_some()) {
        video.fetch_indexes(selection.ranges());
    }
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
fn shared_cache(
    planned: &[Planned],
    budget: u64,
    mixed_frames: u64,
    environment: &dyn Environment,
) -> Arc<Shared> {
    let (mut pieces, mut frame_bytes) = (0u64, 0);
    for streamed in planned.iter().filter_map(|it| it.streamed.as_ref()) {
        frame_bytes += match streamed {
            Streamed::Chunks(chunks) => {
                pieces = pieces.saturating_add(weight(chunks.piece_bytes()));
                chunks.kept_bytes() as u64
            }
            other => weight(other.kept_bytes()),
        };
    }
    let across = (frame_bytes > 0).then(|| environment.shared_cache()).flatten();
    let capacity = (budget / environment.ranks()).max(pieces);
    let in_use = across.as_ref().and_then(|it| it.capacity());
    let cached_frames =
        in_use.map_or(capacity, |it| it.min(budget).max(pieces)) / frame_bytes.max(1);
    let frames = planned.first().map_or(0, |it| it.frames.len());
    // Unless all frames fit, each rank needs room for those that it mixes.
    let users = if in_use.is_some() && frames > cached_frames { environment.ranks() } else { 1 };
    let cached_frames = cached_frames / users;
    Arc::new(Shared {
        cache: Cache::growing_while(capacity, environment.memory_gauge()),
        across,
        fewest_bytes: pieces.saturating_mul(2),
        workers: environment.workers(Bound::Processor),
        fetchers: environment.workers(Bound::Network),
        holds_pool: mixed_frames.min(frames) <= cached_frames,
        cached_frames,
    })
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
        Streamed::Pictures(_) => None,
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
