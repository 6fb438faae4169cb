//! Streaming statistics, and the normalization that they feed.

mod formulas;
mod normalize;
mod scaling;
mod statistics;

pub use formulas::Mode;
pub use normalize::Normalize;
pub use statistics::{Config, Statistics};

tensormill_sdk::export_transform!(Normalize);
tensormill_sdk::export_statistics!(Statistics);
