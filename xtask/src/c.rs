//! Building the C library and its header.

use std::path::PathBuf;

use anyhow::{Result, anyhow};

use crate::dist;
use crate::shell::{announce, root};

/// Returns the folder that they are in.
pub fn build() -> Result<PathBuf> {
    announce("Building the C library");
    let (source, out) = (root().join("host/c"), dist::optimized("tensormill-c")?);
    let config =
        cbindgen::Config::from_file(source.join("cbindgen.toml")).map_err(|e| anyhow!(e))?;
    let builder = cbindgen::Builder::new().with_config(config).with_src(source.join("src/lib.rs"));
    builder.generate()?.write_to_file(out.join("include/tensormill.h"));
    eprintln!("The library and include/tensormill.h are in {}", out.display());
    Ok(out)
}
