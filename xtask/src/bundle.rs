//! The viewer's build as it is checked in, so that installing needs no toolchain for it.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

use crate::dist::files_of;
use crate::shell::{Run, announce, cargo, command, root};

/// What the site is built from, beside the crates of its engine.
const SOURCES: [&str; 6] = [
    "components/built",
    "components/builtins.txt",
    "web-demo/build.js",
    "web-demo/package/src",
    "web-demo/package-lock.json",
    "web-demo/src",
];
const RECEIPT: &str = "sources.sha256";

fn folder() -> PathBuf {
    root().join("host/cli/site")
}

/// Sources are compared, and not the built bytes, since those vary with the machine's C compiler.
fn hash_of_sources() -> Result<String> {
    let tree = "tree --locked --package tensormill-web --target wasm32-unknown-unknown \
                --edges normal,no-proc-macro --prefix none";
    let (mut hash, mut git) = (Sha256::new(), command("git"));
    git.args(["ls-files", "--cached", "--others", "--exclude-standard", "--"]).args(SOURCES);
    for line in cargo(tree).read().context("`cargo tree` failed")?.lines() {
        let (name, notes) = line.split_once(" (").unwrap_or((line, ""));
        let folder = Path::new(notes.split(')').next().unwrap_or_default());
        git.args(folder.is_absolute().then(|| folder.join("src")));
        hash.update(name);
    }
    let files = git.read().context("`git ls-files` failed")?;
    for file in std::collections::BTreeSet::from_iter(files.lines()) {
        // Git still lists a file that has been deleted.
        if let Ok(bytes) = fs::read(root().join(file)) {
            hash.update(file);
            hash.update(Sha256::digest(bytes));
        }
    }
    Ok(format!("{:x}\n", hash.finalize()))
}

fn is_fresh() -> Result<bool> {
    Ok(fs::read_to_string(folder().join(RECEIPT)).ok() == Some(hash_of_sources()?))
}

pub fn check() -> Result<()> {
    ensure!(is_fresh()?, "host/cli/site is stale; run `cargo xtask site`, and commit that folder");
    Ok(())
}

/// Each file is compressed by itself, so that history holds an unchanged one once.
pub fn refresh(built: &Path) -> Result<()> {
    if is_fresh()? {
        return Ok(());
    }
    announce("Compressing the viewer into host/cli/site");
    if folder().exists() {
        fs::remove_dir_all(folder())?;
    }
    fs::create_dir(folder())?;
    for file in files_of(built)? {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        if name == "index.html" {
            fs::copy(&file, folder().join(&*name))?;
        } else {
            let out = fs::File::create(folder().join(format!("{name}.gz")))?;
            let mut gzip = GzEncoder::new(out, Compression::best());
            gzip.write_all(&fs::read(&file)?).and_then(|()| gzip.try_finish())?;
        }
    }
    Ok(fs::write(folder().join(RECEIPT), hash_of_sources()?)?)
}
