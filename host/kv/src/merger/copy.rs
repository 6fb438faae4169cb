//! Executing a plan: from cells to a column on any device, and back.

use crate::{Cell, CheckedPlan, Column, Scalar};
use tensormill_core::ask_for_huge_pages;
use tensormill_core::{ByteRange, DType, Device, Error, Result, Tensor, try_with_capacity};

/// Padding is copied from a block of this size, which every element's size divides.
const FILL_BYTES: usize = 16 << 10;

/// Consecutive bytes of a column's tensor.
enum Stretch {
    Run { cell: usize, start: usize, size: usize },
    Padding { size: usize },
}

impl CheckedPlan<'_> {
    /// Cuts the planned tensor's bytes into cells.
    pub fn split(&self, bytes: &[u8]) -> Result<Vec<Cell>> {
        if bytes.len() != self.bytes {
            let (len, dtype, shape) = (bytes.len(), self.dtype, &self.plan.shape);
            return Err(Error::usage(format!("{len} bytes do not make {dtype} {shape:?}")));
        }
        let cell = |(cell, &length): (usize, &u64)| {
            let size = self.plan.sizes[cell] as usize;
            let rows = if size == 0 { 0 } else { self.rows() };
            let runs = (0..rows).map(|row| &bytes[self.target(cell, row)..][..size]);
            Cell::of_runs(self.dtype, &self.field_type.shape_at(length), runs)
        };
        self.lengths.iter().enumerate().map(cell).collect()
    }

    /// Merges the planned cells in host memory, and writes each byte once.
    pub fn merge(self, cells: &[Cell], fill: Scalar) -> Result<Column> {
        let values = self.assemble(cells, fill)?;
        self.into_column(values, Ok)
    }

    /// Merges the planned cells on a device. Only their own bytes and the mask are uploaded.
    pub fn merge_on<D: Device>(
        self,
        device: &D,
        cells: &[Cell],
        fill: Scalar,
    ) -> Result<Column<D::Tensor>> {
        // With one row and no padding, the cells, one after another, are the tensor already.
        let values = if self.rows() <= 1 && self.mask.is_none() {
            device.upload(self.assemble(cells, fill)?)?
        } else {
            device.cast(self.scatter(device, cells, fill)?, self.dtype, self.plan.shape.clone())?
        };
        let column = self.into_column(values, |mask| device.upload(mask))?;
        device.flush().map(|()| column)
    }

    fn assemble(&self, cells: &[Cell], fill: Scalar) -> Result<Tensor> {
        let (fill, mut out) = (self.fill_block(fill)?, try_with_capacity(self.bytes)?);
        ask_for_huge_pages(&mut out);
        self.for_each_stretch(|stretch| {
            out.extend_from_slice(match stretch {
                Stretch::Run { cell, start, size } => &cells[cell].payload()[start..][..size],
                Stretch::Padding { size } => &fill[..size],
            })
        });
        Tensor::from_bytes(self.dtype, self.plan.shape.clone(), out)
    }

    fn scatter<D: Device>(&self, device: &D, cells: &[Cell], fill: Scalar) -> Result<D::Tensor> {
        let fill = self.fill_block(fill)?;
        let payloads = cells.iter().map(Cell::payload);
        let mut packed =
            try_with_capacity(payloads.clone().fold(fill.len(), |n, it| n + it.len()))?;
        packed.extend_from_slice(&fill);
        let places = Vec::from_iter(payloads.map(|payload| {
            packed.extend_from_slice(payload);
            packed.len() - payload.len()
        }));
        let (mut ranges, mut target) = (Vec::new(), 0);
        self.for_each_stretch(|stretch| {
            let (source, size) = match stretch {
                Stretch::Run { cell, start, size } => (places[cell] + start, size),
                Stretch::Padding { size } => (0, size),
            };
            ranges.push(ByteRange { source: source as u64, target, length: size as u64 });
            target += size as u64;
        });
        let source =
            device.upload(Tensor::from_bytes(DType::UInt8, vec![packed.len()], packed)?)?;
        let mut tensor = device.zeros(self.bytes)?;
        device.copy(&source, &mut tensor, &ranges).map(|()| tensor)
    }

    /// Visits the whole tensor, from its first byte to its last.
    fn for_each_stretch(&self, mut visit: impl FnMut(Stretch)) {
        let mut end = 0;
        let mut place = |target: usize, run: Option<(usize, usize, usize)>| {
            for from in (end..target).step_by(FILL_BYTES) {
                visit(Stretch::Padding { size: FILL_BYTES.min(target - from) });
            }
            if let Some((cell, start, size)) = run {
                visit(Stretch::Run { cell, start, size });
                end = target + size;
            }
        };
        let mut copy = |cell: usize, row: usize| {
            let size = self.plan.sizes[cell] as usize;
            if size > 0 {
                place(self.target(cell, row), Some((cell, row * size, size)));
            }
        };
        let (cells, rows) = (0..self.lengths.len(), 0..self.rows());
        match self.mask {
            Some(_) => cells.for_each(|cell| rows.clone().for_each(|row| copy(cell, row))),
            None => rows.for_each(|row| cells.clone().for_each(|cell| copy(cell, row))),
        }
        place(self.bytes, None);
    }

    /// An empty tensor may have any number of rows, and none is worth a visit.
    fn rows(&self) -> usize {
        if self.bytes == 0 { 0 } else { self.plan.rows as usize }
    }

    fn target(&self, cell: usize, row: usize) -> usize {
        self.plan.starts[cell] as usize + row * self.plan.stride as usize
    }

    fn fill_block(&self, value: Scalar) -> Result<Vec<u8>> {
        let mut element = Vec::new();
        if self.mask.is_some() {
            let written = value.write(self.dtype, &mut element);
            written.map_err(|cause| Error::usage(format!("for padding, {cause}")))?;
        }
        Ok(element.repeat(FILL_BYTES / self.dtype.size()))
    }

    fn into_column<T>(self, values: T, upload: impl Fn(Tensor) -> Result<T>) -> Result<Column<T>> {
        Ok(match (self.mask, self.field_type.ragged_axis()) {
            (Some(mask), _) => Column::Padded { values, mask: upload(mask)? },
            (None, Some(axis)) => Column::Ragged { values, axis, offsets: self.plan.offsets },
            (None, None) => Column::Dense(values),
        })
    }
}
