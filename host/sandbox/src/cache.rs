//! Compiled code, kept on disk for one user.
//!
//! Loading an entry runs it as native code, so the folder is as trusted as the program itself. Any
//! trouble with the cache only means compiling again.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tensormill_core::sha256;
use wasmtime::Engine;
use wasmtime::component::Component;

const EXTENSION: &str = "compiled";
const CHECKSUM_LEN: usize = 64;
/// Entries that were written longer ago than this are removed, and made again if still in use.
const LIFETIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);

pub struct Cache<'a> {
    folder: &'a Path,
    engine: &'a Engine,
}

impl<'a> Cache<'a> {
    /// Creates the folder if need be. There is no cache if someone else could write to it.
    pub fn open(folder: &'a Path, engine: &'a Engine) -> Option<Self> {
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(folder).ok()?;
        is_private(&fs::metadata(folder).ok()?).then_some(Self { folder, engine })
    }

    pub fn get(&self, plugin_sha256: &str) -> Option<Component> {
        let mut file = fs::File::open(self.path(plugin_sha256)).ok()?;
        // Checked on the open file, in case the folder has been swapped since.
        file.metadata().ok().filter(is_private)?;
        let mut entry = Vec::new();
        std::io::Read::read_to_end(&mut file, &mut entry).ok()?;
        let (stored, code) = entry.split_at_checked(CHECKSUM_LEN)?;
        if stored != checksum(plugin_sha256, code).as_bytes() {
            return None;
        }
        // SAFETY: only this user can have written the file, and the checksum shows it to be what
        // `put` wrote for this plugin, whole.
        #[allow(unsafe_code)]
        unsafe { Component::deserialize(self.engine, code) }.ok()
    }

    /// Racing processes write the same entry, and each rename is atomic.
    pub fn put(&self, plugin_sha256: &str, component: &Component) {
        let write = || -> wasmtime::Result<()> {
            let code = component.serialize()?;
            let _deferral = tensormill_process::signals::defer();
            let mut file = tempfile::NamedTempFile::new_in(self.folder)?;
            file.write_all(checksum(plugin_sha256, &code).as_bytes())?;
            file.write_all(&code)?;
            file.persist(self.path(plugin_sha256))?;
            Ok(())
        };
        if write().is_ok() {
            self.remove_old_entries();
        }
    }

    fn remove_old_entries(&self) {
        for entry in fs::read_dir(self.folder).into_iter().flatten().flatten() {
            let age = entry.metadata().and_then(|file| file.modified()).map(|at| at.elapsed());
            let is_entry = entry.path().extension().is_some_and(|found| found == EXTENSION);
            if is_entry && matches!(age, Ok(Ok(age)) if age > LIFETIME) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    fn path(&self, plugin_sha256: &str) -> PathBuf {
        let mut engine = DefaultHasher::new();
        self.engine.precompile_compatibility_hash().hash(&mut engine);
        self.folder.join(format!("{plugin_sha256}-{:016x}.{EXTENSION}", engine.finish()))
    }
}

fn checksum(plugin_sha256: &str, code: &[u8]) -> String {
    sha256(format!("{plugin_sha256}{}", sha256(code)).as_bytes())
}

#[cfg(unix)]
fn is_private(metadata: &fs::Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    let user = rustix::process::geteuid().as_raw();
    metadata.uid() == user && metadata.mode() & 0o022 == 0
}

/// Elsewhere, a user's cache folder is private by default.
#[cfg(not(unix))]
fn is_private(_: &fs::Metadata) -> bool {
    true
}
