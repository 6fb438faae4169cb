//! Downloading a public dataset.

mod unpack;

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use tensormill_core::{Environment, Error, Result, text};
use tensormill_remote::without_secrets;

use crate::Host;
use crate::resolve::HostEnvironment;
use tensormill_files::{At, partial_file_beside, persist};

/// A zipped dataset on the web.
///
/// The archive and the dataset each get their name only when they are whole, so an interrupted
/// fetch is simply run again.
#[derive(Clone, Debug)]
#[must_use]
pub struct Download {
    url: String,
    sha256: Option<String>,
    archive: &'static str,
    dataset: &'static str,
}

impl Download {
    /// Push-T, from the authors of Diffusion Policy (Chi et al.).
    pub fn pusht() -> Self {
        Self {
            url: "https://diffusion-policy.cs.columbia.edu/data/training/pusht.zip".into(),
            sha256: None,
            archive: "pusht.zip",
            dataset: "pusht/pusht_cchi_v7_replay.zarr",
        }
    }

    /// Downloads from a mirror.
    pub fn url(self, url: &str) -> Self {
        Self { url: url.into(), ..self }
    }

    /// Requires the archive to have this SHA-256, and what was unpacked before to match it.
    pub fn sha256(self, sha256: &str) -> Self {
        Self { sha256: Some(sha256.trim().to_ascii_lowercase()), ..self }
    }

    /// Downloads and unpacks whatever is missing from `folder`, and returns the dataset's path.
    pub fn fetch(&self, folder: impl AsRef<Path>, host: &Host) -> Result<PathBuf> {
        let (folder, environment) = (folder.as_ref(), HostEnvironment::new(host));
        let (archive, dataset) = (folder.join(self.archive), folder.join(self.dataset));
        if dataset.exists() && self.sha256.is_none() {
            return Ok(dataset);
        }
        fs::create_dir_all(folder).at(folder)?;
        // Another tool's interrupted download may have left half an archive under the same name.
        match File::open(&archive).ok().filter(|file| unpack::open(file).is_ok()) {
            Some(_) => {
                let (file, name) =
                    (File::open(&archive).at(&archive)?, archive.display().to_string());
                self.copy_checked(file, io::sink(), &name, None, &environment)?;
            }
            None => self.download(&archive, host)?,
        }
        unpack::unpack(&archive, folder, self.dataset, &environment)?;
        Ok(dataset)
    }

    fn download(&self, archive: &Path, host: &Host) -> Result<()> {
        let (body, size) = tensormill_remote::download(&self.url, host.policy.observer.clone())?;
        let (file, url) = (partial_file_beside(archive).at(archive)?, without_secrets(&self.url));
        self.copy_checked(body, file.item.as_file(), &url, size, &HostEnvironment::new(host))?;
        unpack::open(file.item.as_file()).map_err(|cause| Error::file(&url, cause))?;
        persist(file, archive).at(archive)
    }

    fn copy_checked(
        &self,
        mut from: impl Read,
        mut to: impl Write,
        origin: &str,
        size: Option<u64>,
        environment: &dyn Environment,
    ) -> Result<()> {
        let (mut hash, mut buffer, mut done) = (Sha256::new(), vec![0; 1 << 16], 0);
        loop {
            let copied =
                from.read(&mut buffer).and_then(|len| to.write_all(&buffer[..len]).map(|()| len));
            let failed = |error| {
                Error::file(origin, format!("stopped after {}: {error}", text::bytes(done)))
            };
            let len = copied.map_err(failed)?;
            if len == 0 {
                break;
            }
            hash.update(&buffer[..len]);
            done += len as u64;
            environment.progress(self.archive, done, size.unwrap_or(u64::MAX))?;
        }
        match (&self.sha256, text::hex(&hash.finalize())) {
            (Some(required), actual) if *required != actual => {
                Err(Error::file(origin, format!("its SHA-256 is {actual}, not {required}")))
            }
            _ => Ok(()),
        }
    }
}
