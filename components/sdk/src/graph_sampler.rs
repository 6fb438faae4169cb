//! The graph-sampler role.
