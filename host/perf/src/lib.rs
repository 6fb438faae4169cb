//! What an operator costs, from profiles, with a 90% interval.
//!
//! ```
//! use tensormill::perf::{Call, Lookup, Origin, Source};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("gemm.csv");
//! # std::fs::write(&path, "op,m,n,k,latency_us\ngemm,1024,4096,4096,43.1\ngemm,4096,4096,4096,166").unwrap();
//! let source = Source::open(path)?; // A saved source, or any profile.
//! let call = Call::new("aten.mm").input([2048, 4096], "bf16").input([4096, 4096], "bf16");
//! let estimate = source.lookup(&call)?.estimate.expect("a table fits it");
//! assert!(estimate.source == Origin::Interpolated && estimate.covers(86.7));
//! # Ok::<(), tensormill::Error>(())
//! ```

mod agreement;
mod answer;
mod call;
mod devices;
mod import;
mod merging;
mod model;
mod pricing;
mod profile;
mod recognize;
mod saved;
// The rest knows no engine, file system, thread or clock, so the browser runs the same code.
#[cfg(not(target_arch = "wasm32"))]
mod source;
mod stack;
#[cfg(not(target_arch = "wasm32"))]
mod suggest;
mod words;

pub use answer::{Answer, Estimate, Origin, Part};
pub use call::{Call, Measurement, Operand, Table};
use call::{MOST_AXES, is_axis_value, is_latency};
pub use import::{Format, Reading, Skipped, Timed, parse_shapes, read as read_bytes};
pub use merging::Merger;
pub use model::{Breakdown, Entry, Phase, Planned, Step, Transformer, check_keys};
pub use pricing::{Bill, Missed, Total, price};
pub use profile::{Profile, Report};
pub use recognize::is_profile;
#[doc(hidden)]
pub use saved::is_saved;
#[cfg(not(target_arch = "wasm32"))]
pub use source::{Accuracy, Source, import, read, validate, write_shapes};
pub use stack::{Completeness, Lookup, Stack, best_answers};
#[cfg(not(target_arch = "wasm32"))]
pub use suggest::{
    Suggestion, suggest_among, suggest_for_plan, suggest_for_tables, suggest_for_work,
};
