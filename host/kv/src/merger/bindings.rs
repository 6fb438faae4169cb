//! The generated bindings of `wit/kv-merge.wit`.
#![allow(unsafe_code, clippy::all, clippy::undocumented_unsafe_blocks)]

pub use self::exports::tensormill::data::kv_merge;

/// Here `blobs` is only ever a result, so the generated code knows it by its plain name.
pub mod types {
    pub use tensormill_sandbox::wit_types::{BlobsResult as Blobs, *};
}

wasmtime::component::bindgen!({
    path: "../../wit",
    world: "kv-merge-plugin",
    with: { "tensormill:data/types": types },
    exports: { default: async },
    ownership: Borrowing { duplicate_if_necessary: true },
});
