//! The file system.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;

use tensormill_core::recipe::Recipe;
use tensormill_core::{Dataset, Error, Result, text, try_with_capacity};
use tensormill_formats::ByteSource;

use crate::disk::Disk;

const MOST_SETTINGS_BYTES: u64 = 16_000_000;

/// Opens a LeRobot, HDF5, Zarr or NumPy dataset, whichever it is. No field is read yet.
pub fn open(path: impl AsRef<Path>) -> Result<Dataset> {
    let path = path.as_ref();
    let origin = path.display().to_string();
    tensormill_formats::open_with_cameras(
        &origin,
        source(path)?,
        Some(tensormill_video::open_camera),
    )
}

pub(crate) fn source(path: &Path) -> Result<Arc<dyn ByteSource>> {
    // Absolute, so that fields can still be read after the program has changed its folder.
    let root = fs::metadata(path).and_then(|_| std::path::absolute(path)).at(path)?;
    Ok(Arc::new(Disk { root }))
}

/// Reads a recipe from a TOML file.
pub fn read_recipe(path: impl AsRef<Path>) -> Result<Recipe> {
    let path = path.as_ref();
    Recipe::parse(&path.display().to_string(), &read_settings(path)?)
}

/// Reads a file of the kind that people type, such as a recipe.
pub fn read_settings(path: &Path) -> Result<Vec<u8>> {
    read_within(path, MOST_SETTINGS_BYTES)
}

/// A dataset that is given in another file's place must not fill the memory.
pub(crate) fn read_within(path: &Path, most: u64) -> Result<Vec<u8>> {
    let too_large = || {
        Error::file(
            path.display(),
            format!("it is too large; at most {} are read", text::bytes(most)),
        )
    };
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
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> Result<()> {
    let path = path.as_ref();
    let file = temporary_beside(path)?;
    let mut out = BufWriter::new(file.as_file());
    write(&mut out).and_then(|()| out.into_inner()?.sync_all()).at(path)?;
    file.persist(path).map_err(io::Error::from).at(path)?;
    sync_folder(folder_of(path)).at(path)
}

/// Makes a rename outlast a power cut, where the folder can be opened and its file system can.
fn sync_folder(folder: &Path) -> io::Result<()> {
    use ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match File::open(folder).and_then(|folder| folder.sync_all()) {
        Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => {
            Ok(())
        }
        outcome => outcome,
    }
}

/// A file that can be renamed to `path`, and is removed if it never is.
pub(crate) fn temporary_beside(path: &Path) -> Result<tempfile::NamedTempFile> {
    let create = |name: &Path| File::options().read(true).write(true).create_new(true).open(name);
    tempfile::Builder::new().prefix(".partial-").make_in(folder_of(path), create).at(path)
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Names the file in an I/O error.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| Error::file(path.display(), error))
    }
}
