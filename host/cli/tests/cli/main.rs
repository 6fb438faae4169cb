//! The `tensormill` program, as a user runs it.

#![allow(clippy::unwrap_used)]

mod bad_input;
mod compatibility;
mod devices;
mod eval;
mod fetch;
mod hosts;
mod kv;
mod perf;
mod reports;
mod support;
mod users;
