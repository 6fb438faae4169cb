//! Tensormill's C API. `docs/c.md` describes it, and the header is generated from these comments.
//!
//! Every pointer must be null, which is an error, or valid for the call. References stand for the
//! pointers to this library's own objects, and boxes for those that change owner.
#![allow(unsafe_code, clippy::missing_safety_doc, reason = "the one rule is stated above")]

mod dlpack;
mod frozen;
mod host;
mod loader;
mod status;
mod tensors;
