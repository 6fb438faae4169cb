//! The generated bindings. They are public only so that the export macros can reach them.
//!
//! Each role has a module of its own, so that a component exports only the roles that it plays.
#![allow(missing_docs, unsafe_code, clippy::all, clippy::undocumented_unsafe_blocks)]

pub use shared::tensormill::data::{device, log, types};

pub mod shared {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "
            package tensormill:sdk;
            world shared {
                import tensormill:data/types@0.1.0;
                import tensormill:data/log@0.1.0;
                import tensormill:data/device@0.1.0;
            }
        ",
        world: "tensormill:sdk/shared",
        generate_all,
        generate_unused_types: true,
        additional_derives: [PartialEq],
    });
}

macro_rules! role {
    ($module:ident, $world:literal, derive: $derives:tt $(, $import:literal: $bindings:path)*) => {
        pub mod $module {
            wit_bindgen::generate!({
                path: "../../wit",
                world: $world,
                pub_export_macro: true,
                additional_derives: $derives,
                with: {
                    "tensormill:data/types@0.1.0": crate::bindings::types,
                    "tensormill:data/log@0.1.0": crate::bindings::log,
                    $($import: $bindings,)*
                },
            });
        }
    };
}

role!(
    device_transform,
    "device-transform-plugin",
    derive: [],
    "tensormill:data/device@0.1.0": crate::bindings::device
);
role!(graph_sampler, "graph-sampler-plugin", derive: [PartialEq]);
role!(kv_merge, "kv-merge-plugin", derive: [PartialEq]);
role!(mixer, "mixer-plugin", derive: [PartialEq]);
role!(packed_transform, "packed-transform-plugin", derive: [PartialEq]);
role!(perf_lookup, "perf-lookup-plugin", derive: [PartialEq]);
role!(sampler, "sampler-plugin", derive: [PartialEq]);
role!(statistics, "statistics-plugin", derive: [PartialEq]);
role!(transform, "transform-plugin", derive: [PartialEq]);
role!(user_state, "user-state-plugin", derive: [PartialEq]);
