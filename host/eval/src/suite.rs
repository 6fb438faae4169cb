//! Suite files.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tensormill::Limits;
use tensormill::front::parse_toml;
use tensormill::front::text;

const VERSION: u64 = 1;

/// The cases that a plugin is run on.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suite {
    #[serde(default, rename = "case")]
    pub(crate) cases: Vec<Case>,
    /// The suite's file. Paths in the suite are relative to it.
    #[serde(skip)]
    path: PathBuf,
}

/// A dataset, a recipe and what is expected of the plugin on them.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Case {
    /// Its name in reports.
    pub name: String,
    /// The dataset. The synthetic demo, if unset.
    pub dataset: Option<PathBuf>,
    /// A recipe file for the batches that reach the plugin.
    pub recipe: Option<PathBuf>,
    /// The plugin's configuration as a transform.
    pub config: serde_json::Map<String, serde_json::Value>,
    pub(crate) batches: usize,
    pub(crate) digest: Option<String>,
    pub(crate) expected: Option<PathBuf>,
    pub(crate) reference: Option<PathBuf>,
    pub(crate) atol: f64,
    pub(crate) rtol: f64,
    pub(crate) fuel: Option<u64>,
    memory: Option<Size>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "a size is a number of bytes, or text such as \"20MB\"")]
enum Size {
    Bytes(u64),
    Text(String),
}

impl Default for Case {
    fn default() -> Self {
        Self {
            name: "demo".into(),
            dataset: None,
            recipe: None,
            config: serde_json::Map::new(),
            batches: 4,
            digest: None,
            expected: None,
            reference: None,
            atol: 0.0,
            rtol: 0.0,
            fuel: None,
            memory: None,
        }
    }
}

impl Case {
    pub(crate) fn memory(&self) -> Result<Option<u64>> {
        let mut limits = Limits::default();
        Ok(match &self.memory {
            None => None,
            Some(Size::Bytes(bytes)) => Some(*bytes),
            Some(Size::Text(text)) => limits.set("memory", text).map(|()| Some(limits.memory))?,
        })
    }

    fn check(&self, earlier: &[Case]) -> Result<()> {
        ensure!(earlier.iter().all(|other| other.name != self.name), "another case has that name");
        ensure!(self.batches > 0, "`batches` must be at least 1");
        ensure!(self.atol >= 0.0 && self.rtol >= 0.0, "a tolerance cannot be negative");
        let is_npz = |path: &PathBuf| path.extension().is_some_and(|ending| ending == "npz");
        ensure!(self.expected.as_ref().is_none_or(is_npz), "`expected` must name an .npz file");
        let is_taken =
            |other: &Case| other.expected == self.expected || other.dataset == self.expected;
        let is_shared = earlier.iter().any(is_taken) || self.dataset == self.expected;
        ensure!(
            self.expected.is_none() || !is_shared,
            "its `expected` file is a dataset, or another case's"
        );
        let is_digest =
            |text: &String| text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        ensure!(self.digest.as_ref().is_none_or(is_digest), "a digest is 64 hexadecimal digits");
        self.memory().map(drop)
    }
}

impl Suite {
    /// A suite of one case, whose paths are relative to the current folder.
    pub fn of(case: Case) -> Self {
        Self { cases: vec![case], path: PathBuf::new() }
    }

    /// Reads a suite from a TOML file.
    pub fn read(path: &Path) -> Result<Self> {
        let origin = path.display().to_string();
        let suite: Self = parse_toml(&origin, &tensormill::front::read_settings(path)?, VERSION)?;
        ensure!(!suite.cases.is_empty(), "{origin}: it has no [[case]]");
        for (at, case) in suite.cases.iter().enumerate() {
            case.check(&suite.cases[..at])
                .with_context(|| format!("{origin}: case '{}'", case.name))?;
        }
        Ok(Self { path: path.into(), ..suite })
    }

    /// The suite's file, unless the suite is what its user has typed.
    pub(crate) fn origin(&self) -> Option<String> {
        Some(self.path.display().to_string()).filter(|path| !path.is_empty())
    }

    pub(crate) fn resolve(&self, path: &Path) -> PathBuf {
        tensormill::front::relative_to(&self.path, path)
    }

    /// Writes each case's new digest, if it has one, and keeps the file's comments and layout.
    pub(crate) fn record_digests<'a>(
        &self,
        digests: impl Iterator<Item = Option<&'a str>>,
    ) -> Result<()> {
        let source = text::decode(&fs::read(&self.path)?).map_err(anyhow::Error::msg)?;
        let mut document: toml_edit::DocumentMut = source.parse()?;
        for (at, digest) in digests.enumerate() {
            let Some(digest) = digest else { continue };
            let item = &mut document["case"][at]["digest"];
            let mut value = toml_edit::Value::from(digest);
            if let Some(old) = item.as_value() {
                value.decor_mut().clone_from(old.decor());
            }
            *item = value.into();
        }
        let mut updated = document.to_string();
        if source.contains("\r\n") {
            updated = updated.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        Ok(tensormill::front::write_atomically(&self.path, |out| {
            out.write_all(updated.as_bytes())
        })?)
    }
}
