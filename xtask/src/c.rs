//! Building the C library and its header.

use anyhow::{Result, anyhow};

use crate::shell::{Run, announce, cargo, root, target_folder};

pub fn build() -> Result<()> {
    announce("Building the C library");
    cargo("build --locked --release --package tensormill-c").run()?;
    let (source, out) = (root().join("host/c"), target_folder().join("release"));
    let config =
        cbindgen::Config::from_file(source.join("cbindgen.toml")).map_err(|e| anyhow!(e))?;
    let builder = cbindgen::Builder::new().with_config(config).with_src(source.join("src/lib.rs"));
    builder.generate()?.write_to_file(out.join("include/tensormill.h"));
    eprintln!("The library and include/tensormill.h are in {}", out.display());
    Ok(())
}
