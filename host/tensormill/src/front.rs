//! What the command, the Python package, the C library and `eval` need beyond the main API: text
//! for terminals, safe files, and a look inside a recipe's steps. Unlike the rest of this crate, it
//! may change in any release.

pub use crate::farm::{Runner, Task};
#[cfg(feature = "datasets")]
pub use crate::opening::Files;
pub use crate::sharing::Kinship;
pub use tensormill_core::component::{Layout, Layouts, Scope};
pub use tensormill_core::pipeline::{Kinds, NamedFile, Setup, Step};
pub use tensormill_core::recipe::{Override, UnlistedField, parse_toml};
pub use tensormill_core::{byte_len, json, parse_bytes, sha256, text};
pub use tensormill_files::{
    Partial, partial_folder_in, read_settings, relative_to, scheme_of, write_atomically,
};
#[cfg(feature = "datasets")]
pub use tensormill_formats::{ByteSource, Entry};
pub use tensormill_process::fork;
pub use tensormill_process::signals::is_ending;
#[cfg(feature = "remote")]
pub use tensormill_remote::{has_secrets, without_secrets};
#[cfg(feature = "video")]
pub use tensormill_video::search_for_libavcodec_in;
