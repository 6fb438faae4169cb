//! Generates `include/tensormill.h`, beside the library.

use std::path::PathBuf;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rerun-if-changed=cbindgen.toml");
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    let profile = out.ancestors().nth(3).ok_or("OUT_DIR is not inside a target folder")?;
    let builder =
        cbindgen::Builder::new().with_config(cbindgen::Config::from_file("cbindgen.toml")?);
    builder.with_src("src/lib.rs").generate()?.write_to_file(profile.join("include/tensormill.h"));
    Ok(())
}
