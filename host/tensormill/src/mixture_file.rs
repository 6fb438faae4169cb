//! A mixture's TOML file, which stands wherever a dataset's path does.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use tensormill_core::mix::Source;
use tensormill_core::recipe::parse_toml;
use tensormill_core::{Dataset, Edit, Error, Result};
use tensormill_files::{read_settings, relative_to, scheme_of};

const VERSION: u64 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    source: Vec<WrittenSource>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenSource {
    /// An address, or a path that is relative to the file.
    path: PathBuf,
    weight: Option<f64>,
    name: Option<String>,
    robot: Option<String>,
    #[serde(default)]
    edit: Vec<Edit>,
    /// Made after the edits.
    rename: Option<BTreeMap<String, String>>,
}

pub fn is_one(path: &Path) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml"))
        && !path.is_dir()
        && scheme_of(path).is_none()
}

/// `open_source` gets each source's number and path.
pub fn open(path: &Path, open_source: &dyn Fn(usize, &Path) -> Result<Dataset>) -> Result<Dataset> {
    let origin = path.display().to_string();
    let written: Written = parse_toml(&origin, &read_settings(path)?, VERSION)?;
    let source = |(at, WrittenSource { path: own, weight, name, robot, mut edit, rename })| {
        edit.extend(rename.map(Edit::Rename));
        let mut source = Source::new(open_source(at, &relative_to(path, &own))?.edited(&edit)?);
        (source.weight, source.name, source.robot) = (weight, name, robot);
        Ok(source)
    };
    let sources = written.source.into_iter().enumerate().map(source).collect::<Result<_>>();
    sources.and_then(|sources| Dataset::mix(&origin, sources)).map_err(|error| match error {
        Error::Usage(cause) => Error::file(&origin, cause),
        other => other,
    })
}
