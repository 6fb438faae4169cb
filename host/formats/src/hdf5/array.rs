//! One key of every demo, as one array.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tensormill_core::DType;

use super::demo::{Cell, Demo, Member};
use crate::array::{Array, checked_bytes, ends_of, guarded, in_parts};
use crate::picture::{Layout, is_picture};

/// A row that is shorter holds no picture, whatever its first bytes are.
const SMALLEST_PICTURE: u64 = 64;

struct Joined {
    demos: Arc<[Demo]>,
    ends: Vec<u64>,
    key: String,
    dtype: DType,
    shape: Vec<u64>,
    band_frames: u64,
    picture: Option<Layout>,
}

/// The array, or in the inner result why it is no field by its nature.
pub(super) fn open(demos: &Arc<[Demo]>, key: &str) -> Result<Result<Box<dyn Array>, &'static str>> {
    let members = || demos.iter().filter_map(|demo| Some((demo, demo.members.get(key)?)));
    // An empty demo's arrays have whatever type and shape its writer fell back on.
    let filled = || members().filter(|(demo, _)| demo.length > 0);
    let is_per_frame =
        |(demo, member): (&Demo, &Member)| member.shape.first() == Some(&demo.length);
    let is_per_episode =
        |(_, member): (&Demo, &Member)| member.shape.first().is_none_or(|&it| it <= 1);
    // ALOHA's `compress_len` has a row for each camera.
    if key == "compress_len" || (filled().all(is_per_episode) && !filled().all(is_per_frame)) {
        return Ok(Err("it describes each episode, and not each frame"));
    }
    let (first_demo, first) = filled().next().context("it has no frames")?;
    let cell = first.cell.clone().map_err(|cause| anyhow!(cause))?;
    let dataset = first_demo.group.dataset(key)?;
    let holds_bytes = match (cell, &first.shape[..]) {
        (Cell::Number(element), &[_, (SMALLEST_PICTURE..)]) => element.dtype == DType::UInt8,
        (Cell::Bytes(SMALLEST_PICTURE..), [_]) => true,
        _ => false,
    };
    let row = holds_bytes.then(|| dataset.read_raw_rows(0, 1)).transpose()?;
    let picture = row.filter(|row| is_picture(row)).map(|row| Layout::of(&row)).transpose()?;
    let (dtype, frame) = match (picture, cell) {
        (Some(layout), _) => (layout.dtype, layout.shape.to_vec()),
        (None, Cell::Number(element)) => {
            (element.dtype, first.shape.iter().skip(1).copied().collect())
        }
        (None, _) => return Ok(Err("it holds text")),
    };

    for demo in demos.iter().filter(|demo| demo.length > 0) {
        let (name, first_name, length) = (demo.label(), first_demo.label(), demo.length);
        let member = demo.members.get(key).with_context(|| format!("{name} lacks it"))?;
        let shape = &member.shape;
        ensure!(
            is_per_frame((demo, member)),
            "it has the shape {shape:?} in {name}, of {length} frames"
        );
        // Pictures are padded to the longest in their file.
        let is_alike = match &member.cell {
            _ if picture.is_some() => true,
            Ok(Cell::Number(element)) => element.dtype == dtype && shape[1..] == frame,
            _ => false,
        };
        ensure!(is_alike, "in {name} it is not {dtype} {frame:?}, as it is in {first_name}");
    }
    let ends = ends_of(demos.iter().map(|demo| demo.length));
    let shape = [&ends[ends.len() - 1..], &frame].concat();
    checked_bytes(dtype, &shape)?;
    let chunk = dataset.chunk_shape()?.and_then(|chunk| chunk.first().copied());
    let band_frames = chunk.unwrap_or(1).clamp(1, first_demo.length);
    let (demos, key) = (demos.clone(), key.into());
    Ok(Ok(Box::new(Joined { demos, ends, key, dtype, shape, band_frames, picture })))
}

impl Joined {
    fn read_demo(&self, demo: &Demo, rows: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let count = rows.end - rows.start;
        let mut bytes = demo.group.dataset(&self.key)?.read_raw_rows(rows.start, count)?;
        match (self.picture, &demo.members[&self.key].cell) {
            (Some(layout), _) => {
                ensure!(bytes.len() as u64 >= count, "its pictures are empty");
                for (frame, cell) in rows.zip(bytes.chunks(bytes.len() / count as usize)) {
                    layout.decode(cell, out).with_context(|| format!("frame {frame}"))?;
                }
            }
            (None, Ok(Cell::Number(element)))
                if bytes.len() as u64 == count * self.frame_bytes() =>
            {
                element.to_little_endian(&mut bytes);
                out.extend(bytes);
            }
            _ => bail!("its data does not have its shape"),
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

    fn band_frames(&self) -> u64 {
        self.band_frames
    }

    fn read(&self, frames: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        in_parts(&self.ends, frames).try_for_each(|(part, rows)| {
            let demo = &self.demos[part];
            guarded(|| self.read_demo(demo, rows, out)).with_context(|| demo.label().to_owned())
        })
    }
}
