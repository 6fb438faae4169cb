//! Profiles and sources on the disk.

use std::fs;
use std::path::{Path, PathBuf};

use crate::import::MOST_BYTES;
use crate::{Call, Merger, Profile, Reading, Report, Transformer};
use tensormill_core::{Error, Result};

use tensormill_files::{At, read_settings, read_within, write_atomically};
use tensormill_sandbox::Sandbox;

/// What is taken from a folder.
const ENDINGS: [&str; 7] = ["csv", "tsv", "parquet", "json", "gz", "yaml", "yml"];

/// Reads profiles, mappings and saved sources into one profile. A folder stands for those in it.
/// Skipped rows get a warning, or an error if the host is strict.
pub fn import(paths: &[impl AsRef<Path>], host: &Sandbox) -> Result<(Profile, Vec<Report>)> {
    let mut merger = Merger::default();
    for path in paths {
        for file in files_at(path.as_ref())? {
            let report =
                merger.add(&file.display().to_string(), &read_within(&file, MOST_BYTES)?)?;
            warn(&file, report.warnings(), host)?;
        }
    }
    merger.finish()
}

/// The calls of one profile, in order, to price or to test against.
pub fn read(path: impl AsRef<Path>, host: &Sandbox) -> Result<Reading> {
    let path = path.as_ref();
    let reading =
        crate::import::read(&path.display().to_string(), &read_within(path, MOST_BYTES)?)?;
    warn(path, reading.skipped.iter().map(|it| format!("skipping {it}")), host).map(|()| reading)
}

/// Writes calls by axes as a plain table without latencies.
pub fn write_shapes(path: impl AsRef<Path>, calls: &[Call]) -> Result<()> {
    let mut names = Vec::new();
    for Call { operator, inputs, axes, keys, .. } in calls {
        if !inputs.is_empty() {
            return Err(Error::usage(format!(
                "{operator} has shapes, and a table holds only axes"
            )));
        }
        for name in keys.iter().map(|it| &it.0).chain(axes.iter().map(|it| &it.0)) {
            names.extend(Some(name).filter(|name| !names.contains(name)));
        }
    }
    write_atomically(path, |out| {
        let mut table = csv::Writer::from_writer(out);
        table.write_record(
            ["op".into()].into_iter().chain(names.iter().map(|it| crate::import::kept(it))),
        )?;
        for call in calls {
            let cell = |name: &&String| {
                call.text(name)
                    .map(String::from)
                    .or(call.value(name).map(|it| it.to_string()))
                    .unwrap_or_default()
            };
            table
                .write_record([call.operator.clone()].into_iter().chain(names.iter().map(cell)))?;
        }
        table.flush()
    })
}

impl Transformer {
    /// Reads a `config.json`, or the one in a folder.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let path = if path.is_dir() { path.join("config.json") } else { path.into() };
        Self::from_config(&path.display().to_string(), &read_settings(&path)?)
    }
}

fn warn(file: &Path, mut causes: impl Iterator<Item = String>, host: &Sandbox) -> Result<()> {
    causes.try_for_each(|cause| host.warn_or_refuse(Error::file(file.display(), cause)))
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
        // aiconfigurator's older tables are CSV under such a name.
        let is_table = file.as_os_str().as_encoded_bytes().ends_with(b"_perf.txt");
        !is_hidden && (is_table || ENDINGS.iter().any(|known| ending.eq_ignore_ascii_case(known)))
    });
    files.sort();
    if files.is_empty() {
        return Err(Error::file(path.display(), "it holds no CSV, Parquet, JSON or YAML file"));
    }
    Ok(files)
}
