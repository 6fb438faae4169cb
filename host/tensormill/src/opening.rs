//! Opening a dataset at a path or an address.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tensormill_core::{Dataset, Error, Result, Storage};
use tensormill_files::scheme_of;
use tensormill_formats::{ByteSource, OpenCamera, open_with_cameras};

use crate::{Host, disk, mixture_file};

#[cfg(feature = "video")]
pub(crate) const OPEN_CAMERA: Option<OpenCamera> = Some(tensormill_video::open_camera);
#[cfg(not(feature = "video"))]
pub(crate) const OPEN_CAMERA: Option<OpenCamera> = None;

/// Opens a LeRobot, HDF5, Zarr or NumPy dataset, whichever it is, or a mixture's `.toml` file. No
/// field is read yet.
///
/// In the place of a path it takes an address: `hf://datasets/USER/NAME@REVISION`, `s3://`, `gs://`
/// or `http(s)://`.
pub fn open(path: impl AsRef<Path>) -> Result<Dataset> {
    Host::new().open(path)
}

/// The files at a path or an address.
pub struct Files {
    /// Their name in messages, which holds no secret.
    pub origin: String,
    /// Their bytes.
    pub source: Arc<dyn ByteSource>,
    location: Option<PathBuf>,
    #[cfg(feature = "remote")]
    remote: Option<Arc<tensormill_remote::Remote>>,
}

impl Files {
    /// Finds the files as they are now, or as they were for the dataset that has `pin`.
    pub fn find(path: &Path, pin: Option<&str>, host: &Host) -> Result<Self> {
        match scheme_of(path) {
            Some(_) => Self::at_address(&path.to_string_lossy(), pin, host),
            None => Self::on_disk(path),
        }
    }

    fn on_disk(path: &Path) -> Result<Self> {
        Ok(Self {
            origin: path.display().to_string(),
            source: disk::source(path)?,
            location: path.canonicalize().ok(),
            #[cfg(feature = "remote")]
            remote: None,
        })
    }

    #[cfg(feature = "remote")]
    fn at_address(address: &str, pin: Option<&str>, host: &Host) -> Result<Self> {
        use tensormill_remote::{Opened, open, without_secrets};
        let origin = without_secrets(address);
        match open(address, pin, host.policy.observer.clone())? {
            Opened::Folder(folder) => Ok(Self { origin, ..Self::on_disk(&folder)? }),
            Opened::Remote(remote) => {
                let location = Some(origin.clone().into());
                Ok(Self { origin, source: remote.clone(), location, remote: Some(remote) })
            }
        }
    }

    #[cfg(not(feature = "remote"))]
    fn at_address(_: &str, _: Option<&str>, _: &Host) -> Result<Self> {
        Err(Error::usage("addresses need the feature `remote`"))
    }

    /// The pin, and the first request that has failed.
    fn remote_state(&self) -> (Option<String>, Option<String>) {
        #[cfg(feature = "remote")]
        if let Some(remote) = &self.remote {
            return (Some(remote.pin().into()), remote.first_failure());
        }
        (None, None)
    }

    /// Opens the files in some way. No failed request passes for a file that is absent or damaged.
    pub(crate) fn open(
        &self,
        open: impl FnOnce(&str, Arc<dyn ByteSource>) -> Result<Dataset>,
    ) -> Result<Dataset> {
        let dataset = open(&self.origin, self.source.clone());
        let (pin, failure) = self.remote_state();
        let dataset = failure.map_or(dataset, |cause| Err(Error::file(&self.origin, cause)))?;
        let (location, identity) = (self.location.clone(), self.source.identity());
        Ok(dataset.with_storage(Storage { location, identity, pin, ..Storage::default() }))
    }

    /// The files as a dataset of episodes.
    pub fn dataset(&self) -> Result<Dataset> {
        self.open(|origin, source| open_with_cameras(origin, source, OPEN_CAMERA))
    }
}

impl Host {
    /// Like [`open`]. This host's observer may stop the dataset's downloads.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Dataset> {
        self.open_pinned(path.as_ref(), &[])
    }

    /// Opens the versions that another process has opened. `pins` has one for each source.
    #[doc(hidden)]
    pub fn open_pinned(&self, path: &Path, pins: &[Option<String>]) -> Result<Dataset> {
        let open = |at: usize, path: &Path| {
            Files::find(path, pins.get(at).and_then(Option::as_deref), self)?.dataset()
        };
        if mixture_file::is_one(path) { mixture_file::open(path, &open) } else { open(0, path) }
    }
}
