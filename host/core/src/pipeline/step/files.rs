//! The files that a step's configuration names, as `key = { file = "PATH" }`.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::component::{Component, Files};
use crate::{Error, Interface, Result, sha256};

const TOKENIZE: &str = "tokenize";

/// A value of a configuration that stands for a file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NamedFile {
    /// Its path.
    pub file: String,
    /// The SHA-256 that it must have.
    pub sha256: Option<String>,
}

impl NamedFile {
    /// The file that a value stands for, if it does.
    pub fn of(value: &Value) -> Option<Self> {
        value.is_object().then(|| Self::deserialize(value).ok()).flatten()
    }

    /// Whoever wrote a recipe or a suite could otherwise have a plugin read any of its user's files,
    /// and log them. Nobody knows the hash of a secret.
    pub fn check_pinned(&self, origin: &str) -> Result<()> {
        let cause = format!(
            "a plugin gets the file '{}' only if it is pinned; add its sha256 beside `file`",
            self.file
        );
        self.sha256.as_ref().map(drop).ok_or_else(|| Error::file(origin, cause))
    }
}

/// Takes the files out of a configuration, and reads them. `origin` is the configuration's own file.
pub fn take_files(
    component: &dyn Component,
    config: &mut Map<String, Value>,
    origin: Option<&str>,
    read: impl Fn(&str) -> Result<Vec<u8>>,
) -> Result<Files> {
    let mut files = Files::new();
    if component.step_interface() != Interface::PackedTransform {
        return Ok(files);
    }
    let is_tokenize = component.identity() == TOKENIZE;
    if let Some(path @ Value::String(_)) = config.get_mut("tokenizer").filter(|_| is_tokenize) {
        *path = json!({ "file": path });
    }
    let named = config.iter().filter_map(|(key, value)| Some((key.clone(), NamedFile::of(value)?)));
    for (key, named) in Vec::from_iter(named) {
        origin.filter(|_| !is_tokenize).map_or(Ok(()), |origin| named.check_pinned(origin))?;
        let bytes = read(&named.file)?;
        if named.sha256.is_some_and(|it| !it.trim().eq_ignore_ascii_case(&sha256(&bytes))) {
            return Err(Error::file(
                named.file,
                "it does not have the SHA-256 that it is pinned to",
            ));
        }
        config.remove(&key);
        files.insert(key, bytes.into());
    }
    Ok(files)
}
