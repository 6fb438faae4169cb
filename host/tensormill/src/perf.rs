//! The latency of operators, from profiles.
