//! Reads latency profiles, with no engine and no file system.
