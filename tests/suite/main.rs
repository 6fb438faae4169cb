//! The Rust API, with the built components running in wasmtime.

#![allow(clippy::unwrap_used)]

mod cache;
mod capability;
mod containment;
mod float16;
mod frozen;
mod gpu;
mod graph;
mod kv;
mod limits;
mod loading;
mod perf;
mod real_data;
mod resume;
mod statistics;
mod support;
mod transforms;
mod users;
mod windows;
