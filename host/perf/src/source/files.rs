//! Profiles and sources on the disk.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use super::agreement::disagreement;
use crate::import::MOST_BYTES;
use crate::{Profile, Reading, Report, Skipped};
use tensormill_core::{Error, Result};

use tensormill_files::write_atomically;
use tensormill_files::{At, read_within};
use tensormill_sandbox::Sandbox;

/// What is taken from a folder.
const ENDINGS: [&str; 7] = ["csv", "tsv", "parquet", "json", "gz", "yaml", "yml"];

/// Reads profiles, mappings and saved sources into one profile. A folder stands for those in it.
/// Skipped rows get a warning, or an error if the host is strict.
pub fn import(paths: &[impl AsRef<Path>], host: &Sandbox) -> Result<(Profile, Vec<Report>)> {
    let (mut profile, mut reports) = (Profile::default(), Vec::new());
    let mut files_of_tables = Vec::new();
    for path in paths {
        for file in files_at(path.as_ref())? {
            let report =
                profile.import(&file.display().to_string(), &read_within(&file, MOST_BYTES)?)?;
            warn_of_skipped(&file, &report.skipped, host)?;
            if !report.ignored.is_empty() {
                let cause = format!(
                    "ignoring the columns {}; to keep one, put `keep ` before its name",
                    report.ignored.join(", ")
                );
                host.warn_or_refuse(Error::file(file.display(), cause))?;
            }
            files_of_tables.resize(profile.tables.len(), reports.len());
            reports.push(report);
        }
    }
    let found = (reports.len() > 1).then(|| disagreement(&profile.tables, &files_of_tables));
    if let Some((tables, ratio)) = found.flatten() {
        let [earlier, later] = tables.map(|at| &reports[files_of_tables[at]].file);
        let cause = format!(
            "it and {earlier} time the same calls of {} {ratio:.1} times apart; if they are of two \
             devices, open them apart or give each a column `device`",
            profile.tables[tables[0]].operator
        );
        return Err(Error::file(later, cause));
    }
    Ok((profile, reports))
}

/// The calls of one profile, in order, to price or to test against.
pub fn read(path: impl AsRef<Path>, host: &Sandbox) -> Result<Reading> {
    let path = path.as_ref();
    let reading =
        crate::import::read(&path.display().to_string(), &read_within(path, MOST_BYTES)?)?;
    warn_of_skipped(path, &reading.skipped, host).map(|()| reading)
}

fn warn_of_skipped(file: &Path, skipped: &[Skipped], host: &Sandbox) -> Result<()> {
    skipped.iter().try_for_each(|it| {
        host.warn_or_refuse(Error::file(file.display(), format!("skipping {it}")))
    })
}

fn files_at(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let entries = fs::read_dir(path).and_then(|it| it.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.at(path)?;
    files.retain(|file| {
        let ending = file.extension().unwrap_or_default();
        let is_hidden = file.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."));
        !is_hidden && ENDINGS.iter().any(|known| ending.eq_ignore_ascii_case(known))
    });
    files.sort();
    if files.is_empty() {
        return Err(Error::file(path.display(), "it holds no CSV, Parquet, JSON or YAML file"));
    }
    Ok(files)
}

/// The sole right to write a saved source, among threads and processes, until it is dropped.
pub struct Writer {
    path: PathBuf,
    /// The source's own file is replaced by each write, so the lock is on one beside it.
    _lock: File,
}

impl Writer {
    pub fn lock(path: &Path) -> Result<Self> {
        // A link must stay one, and all that lead to a file must share its lock.
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let mut start = Vec::new();
        match File::open(&path).and_then(|file| file.take(8).read_to_end(&mut start)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            read => drop(read.at(&path)?),
        }
        if !start.is_empty() && !crate::saved::is_saved(&start) {
            let cause = "it is not a saved source, so it is not written to; import it into one";
            return Err(Error::file(path.display(), cause));
        }
        let name = format!(".{}.lock", path.file_name().unwrap_or_default().display());
        let lock = File::options().append(true).create(true).open(path.with_file_name(name));
        let lock = lock.and_then(|file| file.lock().map(|()| file)).at(&path)?;
        Ok(Self { path, _lock: lock })
    }

    /// What the file holds now, if there is one.
    pub fn read(&self) -> Result<Option<Profile>> {
        let bytes = match fs::read(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read.at(&self.path)?,
        };
        let name = self.path.display().to_string();
        (!bytes.is_empty()).then(|| Profile::from_saved(&name, &bytes)).transpose()
    }

    pub fn write(&self, profile: &Profile) -> Result<()> {
        let (bytes, earlier) = (profile.to_saved()?, fs::metadata(&self.path));
        write_atomically(&self.path, |out| {
            earlier.map_or(Ok(()), |it| out.get_ref().0.set_permissions(it.permissions()))?;
            out.write_all(&bytes)
        })
    }
}
