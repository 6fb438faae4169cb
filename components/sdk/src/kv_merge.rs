//! The kv-merge role.
