//! Embeds the viewer from the folder that `TENSORMILL_SITE` names. Building that takes a toolchain
//! for WebAssembly, so by default there is none.

use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-env-changed=TENSORMILL_SITE");
    let mut files = String::new();
    if let Some(site) = env::var_os("TENSORMILL_SITE") {
        let site = std::path::absolute(site)?;
        println!("cargo::rerun-if-changed={}", site.display());
        for entry in fs::read_dir(site)? {
            let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
            writeln!(files, "({name:?}, include_bytes!({path:?})),")?;
        }
    }
    let out = PathBuf::from(env::var("OUT_DIR")?).join("site.rs");
    Ok(fs::write(out, format!("&[{files}]"))?)
}
