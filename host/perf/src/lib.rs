//! Reads latency profiles and saved sources from bytes. `docs/perf.md` describes each format.
//!
//! It knows no engine, file system, thread or clock, so the browser runs the same code.
//!
//! ```
//! let mut profile = tensormill_perf::Profile::default();
//! let report = profile.import("add.csv", b"op,elements,latency_ms\nadd,1024,0.002\n")?;
//! assert_eq!((report.rows, profile.tables[0].latencies_us[0]), (1, 2.0));
//! # Ok::<(), tensormill_core::Error>(())
//! ```

mod import;
mod profile;
mod recognize;
mod saved;

pub use import::{Format, MOST_BYTES, Reading, Skipped, Timed, parse_shapes, read};
pub use profile::{Profile, Report};
pub use recognize::is_profile;
pub use saved::is_saved;
