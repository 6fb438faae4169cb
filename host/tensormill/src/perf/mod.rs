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

mod files;
mod fitted;
mod pricing;
mod source;
mod stack;
mod validation;

pub use files::{import, read};
pub use pricing::{Bill, Missed, Total, price};
pub use source::Source;
pub use stack::{Lookup, Stack};
pub use tensormill_core::perf::{
    Answer, Call, Estimate, Measurement, Operand, Origin, Part, Table,
};
pub use tensormill_perf::{Format, Profile, Reading, Report, Skipped, Timed};
#[doc(hidden)]
pub use tensormill_perf::{is_profile, parse_shapes};
pub use validation::{Accuracy, validate};
