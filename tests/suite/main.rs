//! The Rust API, with the built components running in wasmtime.

#![allow(clippy::unwrap_used)]

mod cache;
mod capability;
mod containment;
mod float16;
mod frozen;
mod gpu;
mod graph;
mod limits;
mod loading;
mod real_data;
mod resume;
mod statistics;
mod support;
mod transforms;
mod windows;
