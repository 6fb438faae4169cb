//! Telling a profile from a dataset, for a front that opens both.

const ENDINGS: [&str; 6] = ["_perf.txt", ".csv", ".tsv", ".json", ".parquet", ".gz"];

/// Whether a file that begins with `start` is meant as a profile or a saved source.
pub fn is_profile(name: &str, start: &[u8]) -> bool {
    crate::saved::is_saved(start)
        || ENDINGS.iter().any(|ending| name.to_lowercase().ends_with(ending))
}
