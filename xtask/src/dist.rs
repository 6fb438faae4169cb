//! Building the files of a release.

use std::env::consts::{ARCH, DLL_PREFIX, DLL_SUFFIX, EXE_SUFFIX, OS};
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::shell::{Run, announce, cargo, command, root, target_folder};
use crate::{bundle, c, components, notices, python, viewer};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The files, of which all but the wheel are archives of one folder.
pub struct Release {
    pub command: PathBuf,
    pub wheel: PathBuf,
    pub c_library: PathBuf,
    pub components: PathBuf,
    pub site: PathBuf,
}

/// Builds the command and another package in the `release` profile, and returns their folder.
pub fn optimized(package: &str) -> Result<PathBuf> {
    // Beside the command, every package has the same features, and so the same compiled crates.
    let mut build = cargo(&format!("build --locked --release -p tensormill-cli -p {package}"));
    build.run().map(|()| target_folder().join("release"))
}

pub fn build() -> Result<Release> {
    components::build(&[], true)?;
    bundle::check()?;
    viewer::build_site()?;
    let (built, package) = (c::build()?, python::package("release")?);

    announce("Packing");
    let (out, staging) = (target_folder().join("dist"), tempfile::tempdir()?);
    if out.exists() {
        fs::remove_dir_all(&out)?;
    }
    fs::create_dir_all(&out)?;
    let notices = staging.path().join("THIRD-PARTY-NOTICES.txt");
    fs::write(&notices, notices::text()?)?;
    let licences = [root().join("LICENSE-MIT"), root().join("LICENSE-APACHE"), notices];
    let pack = |name: String, folders: &[(&str, &[PathBuf])]| {
        for (folder, files) in folders.iter().chain(&[("", &licences[..])]) {
            copy_into(&staging.path().join(&name).join(folder), files)?;
        }
        let archive = out.join(format!("{name}.tar.gz"));
        let mut tar = command("tar");
        tar.current_dir(staging.path()).arg("-czf").arg(&archive).arg(name).run().map(|()| archive)
    };

    let program = built.join(format!("tensormill{EXE_SUFFIX}"));
    let library = built.join(format!("{DLL_PREFIX}tensormill_c{DLL_SUFFIX}"));
    let mut manual = files_of(&root().join("docs"))?;
    manual.retain(|page| page.is_file());
    let shipped = files_of(&root().join("components/built"))?;
    let release = Release {
        command: pack(
            format!("tensormill-{VERSION}-{OS}-{ARCH}"),
            &[
                ("", &[program, root().join("README.md")]),
                ("docs", &manual),
                ("docs/reference", &files_of(&root().join("docs/reference"))?),
            ],
        )?,
        wheel: copy_into(&out, &[package.wheel])?.remove(0),
        c_library: pack(
            format!("tensormill-c-{VERSION}-{OS}-{ARCH}"),
            &[
                ("lib", &[library]),
                ("include", &[built.join("include/tensormill.h")]),
                ("examples", &files_of(&root().join("host/c/examples"))?),
            ],
        )?,
        components: pack(
            format!("tensormill-components-{VERSION}"),
            &[("", &shipped), ("wit", &files_of(&root().join("wit"))?)],
        )?,
        site: pack(
            format!("tensormill-site-{VERSION}"),
            &[("", &files_of(&root().join("web-demo/dist"))?)],
        )?,
    };
    pack_for_npm(&staging.path().join("npm"), &licences, &out)?;
    copy_into(&out, &licences[2..])?;
    let sums = checksums(&out)?;
    eprintln!("{sums}These are in {}", out.display());
    fs::write(out.join("SHA256SUMS"), sums)?;
    Ok(release)
}

fn pack_for_npm(staging: &Path, licences: &[PathBuf], out: &Path) -> Result<()> {
    command("cp").arg("-R").arg(root().join("web-demo/package")).arg(staging).run()?;
    copy_into(&staging.join("dist"), licences)?;
    viewer::npm("pack --silent --pack-destination").arg(out).arg(staging).run()
}

/// What a folder holds, in the order of its names.
pub fn files_of(folder: &Path) -> Result<Vec<PathBuf>> {
    let files = fs::read_dir(folder)?.map(|entry| entry.map(|entry| entry.path()));
    let mut files = files.collect::<Result<Vec<_>, _>>()?;
    files.sort();
    Ok(files)
}

fn copy_into(folder: &Path, files: &[PathBuf]) -> Result<Vec<PathBuf>> {
    fs::create_dir_all(folder)?;
    let copy = |file: &PathBuf| {
        let copy = folder.join(file.file_name().unwrap_or_default());
        fs::copy(file, &copy).map(|_| copy).with_context(|| file.display().to_string())
    };
    files.iter().map(copy).collect()
}

/// The checksums of a folder's files, as `sha256sum` writes them.
fn checksums(folder: &Path) -> Result<String> {
    let mut sums = String::new();
    for file in files_of(folder)? {
        Sha256::digest(fs::read(&file)?).iter().try_for_each(|byte| write!(sums, "{byte:02x}"))?;
        writeln!(sums, "  {}", file.strip_prefix(folder)?.display())?;
    }
    Ok(sums)
}
