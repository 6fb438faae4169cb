//! One field of several samples.

use std::collections::BTreeMap;

use super::{Cell, Scalar};
use tensormill_core::named_enum;
use tensormill_core::{Tensor, TensorView};

/// A batch's columns, by name.
pub type Columns<T = Tensor> = BTreeMap<String, Column<T>>;

/// One field of a batch. `T` is a device's tensor, or a [`TensorView`] on the way into a store.
#[derive(Clone, Debug, PartialEq)]
pub enum Column<T = Tensor> {
    /// Cells of one shape, with the samples on a first axis.
    Dense(T),
    /// Cells that are joined along their ragged axis.
    Ragged {
        /// All cells.
        values: T,
        /// The ragged axis.
        axis: usize,
        /// Cell `i` spans `offsets[i]` to `offsets[i + 1]` on that axis.
        offsets: Vec<u64>,
    },
    /// Ragged cells at one width, with the samples on a first axis.
    Padded {
        /// All cells, and the padding.
        values: T,
        /// `[samples, width]` bools, which are false for padding.
        mask: T,
    },
    /// Each cell by itself.
    Cells(Vec<Cell>),
}

impl Column {
    /// A borrowed form, as a store takes it.
    pub fn view(&self) -> Column<TensorView<'_>> {
        match self {
            Self::Dense(values) => Column::Dense(values.view()),
            Self::Ragged { values, axis, offsets } => {
                Column::Ragged { values: values.view(), axis: *axis, offsets: offsets.clone() }
            }
            Self::Padded { values, mask } => {
                Column::Padded { values: values.view(), mask: mask.view() }
            }
            Self::Cells(cells) => Column::Cells(cells.clone()),
        }
    }
}

named_enum! {
    /// The end of a cell that padding goes to.
    pub enum Side("side") {
        /// Before the values, as for prompts.
        Left = "left",
        /// After the values.
        Right = "right",
    }
}

/// How ragged cells are brought to one width.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Padding {
    /// Where the padding goes.
    pub side: Side,
    /// The width is rounded up to a multiple of this.
    pub multiple: u64,
    /// The width before rounding, which no cell may exceed. Without it, the longest cell's.
    pub length: Option<u64>,
    /// What to pad with.
    pub value: Scalar,
}

impl Padding {
    /// Zeros on one side, up to the longest cell.
    pub fn new(side: Side) -> Self {
        Self { side, multiple: 1, length: None, value: Scalar::Int(0) }
    }
}
