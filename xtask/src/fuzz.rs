//! Fuzzing the parsers and validators with cargo-fuzz.

use std::fs;

use anyhow::Result;
use tensormill_toolchain::path_with;

use crate::shell::{Run, announce, cargo, target_folder};
use crate::tools;

const TARGETS: [&str; 6] = ["recipe", "frozen", "cell", "profile", "plan", "video"];
/// Sanitizers need a nightly Rust. The `dev` profile is optimized a little, and checks overflow.
const OPTIONS: &str = "--fuzz-dir tests/fuzz --features libfuzzer-sys --sanitizer none --dev";

pub fn run(targets: &[String], seconds: u32) -> Result<()> {
    let path = path_with(&tools::cargo_fuzz()?)?;
    let folder = target_folder().join("fuzz");
    let all = TARGETS.map(String::from);
    for target in if targets.is_empty() { &all } else { targets } {
        announce(&format!("Fuzzing {target}"));
        let corpus = folder.join("corpus").join(target);
        fs::create_dir_all(&corpus)?;
        let mut fuzz = cargo(&format!("fuzz run {OPTIONS} {target}"));
        fuzz.env("PATH", &path).env("CARGO_TARGET_DIR", &folder);
        fuzz.env("TENSORMILL_CACHE", folder.join("compiled-components"));
        // The built-in decoder is the one that ships.
        fuzz.env("TENSORMILL_LIBAVCODEC", "none");
        fuzz.arg(corpus).arg(format!("tests/fuzz/seeds/{target}"));
        fuzz.args(["--", "-timeout=120", &format!("-max_total_time={seconds}")]).run()?;
    }
    Ok(())
}
