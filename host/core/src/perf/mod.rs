//! What a source of latencies is given, asked and answers. The importers and the sandbox share these.

mod answer;
mod call;

pub use answer::{Answer, Estimate, Origin, Part};
pub use call::{Call, MOST_AXES, Measurement, Operand, Table, is_axis_value, is_latency};
