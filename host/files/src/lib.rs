//! Reading files within a limit, and writing them so that they appear whole or not at all.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::{Builder, NamedTempFile, TempDir};
use tensormill_core::{Error, Result, text, try_with_capacity};
use tensormill_process::signals::{self, Deferral};

const MOST_SETTINGS_BYTES: u64 = 16_000_000;
/// What the name of a file or folder starts with until it is whole.
const PARTIAL: &str = ".partial-";

/// Reads a file of the kind that people type, such as a recipe.
pub fn read_settings(path: &Path) -> Result<Vec<u8>> {
    read_within(path, MOST_SETTINGS_BYTES)
}

/// Reads a file of at most `most` bytes, so that a dataset given in its place cannot fill the memory.
pub fn read_within(path: &Path, most: u64) -> Result<Vec<u8>> {
    let too_large = || {
        Error::file(
            path.display(),
            format!("it is too large; at most {} are read", text::bytes(most)),
        )
    };
    if let Some(scheme) = scheme_of(path) {
        return Err(Error::usage(format!(
            "only a dataset can be at a {scheme}:// address; download this file"
        )));
    }
    let file = File::open(path).at(path)?;
    let size = file.metadata().at(path)?.len();
    if size > most {
        return Err(too_large());
    }
    let mut bytes = try_with_capacity(size as usize)?;
    // A pipe has no size.
    let read = file.take(most + 1).read_to_end(&mut bytes).at(path)?;
    if read as u64 <= most { Ok(bytes) } else { Err(too_large()) }
}

/// Writes a file so that it appears whole or not at all. An earlier file stays until then.
pub fn write_atomically(
    path: impl AsRef<Path>,
    write: impl FnOnce(&mut BufWriter<Stoppable<'_>>) -> io::Result<()>,
) -> Result<()> {
    let path = path.as_ref();
    refuse_address(path)?;
    let partial = partial_file_beside(path).at(path)?;
    let mut out = BufWriter::new(Stoppable(partial.item.as_file()));
    write(&mut out).and_then(|()| Ok(out.into_inner().map(drop)?)).at(path)?;
    persist(partial, path).at(path)
}

/// A file that takes no more bytes once a signal is to end the process.
pub struct Stoppable<'a>(pub &'a File);

impl Write for Stoppable<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if signals::is_ending() { Err(io::Error::other("cancelled")) } else { self.0.write(bytes) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Seek for Stoppable<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}

/// The scheme of a path that is an address, such as `s3`. A path type may have joined the slashes.
pub fn scheme_of(path: &Path) -> Option<&str> {
    let is_scheme =
        |it: &&str| it.len() > 1 && it.chars().all(|c| c.is_ascii_alphanumeric() || c == '+');
    path.to_str()?.trim_start().split_once(":/").map(|(scheme, _)| scheme).filter(is_scheme)
}

/// Where a path in a file leads, unless it is an address.
pub fn relative_to(file: &Path, path: &Path) -> PathBuf {
    if scheme_of(path).is_some() {
        path.into()
    } else {
        file.parent().unwrap_or(Path::new("")).join(path)
    }
}

/// An address must not become a folder's name. The message leaves out the rest, and so any password.
pub fn refuse_address(path: &Path) -> Result<()> {
    scheme_of(path).map_or(Ok(()), |scheme| {
        Err(Error::usage(format!("a {scheme}:// address cannot be written to; give a path")))
    })
}

/// A file's bytes, unless there is no such file.
pub fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read.at(path).map(Some),
    }
}

/// Writes a file atomically, and returns where the one that it replaces has been kept.
pub fn replace_with_backup(path: &Path, bytes: &[u8]) -> Result<Option<PathBuf>> {
    let backup = read_if_present(path)?.map(|old| back_up(path, &old)).transpose()?;
    write_atomically(path, |out| out.write_all(bytes)).map(|()| backup)
}

/// No earlier backup is replaced, since the first holds what a checkpoint was trained with.
fn back_up(file: &Path, bytes: &[u8]) -> Result<PathBuf> {
    let mut backup = file.with_added_extension("bak");
    for number in 2.. {
        if backup.symlink_metadata().is_err() {
            break;
        }
        backup = file.with_added_extension(format!("{number}.bak"));
    }
    write_atomically(&backup, |out| out.write_all(bytes)).map(|()| backup)
}

/// A file or folder that is removed when it is dropped, also if a signal ends the process.
pub struct Partial<T> {
    /// The file or folder.
    pub item: T,
    _deferral: Deferral,
}

impl<T> Partial<T> {
    /// Guards what `create` makes.
    pub fn new(create: impl FnOnce() -> io::Result<T>) -> io::Result<Self> {
        let _deferral = signals::defer();
        Ok(Self { item: create()?, _deferral })
    }
}

/// A file that can be renamed to `path`, and is removed if it never is.
pub fn partial_file_beside(path: &Path) -> io::Result<Partial<NamedTempFile>> {
    // tempfile's own files are private, whatever the user's umask.
    let create = |name: &Path| File::options().read(true).write(true).create_new(true).open(name);
    Partial::new(|| Builder::new().prefix(PARTIAL).make_in(folder_of(path), create))
}

/// A folder in which to assemble what is then renamed into `folder`. It is removed when dropped.
pub fn partial_folder_in(folder: &Path) -> io::Result<Partial<TempDir>> {
    Partial::new(|| Builder::new().prefix(PARTIAL).tempdir_in(folder))
}

/// Renames a partial file to `path`. After that, a power cut loses neither its bytes nor its name.
pub fn persist(partial: Partial<NamedTempFile>, path: &Path) -> io::Result<()> {
    partial.item.as_file().sync_all()?;
    partial.item.persist(path)?;
    sync_folder(folder_of(path))
}

/// Makes the names in a folder outlast a power cut, unless the system cannot sync that folder.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    use ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match File::open(folder).and_then(|folder| folder.sync_all()) {
        Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => {
            Ok(())
        }
        outcome => outcome,
    }
}

/// The folder that holds `path`, which is `.` for a bare name.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Names the file in an I/O error.
pub trait At<T> {
    /// Turns an I/O error into a data error about `path`.
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| Error::file(path.display(), error))
    }
}
