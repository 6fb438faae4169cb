//! Cells, columns and their metadata. `docs/reference/file-formats.md` has the formats.

mod cell;
mod column;
mod field_type;
mod keys;
mod meta;
mod nested;
mod scalar;

pub use cell::{Cell, Content};
pub use column::{Column, Columns, Padding, Side};
pub use field_type::{FieldType, Schema};
pub use keys::{Keys, check_name, parse_key};
pub use meta::{BatchMeta, CellMeta, ColumnMeta};
pub use nested::{Nested, Origin};
pub use scalar::Scalar;
