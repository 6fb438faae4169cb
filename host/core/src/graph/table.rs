//! An array on the device, as rows.

use crate::plan::Runs;
use crate::{DType, Device, Environment, Error, Field, FieldSchema, Result, Tensor, float16};

pub(super) struct Table<D: Device> {
    /// One row, as it is gathered.
    pub field: FieldSchema,
    pub bytes: u64,
    resident: D::Resident,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Precision {
    Exact,
    /// Float16, unless a value would become infinite.
    Half,
    /// Float16, unless a value would change.
    HalfIfExact,
}

pub(super) type Pieces<'a> = Box<dyn Iterator<Item = Result<Tensor>> + 'a>;

impl<D: Device> Table<D> {
    /// Loads `count` rows like those of `rows`. `pieces` is called again if float16 will not do.
    pub fn load<'a>(
        device: &D,
        (rows, count): (&Field, u64),
        precision: Precision,
        pieces: impl Fn() -> Pieces<'a>,
        environment: &dyn Environment,
    ) -> Result<Self> {
        let (field, task) = (rows.schema(), format!("loading {}", rows.name()));
        let load = |dtype: DType, pieces: Pieces<'_>| {
            let (stored, mut done) = (FieldSchema { dtype, ..field.clone() }, 0);
            let mut pieces = pieces.map(|piece| {
                let piece = piece?;
                done += piece.shape()[0] as u64;
                environment.progress(&task, done, count).map(|()| piece)
            });
            let resident = device.load(&stored, count, &mut pieces)?;
            Ok(Self { field: field.clone(), bytes: count * stored.frame_bytes() as u64, resident })
        };
        if precision != Precision::Exact {
            let mut misfit = None;
            let narrowed = pieces().map(|piece| {
                let piece = piece?;
                misfit =
                    float16::first_misfit(piece.as_slice()?, precision == Precision::HalfIfExact);
                if misfit.is_some() { Err(Error::Cancelled) } else { float16::narrow(&piece) }
            });
            let loaded = load(DType::Float16, Box::new(narrowed));
            let Some(value) = misfit else { return loaded };
            if precision == Precision::Half {
                let cause =
                    format!("it holds {value}, which float16 cannot, so it is kept as float32");
                environment.observer().warn(&rows.error(cause).to_string());
            }
        }
        load(field.dtype, pieces())
    }

    pub fn channels(&self) -> usize {
        self.field.shape.iter().product()
    }

    /// The rows, which must be in bounds, with `leading` as their axes.
    pub fn gather(&self, device: &D, rows: &[u64], leading: &[usize]) -> Result<D::Tensor> {
        let gathered = device.gather(&self.resident, &self.field, Runs::of_frames(rows))?;
        device.cast(gathered, self.field.dtype, [leading, &self.field.shape].concat())
    }
}
