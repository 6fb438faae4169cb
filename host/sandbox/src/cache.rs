//! Compiled code, kept on disk for one user.
//!
//! Loading an entry runs it as native code, so the folder is as trusted as the program itself. Any
//! trouble with the cache only means compiling again.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use twox_hash::XxHash3_128;
use wasmtime::Engine;

const EXTENSION: &str = "compiled";
/// Each build of a plugin in Python leaves a large entry, so the oldest make room.
const MOST_BYTES: u64 = 2_000_000_000;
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

    /// What `load` makes of a plugin's code, which is whole and was written by this user.
    pub fn get<T, E>(
        &self,
        plugin_sha256: &str,
        load: impl Fn(&[u8]) -> Result<T, E>,
    ) -> Option<T> {
        let mut file = fs::File::open(self.path(plugin_sha256)).ok()?;
        // Checked on the open file, in case the folder has been swapped since.
        file.metadata().ok().filter(is_private)?;
        let mut entry = Vec::new();
        std::io::Read::read_to_end(&mut file, &mut entry).ok()?;
        let (stored, code) = entry.split_first_chunk()?;
        (*stored == checksum(plugin_sha256, code)).then(|| load(code).ok()).flatten()
    }

    /// Racing processes write the same entry, and each rename is atomic.
    pub fn put(&self, plugin_sha256: &str, code: &[u8]) {
        let write = || -> wasmtime::Result<()> {
            let _deferral = tensormill_process::signals::defer();
            let mut file = tempfile::NamedTempFile::new_in(self.folder)?;
            file.write_all(&checksum(plugin_sha256, code))?;
            file.write_all(code)?;
            file.persist(self.path(plugin_sha256))?;
            Ok(())
        };
        if write().is_ok() {
            self.remove_old_entries();
        }
    }

    fn remove_old_entries(&self) {
        let files = fs::read_dir(self.folder).into_iter().flatten().flatten();
        let entries = files.filter(|it| it.path().extension().is_some_and(|it| it == EXTENSION));
        let mut entries = Vec::from_iter(entries.filter_map(|entry| {
            let file = entry.metadata().ok()?;
            Some((file.modified().ok()?.elapsed().unwrap_or_default(), file.len(), entry.path()))
        }));
        entries.sort();
        let mut younger_bytes = 0;
        for (age, bytes, path) in entries {
            if age > LIFETIME || younger_bytes > MOST_BYTES {
                let _ = fs::remove_file(path);
            }
            younger_bytes += bytes;
        }
    }

    fn path(&self, plugin_sha256: &str) -> PathBuf {
        let mut engine = DefaultHasher::new();
        self.engine.precompile_compatibility_hash().hash(&mut engine);
        self.folder.join(format!("{plugin_sha256}-{:016x}.{EXTENSION}", engine.finish()))
    }
}

fn checksum(plugin_sha256: &str, code: &[u8]) -> [u8; 16] {
    let mut hash = XxHash3_128::new();
    [plugin_sha256.as_bytes(), code].into_iter().for_each(|bytes| hash.write(bytes));
    hash.finish_128().to_le_bytes()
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
