//! Cameras that are stored as MP4. `docs/video.md` describes them for users.
//!
//! ```text
//! row ─ clip ─ sample ─ index ─ packets ─ decoder ─ picture ─ pixels
//! ```
//!
//! A *sample* is one coded frame, and samples are numbered in the order in which they are decoded.
//! A *clip* is the samples that an episode's rows show. A *group* is the rows whose samples are
//! decoded from one keyframe.

mod camera;
mod clip;
mod cursor;
mod decoder;
mod footage;
mod idle;
mod mp4;
mod picture;
mod reader;

pub use camera::open_camera;
pub use decoder::{Encoder, search_for_libavcodec_in};
pub use mp4::VideoWriter;
