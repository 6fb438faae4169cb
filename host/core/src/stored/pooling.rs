//! Which of a field's values LeRobot pools into one statistic, and in which units.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::pipeline::{StatisticsOptions, summarize_quietly};
use crate::{DType, Dataset, Environment, Field, FrameReader, Result, Summary};

/// How a field appears in LeRobot's statistics.
pub struct Pooling {
    /// Whether it is an `image` or a `video`, which LeRobot samples and pools by channel.
    pub is_camera: bool,
    /// What a delivered value is divided by.
    pub divisor: f64,
    /// The shape of each measure.
    pub shape: Vec<usize>,
}

impl Pooling {
    /// `stored` is the length of a measure that is stored. Older writers kept one for each cell.
    pub fn of(dataset: &Dataset, field: &Field, stored: Option<usize>) -> Self {
        let (metadata, name, frame) = (dataset.metadata(), field.name(), field.shape());
        let declares_cameras = !metadata.episode_numbers.is_empty();
        let is_camera = field.is_image() && (!declares_cameras || metadata.cameras.contains(name));
        let divisor = match field.dtype() {
            DType::UInt8 if is_camera => 255.0,
            _ if metadata.in_metres.contains(name) => 1000.0,
            _ => 1.0,
        };
        let shape = match frame {
            _ if is_camera => vec![field.schema().columns().iter().product(), 1, 1],
            _ if stored == Some(frame.iter().product()) => frame.into(),
            [.., last] => vec![*last],
            [] => Vec::new(),
        };
        Self { is_camera, divisor, shape }
    }

    /// Whether these columns are those of the field's ordinary summary.
    pub fn matches_summary_of(&self, field: &Field) -> bool {
        self.is_camera || (self.shape == field.shape() && !field.is_image())
    }

    /// The summary, in delivered units.
    pub fn summarize(
        &self,
        dataset: &Dataset,
        field: &Field,
        options: &StatisticsOptions,
        environment: &dyn Environment,
    ) -> Result<Summary> {
        let (name, width) = (field.name(), self.shape.iter().product::<usize>());
        if self.matches_summary_of(field) || field.frame_bytes() == 0 {
            return summarize_quietly(dataset, name, options, environment);
        }
        let per_frame = (field.shape().iter().product::<usize>() / width) as u64;
        let ranges = options.ranges(dataset)?;
        // Only the chosen episodes are laid out, so the cost does not grow with the others.
        let bounds = ranges.iter().flat_map(|it| [it.start, it.end].map(|it| it * per_frame));
        let chosen = Vec::from_iter((0..ranges.len() as u64).map(|at| 2 * at + 1));
        let options = StatisticsOptions::new().quantiles(&options.quantiles[..]).episodes(chosen);
        let (origin, shape) = (dataset.origin(), [field.frames() * per_frame, width as u64]);
        let rows = Arc::new(Rows { field: field.clone(), per_frame });
        let fields =
            BTreeMap::from([(name.into(), Field::new(origin, name, field.dtype(), &shape, rows))]);
        let ends = bounds.chain([shape[0]]).collect();
        summarize_quietly(&Dataset::new(origin, fields, Some(ends))?, name, &options, environment)
    }
}

/// A field's frames, each cut into rows.
struct Rows {
    field: Field,
    per_frame: u64,
}

impl FrameReader for Rows {
    fn read(&self, rows: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let first = rows.start / self.per_frame;
        let frames = self.field.read(first..rows.end.div_ceil(self.per_frame))?;
        let row_bytes = self.field.frame_bytes() / self.per_frame as usize;
        let [start, end] =
            [rows.start, rows.end].map(|row| (row - first * self.per_frame) as usize * row_bytes);
        out.extend_from_slice(&frames.bytes()[start..end]);
        Ok(())
    }

    fn chunk_frames(&self) -> u64 {
        self.field.reader().chunk_frames().saturating_mul(self.per_frame)
    }
}
