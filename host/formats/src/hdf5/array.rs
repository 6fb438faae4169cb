//! One key of every demo, as one array.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use hdf5_reader::Dataset;
use tensormill_core::DType;

use super::Demos;
use super::demo::{Demo, Member};
use super::rows::{self, Cell};
use crate::array::{Array, checked_bytes, ends_of, in_parts};
use crate::picture::{Layout, is_picture};

/// A row that is shorter holds no picture, whatever its first bytes are.
const SMALLEST_PICTURE: u64 = 64;
/// The library is asked for about this much at a time.
const PIECE_BYTES: u64 = 16 << 20;

struct Joined {
    demos: Arc<Demos>,
    ends: Vec<u64>,
    key: String,
    dtype: DType,
    shape: Vec<u64>,
    chunk_frames: u64,
    picture: Option<Layout>,
}

/// Opens the array of one key. The inner error says why the key, although sound, is no field.
pub(super) fn open(demos: &Arc<Demos>, key: &str) -> Result<Result<Box<dyn Array>, &'static str>> {
    // An empty demo's arrays have whatever type and shape its writer fell back on.
    let with_frames = || demos.all.iter().filter(|demo| demo.length > 0 && demo.damage.is_none());
    let filled = || with_frames().filter_map(|demo| Some((demo, demo.members.get(key)?)));
    let is_per_frame = |(demo, member): (&Demo, &Member)| {
        let further = member.shape.first().and_then(|rows| rows.checked_sub(demo.length));
        further.is_some_and(|rows| rows <= demos.has_final_observations.into())
    };
    let is_per_episode =
        |(_, member): (&Demo, &Member)| member.shape.first().is_none_or(|&it| it <= 1);
    // ALOHA's `compress_len` has a row for each camera.
    if key == "compress_len" || (filled().all(is_per_episode) && !filled().all(is_per_frame)) {
        return Ok(Err("it describes each episode, and not each frame"));
    }
    let (first_demo, first) = filled().next().context("it has no frames")?;
    let cell = first.cell.clone().map_err(|cause| anyhow!(cause))?;
    let may_be_a_picture = match (cell, &first.shape[..]) {
        (Cell::Number(element), &[_, (SMALLEST_PICTURE..)]) | (Cell::Sequence(element), [_]) => {
            element.dtype == DType::UInt8
        }
        (Cell::Bytes(SMALLEST_PICTURE..), [_]) => true,
        _ => false,
    };
    let (row, chunk) = first_demo.with_array(&demos.handles, key, |array| {
        rows::refuse_odd_numbers(array)?;
        let needs_row = may_be_a_picture || matches!((cell, array.ndim()), (Cell::Sequence(_), 1));
        let row = needs_row.then(|| rows::bytes_by_row(array, cell, 0..1)).transpose()?;
        Ok((row.unwrap_or_default().concat(), array.chunks().and_then(|it| it.first().copied())))
    })?;
    let picture = (may_be_a_picture && is_picture(&row)).then(|| Layout::of(&row)).transpose()?;
    let (dtype, frame) = match (picture, cell, &first.shape[..]) {
        (Some(layout), ..) => (layout.dtype, layout.shape.to_vec()),
        (_, Cell::Number(element), shape) => {
            (element.dtype, shape.iter().skip(1).copied().collect())
        }
        (_, Cell::Sequence(element), [_]) => {
            (element.dtype, vec![(row.len() / element.size()) as u64])
        }
        (_, Cell::Sequence(_), _) => return Ok(Err("each of its rows holds several sequences")),
        _ => return Ok(Err("it holds text")),
    };

    for demo in with_frames() {
        let (name, first_name, length) = (demo.label(), first_demo.label(), demo.length);
        let member = demo.members.get(key).with_context(|| format!("{name} lacks it"))?;
        let shape = &member.shape;
        ensure!(
            is_per_frame((demo, member)),
            "it has the shape {shape:?} in {name}, of {length} frames"
        );
        // Pictures are padded to the longest in their file.
        let is_alike = match &member.cell {
            Ok(_) if picture.is_some() => true,
            Ok(Cell::Number(element)) => element.dtype == dtype && shape[1..] == frame,
            Ok(Cell::Sequence(element)) => element.dtype == dtype && shape.len() == 1,
            _ => false,
        };
        ensure!(is_alike, "in {name} it is not {dtype} {frame:?}, as it is in {first_name}");
    }
    let ends = ends_of(demos.all.iter().map(|demo| demo.length));
    let shape = [&ends[ends.len() - 1..], &frame].concat();
    checked_bytes(dtype, &shape)?;
    let chunk_frames = chunk.map_or(1, u64::from).clamp(1, first_demo.length);
    let (demos, key) = (demos.clone(), key.into());
    Ok(Ok(Box::new(Joined { demos, ends, key, dtype, shape, chunk_frames, picture })))
}

impl Joined {
    fn read_demo(&self, demo: &Demo, rows: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        if let Some(damage) = &demo.damage {
            bail!("{damage}");
        }
        let cell = demo.members[&self.key].cell.clone().map_err(|cause| anyhow!(cause))?;
        let step =
            (PIECE_BYTES / self.frame_bytes().max(1)).max(1).next_multiple_of(self.chunk_frames);
        demo.with_array(&self.demos.handles, &self.key, |array| {
            let mut start = rows.start;
            while start < rows.end {
                let (piece, filled) = (start..rows.end.min((start / step + 1) * step), out.len());
                self.append(array, cell, piece.clone(), out)?;
                let is_whole =
                    (out.len() - filled) as u64 == (piece.end - start) * self.frame_bytes();
                ensure!(is_whole, "its data does not have its shape");
                if demo.is_bgr && self.picture.is_some() && self.frame_is_rgb() {
                    out[filled..].as_chunks_mut::<3>().0.iter_mut().for_each(|it| it.swap(0, 2));
                }
                start = piece.end;
            }
            Ok(())
        })
    }

    fn frame_is_rgb(&self) -> bool {
        self.dtype == DType::UInt8 && self.shape.last() == Some(&3)
    }

    fn append(
        &self,
        array: &Dataset,
        cell: Cell,
        rows: Range<u64>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        if let (None, Cell::Number(element)) = (self.picture, cell) {
            let mut bytes = rows::numbers(array, element, rows)?;
            element.to_little_endian(&mut bytes);
            out.extend(bytes);
            return Ok(());
        }
        for (frame, mut row) in rows.clone().zip(rows::bytes_by_row(array, cell, rows)?) {
            match (self.picture, cell) {
                (Some(layout), _) => {
                    layout.decode(&row, out).with_context(|| format!("frame {frame}"))?
                }
                (None, Cell::Sequence(element)) => {
                    let (found, first) =
                        (row.len() / element.size(), self.frame_bytes() as usize / element.size());
                    ensure!(
                        found == first,
                        "frame {frame} has {found} values, and the first has {first}"
                    );
                    element.to_little_endian(&mut row);
                    out.extend(row);
                }
                _ => bail!("it holds text"),
            }
        }
        Ok(())
    }
}

impl Array for Joined {
    fn dtype(&self) -> DType {
        self.dtype
    }

    fn shape(&self) -> &[u64] {
        &self.shape
    }

    fn chunk_frames(&self) -> u64 {
        self.chunk_frames
    }

    fn read(&self, frames: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        in_parts(&self.ends, frames).try_for_each(|(part, rows)| {
            let demo = &self.demos.all[part];
            self.read_demo(demo, rows, out).with_context(|| demo.label().to_owned())
        })
    }
}
