//! The readers and writers, through their public API.

#![allow(clippy::unwrap_used)]

mod bad_input;
mod layouts;
mod mutation;
mod ranges;
mod reference;
mod shards;
mod stores;
mod writing;
