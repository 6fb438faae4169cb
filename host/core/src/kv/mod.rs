//! Cells, columns and plans, which key-value stores and the merger share. `docs/kv.md` has the formats.

mod cell;
mod column;
mod copy;
mod field_type;
mod keys;
mod meta;
mod plan;
mod scalar;
mod store;

pub use cell::{Cell, Content};
pub use column::{Column, Columns, Padding, Side};
pub use field_type::{FieldType, Schema};
pub use keys::{Keys, check_name, parse_key};
pub use meta::{BatchMeta, CellMeta, ColumnMeta};
pub use plan::{CheckedPlan, Plan};
pub use scalar::Scalar;
pub use store::{Backend, BackendMeta, check_types};
