//! Estimates the latency of operators from measured tables.
