//! A mixture's TOML file, which stands wherever a dataset's path does.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use tensormill_core::mix::Source;
use tensormill_core::recipe::parse_toml;
use tensormill_core::{Dataset, Edit, Error, Result};
use tensormill_files::{folder_of, read_settings};

const VERSION: u64 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    source: Vec<WrittenSource>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenSource {
    /// Relative to the file.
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
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml")) && !path.is_dir()
}

pub fn open(path: &Path) -> Result<Dataset> {
    let origin = path.display().to_string();
    let written: Written = parse_toml(&origin, &read_settings(path)?, VERSION)?;
    let source = |WrittenSource { path: own, weight, name, robot, mut edit, rename }| {
        edit.extend(rename.map(Edit::Rename));
        let own = folder_of(path).join(own);
        let mut source = Source::new(crate::disk::open_stored(&own)?.edited(&edit)?);
        (source.weight, source.name, source.robot) = (weight, name, robot);
        Ok(source)
    };
    let sources = written.source.into_iter().map(source).collect::<Result<_>>();
    sources.and_then(|sources| Dataset::mix(&origin, sources)).map_err(|error| match error {
        Error::Usage(cause) => Error::file(&origin, cause),
        other => other,
    })
}
