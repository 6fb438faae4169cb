//! Plans how batches split into cells, and how cells merge.
