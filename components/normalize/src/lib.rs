//! Streaming statistics, and the normalization that they feed.

mod normalize;
mod statistics;

pub use normalize::{Mode, Normalize};
pub use statistics::{Config, Statistics};

tensormill_sdk::export_transform!(Normalize);
tensormill_sdk::export_statistics!(Statistics);
