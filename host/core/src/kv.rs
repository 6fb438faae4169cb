//! Ragged batches in a key-value store.
