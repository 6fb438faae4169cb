//! Recipes as TOML.

use serde::de::DeserializeOwned;
use toml::de::{DeTable, Deserializer};

use super::Recipe;
use crate::{Error, Result, text};

const VERSION: u64 = 1;

impl Recipe {
    /// Reads a recipe from the bytes of a TOML file. `origin` is that file's path.
    pub fn parse(origin: &str, bytes: &[u8]) -> Result<Self> {
        let recipe = parse_toml(origin, bytes, VERSION)?;
        Ok(Self { origin: Some(origin.into()), ..recipe })
    }

    /// The recipe as a TOML file.
    pub fn to_toml(&self) -> Result<String> {
        Ok(format!("version = {VERSION}\n{}", toml::to_string(self).map_err(Error::usage)?))
    }

    /// The text of a file that has only these edits.
    #[doc(hidden)]
    pub fn edits_to_toml(edits: &[crate::Edit]) -> Result<String> {
        let table = std::collections::BTreeMap::from([("edit", edits)]);
        Ok(format!("version = {VERSION}\n\n{}", toml::to_string(&table).map_err(Error::usage)?))
    }
}

/// Reads a TOML file whose optional `version` key is at most `newest`. An error gives the line.
pub fn parse_toml<T: DeserializeOwned>(origin: &str, bytes: &[u8], newest: u64) -> Result<T> {
    let source = text::decode(bytes).map_err(|cause| Error::file(origin, cause))?;
    // An empty file would mean every default, but is far more likely what a failed export left.
    if source.trim().is_empty() {
        return Err(Error::file(origin, "the file is empty"));
    }
    let explain = |error: toml::de::Error| {
        let before = error.span().and_then(|span| source.get(..span.start));
        let line = before.map(|before| format!("line {}: ", before.matches('\n').count() + 1));
        let cause =
            suggest_key(error.message()).unwrap_or_else(|| without_address(error.message()));
        Error::file(origin, format!("{}{cause}", line.unwrap_or_default()))
    };
    let mut table = DeTable::parse(&source).map_err(explain)?;
    if let Some(version) = table.get_mut().remove("version") {
        let version = &source[version.span()];
        let number = version.trim_matches(['"', '\'']).parse();
        if !number.is_ok_and(|version| (1..=newest).contains(&version)) {
            let cause =
                format!("it has version {version}, and this Tensormill reads up to {newest}");
            return Err(Error::file(origin, cause));
        }
    }
    T::deserialize(Deserializer::from(table)).map_err(explain)
}

/// serde quotes a misplaced value, and an address may hold a password.
fn without_address(message: &str) -> String {
    match message.split_once("://").zip(message.rsplit_once(", expected ")) {
        Some(((start, _), (quoted, expected))) if quoted.len() > start.len() => {
            let quote = quoted.chars().next_back().unwrap_or_default();
            format!("{start}://…{quote}, expected {expected}")
        }
        _ => message.into(),
    }
}

/// serde tells of an unknown key and the known ones only in its message.
fn suggest_key(message: &str) -> Option<String> {
    let (typed, known) = message.strip_prefix("unknown field `")?.rsplit_once("`, expected ")?;
    let known = known.split('`').skip(1).step_by(2);
    Some(format!("unknown key '{typed}'; {}", text::suggest(typed, known)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recipe::{Mode, Offsets, Pad, TransformSpec};

    const TEXT: &str = "normalize = 'mean-std'\n[fields.action]\nwindow = '0:16'\n";

    #[test]
    fn what_is_written_is_read_back() {
        let mut recipe = (Recipe::new().seed(u64::MAX).pad(Pad::Edge).pad_after(7).validation(0.1))
            .window("obs.state", vec![-2, 0])
            .window("action", Offsets::strided(0..16, 2))
            .normalize_field("action", Mode::MinMax)
            .episodes(0..20)
            .fit_episodes(vec![3, 5])
            .transform(TransformSpec::new("noise").with("std", 0.5).with("fields", vec!["a"]));
        recipe.origin = Some("r.toml".into());
        assert_eq!(Recipe::parse("r.toml", recipe.to_toml().unwrap().as_bytes()).unwrap(), recipe);
    }

    #[test]
    fn files_saved_on_windows_are_read() {
        let windows = format!("\u{feff}{}", TEXT.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let mut expected = Recipe::new().normalize(Mode::MeanStd).window("action", 0..16);
        expected.origin = Some("r.toml".into());
        for bytes in [windows.as_bytes(), &utf16] {
            assert_eq!(Recipe::parse("r.toml", bytes).unwrap(), expected);
        }
    }

    #[test]
    fn mistakes_get_their_line_and_a_suggestion() {
        for (text, message) in [
            (
                "seed = 1\nbatchsize = 2",
                "line 2: unknown key 'batchsize'; did you mean 'batch_size'?",
            ),
            ("[fields.a]\n\nwindows = 0", "line 3: unknown key 'windows'; did you mean 'window'?"),
            (
                "normalize = 'meanstd'",
                "line 1: unknown normalization 'meanstd'; did you mean 'mean-std'?",
            ),
            ("\u{feff}\r\n", "the file is empty"),
            ("version = 2\nnew = 1", "it has version 2, and this Tensormill reads up to 1"),
        ] {
            let error = Recipe::parse("r.toml", text.as_bytes()).unwrap_err();
            assert_eq!(error.to_string(), format!("r.toml: {message}"));
        }
    }
}
