//! The Rust API, with the built components running in wasmtime.

#![allow(clippy::unwrap_used)]

mod cache;
mod containment;
mod frozen;
mod limits;
mod loading;
mod real_data;
mod resume;
mod statistics;
mod support;
mod transforms;
mod windows;
