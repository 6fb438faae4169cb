//! Every importer of latency profiles, and saved sources.

use tensormill_core::sha256;
use tensormill_perf::{Profile, is_saved};

/// Whatever is imported must be valid, and come back from its file. A saved source is given its
/// checksum here, since no mutation would keep that.
pub fn profile(input: &[u8]) -> Option<()> {
    let checksum = if is_saved(input) { sha256(input) } else { String::new() };
    let name = if input.starts_with(b"operator_mappings") { "op_mapping.yaml" } else { "Add.csv" };
    let mut profile = Profile::default();
    profile.import(name, &[input, checksum.as_bytes()].concat()).ok()?;
    profile.check().expect("an imported profile is valid");
    let saved = profile.to_saved().expect("it can be saved");
    assert_eq!(Profile::from_saved("saved", &saved).expect("it opens"), profile);
    Some(())
}
