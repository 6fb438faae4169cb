//! Paths from Python's format strings, such as `data/chunk-{chunk_index:03d}`.

use std::fmt::{Display, Write};

use anyhow::{Context, Result, ensure};

/// A path with placeholders, which stays inside the dataset's folder.
#[derive(Clone, Copy)]
pub(super) struct Template<'a>(&'a str);

/// What placeholders stand for. Converters leave those of one version in a dataset of another.
#[derive(Clone, Copy, Default)]
pub(super) struct Placeholders<'a> {
    pub episode: u64,
    pub chunk: u64,
    pub file: u64,
    pub camera: &'a str,
}

impl<'a> Template<'a> {
    /// Returns `None` if the text has a placeholder or a format that is not known.
    pub fn new(text: &'a str) -> Result<Option<Self>> {
        refuse_leaving(text, text)?;
        Ok(substituted(text, &Placeholders::default().values()).is_ok().then_some(Self(text)))
    }

    pub fn fill(self, place: Placeholders) -> Result<String> {
        let path = substituted(self.0, &place.values())?;
        refuse_leaving(self.0, &path)?;
        let parts = || path.split('/').filter(|part| !["", "."].contains(part));
        let is_tidy = parts().count() == path.split('/').count();
        Ok(if is_tidy { path } else { Vec::from_iter(parts()).join("/") })
    }

    pub fn names_episodes(self) -> bool {
        self.0.contains("{episode_index")
    }
}

impl Placeholders<'_> {
    fn values(&self) -> [(&'static str, &dyn Display); 6] {
        [
            ("episode_index", &self.episode),
            ("episode_chunk", &self.chunk),
            ("chunk_index", &self.chunk),
            ("file_index", &self.file),
            ("video_key", &self.camera),
            ("image_key", &self.camera),
        ]
    }
}

/// The folder that holds all of a template's files, and how many folders lie between.
pub(super) fn extent(text: &str) -> (String, usize) {
    let mut folders = Vec::from_iter(text.split('/').filter(|part| !["", "."].contains(part)));
    folders.pop();
    let fixed = folders.iter().take_while(|folder| !folder.contains('{')).count();
    (folders[..fixed].join("/"), folders.len() - fixed)
}

fn refuse_leaving(template: &str, path: &str) -> Result<()> {
    let has_drive = |first: &str| first.split('{').next().is_some_and(|it| it.contains(':'));
    let is_inside = !path.starts_with('/')
        && !path.contains(['\\', '\0'])
        && !path.split('/').next().is_some_and(has_drive)
        && !path.split('/').any(|part| part == "..");
    ensure!(is_inside, "the path template '{template}' leaves the dataset's folder");
    Ok(())
}

fn substituted(mut rest: &str, values: &[(&str, &dyn Display)]) -> Result<String> {
    let mut path = String::new();
    while let Some((before, after)) = rest.split_once('{') {
        let (slot, after) = after.split_once('}').context("a '{' is not closed")?;
        let (name, format) = slot.split_once(':').unwrap_or((slot, ""));
        let value = values.iter().find(|(known, _)| *known == name);
        let value = value.with_context(|| format!("'{name}' is not known"))?.1;
        let width = match format.trim_end_matches(['d', 's']) {
            "" => Some(0),
            width => width.strip_prefix('0').and_then(|width| width.parse::<u8>().ok()),
        };
        let width = width.with_context(|| format!("the format '{format}' is not known"))?.into();
        write!(path, "{before}{value:0>width$}")?;
        rest = after;
    }
    Ok(path + rest)
}
