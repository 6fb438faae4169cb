//! Tensormill's C API. `docs/c.md` describes it, and the header is generated from these comments.
//!
//! Every pointer must be null, which is an error, or valid for the call. References stand for the
//! pointers to this library's own objects, and boxes for those that change owner.
#![allow(unsafe_code, clippy::missing_safety_doc, reason = "the one rule is stated above")]

mod dataset;
mod dlpack;
mod frozen;
mod host;
mod loader;
mod options;
mod recipe;
mod status;
mod step;
mod tensors;

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn tensormill_version() -> *const std::ffi::c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
