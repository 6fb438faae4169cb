//! The perf-lookup role.
