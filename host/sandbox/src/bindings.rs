//! The generated bindings, for the roles of the pipeline and of graphs. A plugin need export only some of them.
#![allow(missing_docs, unsafe_code, clippy::all, clippy::undocumented_unsafe_blocks)]

pub use self::exports::tensormill::data::{
    device_transform, graph_sampler, mixer, packed_transform, sampler, statistics, transform,
};
pub use self::tensormill::data::{device, log, types};

wasmtime::component::bindgen!({
    path: "../../wit",
    inline: "
        package tensormill:host;
        world any-role {
            include tensormill:data/device-transform-plugin@0.1.0;
            include tensormill:data/graph-sampler-plugin@0.1.0;
            include tensormill:data/mixer-plugin@0.1.0;
            include tensormill:data/packed-transform-plugin@0.1.0;
            include tensormill:data/sampler-plugin@0.1.0;
            include tensormill:data/statistics-plugin@0.1.0;
            include tensormill:data/transform-plugin@0.1.0;
        }
    ",
    world: "tensormill:host/any-role",
    imports: { "tensormill:data/device": async | trappable, default: trappable },
    exports: { default: async },
    ownership: Borrowing { duplicate_if_necessary: true },
});
