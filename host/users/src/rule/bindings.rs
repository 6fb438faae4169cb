//! The generated bindings of `wit/user-state.wit`.
#![allow(unsafe_code, clippy::all, clippy::undocumented_unsafe_blocks)]

pub use self::exports::tensormill::data::user_state;

wasmtime::component::bindgen!({
    path: "../../wit",
    world: "user-state-plugin",
    with: { "tensormill:data/types": tensormill_sandbox::wit_types },
    exports: { default: async },
    ownership: Borrowing { duplicate_if_necessary: true },
});
