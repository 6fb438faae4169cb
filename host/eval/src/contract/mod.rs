//! What each role promises, whatever the plugin is for.

pub mod sampler;
pub mod statistics;
pub mod transform;
pub mod user_state;
