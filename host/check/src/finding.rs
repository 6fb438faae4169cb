//! What a check reports.

use std::ops::Range;

use serde::Serialize;
use tensormill_core::Error;

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// Training on the data as it is would go wrong.
    Error,
    /// The data is worth a look, but may be just what was meant.
    Warning,
}

/// One thing that is wrong with a dataset.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The kind of finding, such as `non-finite`. `docs/reference/findings.md` lists the codes.
    pub code: &'static str,
    /// How much it matters.
    pub severity: Severity,
    /// The field, if it concerns just one.
    pub field: Option<String>,
    /// The episode, counted from 0.
    pub episode: Option<u64>,
    /// What the files call that episode, where that is not its number.
    pub episode_name: Option<String>,
    /// Further episodes that the same damaged file makes unreadable.
    pub other_episodes: Vec<u64>,
    /// The first frame that shows it, counted from the episode's start.
    pub frame: Option<u64>,
    /// The dimension of the field, if it names one.
    pub dimension: Option<usize>,
    /// The start and the stop of a trim of the episode that would mend it.
    pub trim: Option<[u64; 2]>,
    /// What is wrong. It may quote the dataset's text.
    pub message: String,
    /// The stored measure that it shows to be wrong, such as `std`.
    #[serde(skip)]
    pub measure: Option<String>,
}

/// A frame of an episode.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct EpisodeFrame {
    pub episode: u64,
    pub frame: u64,
}

impl EpisodeFrame {
    /// Where the dataset's `frame`th frame lies, if in any episode.
    pub fn of(ends: &[u64], frame: u64) -> Option<Self> {
        let episode = ends.partition_point(|&end| end <= frame);
        let start = episode.checked_sub(1).map_or(0, |earlier| ends[earlier]);
        (episode < ends.len()).then_some(Self { episode: episode as u64, frame: frame - start })
    }
}

impl Finding {
    pub(crate) fn error(code: &'static str, message: impl Into<String>) -> Self {
        let (severity, message) = (Severity::Error, message.into());
        Self {
            code,
            severity,
            field: None,
            episode: None,
            episode_name: None,
            other_episodes: Vec::new(),
            frame: None,
            dimension: None,
            trim: None,
            message,
            measure: None,
        }
    }

    pub(crate) fn warning(code: &'static str, message: impl Into<String>) -> Self {
        Self::error(code, message).warning_unless(false)
    }

    /// An error of reading, as a finding.
    pub(crate) fn of(code: &'static str, error: &Error) -> Self {
        match error {
            Error::Data { field, cause, .. } | Error::Refused { field, cause, .. } => {
                Self { field: field.clone(), ..Self::error(code, cause) }
            }
            other => Self::error(code, other.to_string()),
        }
    }

    /// Turns an error into a warning, unless it `matters`.
    pub(crate) fn warning_unless(self, matters: bool) -> Self {
        Self { severity: if matters { self.severity } else { Severity::Warning }, ..self }
    }

    pub(crate) fn in_field(self, name: &str) -> Self {
        Self { field: Some(name.into()), ..self }
    }

    pub(crate) fn in_dimension(self, dimension: impl Into<Option<usize>>) -> Self {
        Self { dimension: dimension.into(), ..self }
    }

    /// Suggests keeping only these frames of the episode, if there are any.
    pub(crate) fn mended_by(self, kept: Option<Range<u64>>) -> Self {
        Self { trim: kept.filter(|it| !it.is_empty()).map(|it| [it.start, it.end]), ..self }
    }

    pub(crate) fn of_measure(self, name: &str) -> Self {
        Self { measure: Some(name.into()), ..self }
    }

    pub(crate) fn in_episode(self, episode: u64) -> Self {
        Self { episode: Some(episode), ..self }
    }

    pub(crate) fn at(self, place: impl Into<Option<EpisodeFrame>>) -> Self {
        let (episode, frame) = place.into().map(|it| (it.episode, it.frame)).unzip();
        Self { episode, frame, ..self }
    }
}

/// A number with the digits that a message needs.
pub(crate) fn format_number(value: f64) -> String {
    match value.abs() {
        size if size == 0.0 || !size.is_finite() => value.to_string(),
        size if !(1e-4..1e9).contains(&size) => format!("{value:.3e}"),
        _ => format!("{value:.5e}").parse().unwrap_or(value).to_string(),
    }
}
