//! Putting a pipeline's fields on its device, or streaming those that the budget has no room for.

use twox_hash::XxHash3_128;

use super::frames::Frames;
use super::stream::Stream;
use super::{Chain, Held, Pipeline};
use crate::recipe::Recipe;
use crate::{DType, Device, Environment, FieldSchema, Result, Tensor, schema, text};

/// A larger field enters the fingerprint by a few frames, so that streaming needs no extra pass.
const MOST_HASHED_BYTES: u64 = 256_000_000;
const HASHED_FRAMES: u64 = 8;

/// A window's field on its way to being kept.
struct Planned<'a> {
    frames: &'a Frames,
    /// As it is gathered.
    field: FieldSchema,
    narrows: bool,
    size: u64,
}

fn plan<'a>(chain: &Chain, fields: &'a [Frames]) -> Result<Vec<Planned<'a>>> {
    let float16_fields = chain.float16_fields()?;
    let plan = |frames: &'a Frames| {
        let own = frames.schema();
        let steps = schema::find(chain.inputs(), &own.name).and_then(|field| field.steps);
        let narrows = float16_fields.contains(&own.name.as_str());
        let size = frames.len().saturating_mul((own.frame_bytes() >> usize::from(narrows)) as u64);
        Planned { frames, field: FieldSchema { steps, ..own.clone() }, narrows, size }
    };
    Ok(fields.iter().map(plan).collect())
}

/// Lets samples be gathered while steps are still being fitted, and reads nothing yet.
pub fn stream_all<D: Device>(
    pipeline: &mut Pipeline<D>,
    fields: &[Frames],
    environment: &dyn Environment,
) -> Result<()> {
    let cache_bytes = environment.memory_budget() / fields.len().max(1) as u64;
    let streams = plan(&pipeline.chain, fields)?.into_iter().map(|it| {
        (it.field, Held::Streamed(Stream::new(it.frames.clone(), it.narrows, cache_bytes).into()))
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
    let Pipeline { chain, device, held, recipe, sampling, .. } = pipeline;
    let planned = plan(chain, fields)?;
    let sizes = Vec::from_iter(planned.iter().map(|field| field.size));
    let caches = cache_sizes(&sizes, environment.memory_budget());
    held.clear();

    let mut contents = XxHash3_128::new();
    for (Planned { frames, field, narrows, size }, cache_bytes) in planned.into_iter().zip(caches) {
        let name = &frames.schema().name;
        let is_hashed_whole = size <= MOST_HASHED_BYTES;
        if !is_hashed_whole {
            hash_some(frames, &mut contents)?;
        }
        let hash = is_hashed_whole.then_some(&mut contents);
        let kept = match cache_bytes {
            None => {
                let dtype = if narrows { DType::Float16 } else { field.dtype };
                let stored = FieldSchema { dtype, ..field.clone() };
                let mut pieces = pieces(frames, narrows, hash, environment);
                let resident = device.load(&stored, frames.len(), &mut pieces);
                Held::Resident(resident.map_err(|it| it.for_field(sampling.origin(), name))?)
            }
            Some(cache_bytes) => {
                if is_hashed_whole {
                    pieces(frames, narrows, hash, environment).try_for_each(|it| it.map(drop))?;
                }
                let stream = Stream::new(frames.clone(), narrows, cache_bytes);
                if let Some(advice) = advice(recipe, &stream, size) {
                    environment.observer().warn(&frames.stored().error(advice).to_string());
                }
                Held::Streamed(Box::new(stream))
            }
        };
        held.push((field, kept));
    }
    Ok(contents.finish_128())
}

fn pieces<'a>(
    frames: &'a Frames,
    narrows: bool,
    mut hash: Option<&'a mut XxHash3_128>,
    environment: &'a dyn Environment,
) -> impl Iterator<Item = Result<Tensor>> {
    let (task, mut done) = (format!("loading {}", frames.schema().name), 0);
    frames.pieces(environment).map(move |piece| {
        let piece = frames.narrowed_if(narrows, piece?)?;
        hash.iter_mut().for_each(|hash| hash.write(piece.bytes()));
        done += piece.shape()[0] as u64;
        environment.progress(&task, done, frames.len()).map(|()| piece)
    })
}

fn hash_some(frames: &Frames, hash: &mut XxHash3_128) -> Result<()> {
    let indexes = (0..HASHED_FRAMES).map(|at| (frames.len() - 1) * at / (HASHED_FRAMES - 1));
    for frame in indexes.filter_map(|index| frames.selection().stored_frame(index)) {
        hash.write(frames.read_alone(frame)?.bytes());
    }
    Ok(())
}

/// The size of each field's cache, or `None` for one that is loaded whole.
///
/// Where not all fit, the smallest stay within a quarter of the budget. The others share the rest
/// by their sizes, so that each keeps equally many frames.
fn cache_sizes(sizes: &[u64], budget: u64) -> Vec<Option<u64>> {
    let sum_up_to = |most: u64| {
        sizes.iter().filter(|&&size| size <= most).fold(0u64, |sum, &it| sum.saturating_add(it))
    };
    let total = sum_up_to(u64::MAX);
    let room = if total <= budget { budget } else { budget / 4 };
    let largest_whole =
        sizes.iter().copied().filter(|&it| sum_up_to(it) <= room).max().unwrap_or(0);
    let whole = sum_up_to(largest_whole);
    let share = |size| u128::from(budget - whole) * u128::from(size) / u128::from(total - whole);
    sizes.iter().map(|&size| (size > largest_whole).then(|| share(size) as u64)).collect()
}

/// What to change, if the recipe's order would have the same chunks decoded again and again.
fn advice(recipe: &Recipe, stream: &Stream, size: u64) -> Option<String> {
    let (piece, cached) = (stream.piece_frames(), stream.cached_frames());
    let pool = recipe.shuffle_block.map(|it| it.saturating_mul(recipe.shuffle_pool.unwrap_or(8)));
    if !recipe.shuffle || piece == 1 || pool.is_some_and(|frames| frames <= cached) {
        return None;
    }
    let pool = (cached / piece).saturating_sub(1).clamp(1, 1024);
    Some(format!(
        "its {} exceed the memory budget, and this shuffle reads its chunks many times; \
         shuffle_block = {piece} with shuffle_pool = {pool} would read each about once",
        text::bytes(size)
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_fields_stay_whole_and_large_ones_share_the_rest() {
        assert_eq!(cache_sizes(&[10, 90], 100), [None, None]);
        assert_eq!(cache_sizes(&[10, 91], 100), [None, Some(90)]);
        assert_eq!(cache_sizes(&[600, 10, 300, 0], 100), [Some(60), None, Some(30), None]);
        assert_eq!(cache_sizes(&[5, 5], 0), [Some(0), Some(0)]);
    }
}
