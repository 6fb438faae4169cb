//! A language model's price, from its `config.json` alone.

mod breakdown;
mod config;
mod plan;
mod tables;

pub use breakdown::{Breakdown, Entry};
pub use config::Transformer;
pub use plan::{Phase, Planned, Step};
pub use tables::check_keys;
