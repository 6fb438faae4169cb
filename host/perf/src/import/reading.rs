//! What a file holds, and what had to be left out of it.

use std::fmt;

use crate::{Call, is_latency};
use serde::Serialize;
use tensormill_core::text::counted;
use tensormill_core::{Error, Result};

/// A kind of file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Format {
    /// A column for the operator, for each axis and key, and for the latency.
    Plain,
    /// Ascend's `kernel_details.csv`, or one of TensorCast's tables.
    Ascend,
    /// One of aiconfigurator's tables.
    Aiconfigurator,
    /// One of Vidur's tables.
    Vidur,
    /// A trace of PyTorch's profiler.
    Trace,
    /// TensorCast's `op_mapping.yaml`.
    Mapping,
    /// A source that Tensormill has saved.
    Saved,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Plain => "plain table",
            Self::Ascend => "Ascend table",
            Self::Aiconfigurator => "aiconfigurator table",
            Self::Vidur => "Vidur table",
            Self::Trace => "PyTorch trace",
            Self::Mapping => "operator mapping",
            Self::Saved => "saved source",
        })
    }
}

/// A call in a file.
#[derive(Clone, Debug, PartialEq)]
pub struct Timed {
    /// What was called.
    pub call: Call,
    /// What it took, unless the file has no latencies.
    pub latency_us: Option<f64>,
}

/// Rows that were left out for one reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Skipped {
    /// Why the rows were left out, such as `the shapes are N/A`.
    pub reason: String,
    /// How many there are.
    pub rows: usize,
    /// The first one's line, or its place among a trace's events or a Parquet file's rows, from 1.
    pub first: usize,
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = counted(self.rows as u64, "row");
        write!(f, "{rows} in which {}, first row {}", self.reason, self.first)
    }
}

/// The calls of a file, in its order and with their repeats.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Reading {
    /// The format that the file turned out to have.
    pub format: Format,
    /// The rows that can be used.
    pub rows: Vec<Timed>,
    /// The rows that were left out, by reason.
    pub skipped: Vec<Skipped>,
    /// The columns that hold other results or notes, and so do not describe a call.
    pub ignored: Vec<String>,
    /// Some of the rows again, under the common operators and axes.
    pub(crate) restated: Vec<Timed>,
}

impl Reading {
    /// Refuses a file that has no measurement.
    pub(crate) fn measured(self, name: &str) -> Result<Self> {
        let cause = match (self.rows.first(), self.skipped.iter().max_by_key(|it| it.rows)) {
            (Some(Timed { latency_us: Some(_), .. }), _) => return Ok(self),
            (Some(_), _) => {
                "it has no column of latencies; name one latency_us or latency_ms".into()
            }
            (None, Some(most)) => format!("none of its rows can be used: it has {most}"),
            (None, None) => "it has no rows".into(),
        };
        Err(Error::file(name, cause))
    }

    pub(super) fn new(format: Format) -> Self {
        Self {
            format,
            rows: Vec::new(),
            skipped: Vec::new(),
            ignored: Vec::new(),
            restated: Vec::new(),
        }
    }

    /// Every row of every format passes through here, so no impossible latency gets further.
    pub(super) fn add_or_skip(&mut self, place: usize, row: Result<Timed, String>) {
        let checked = row.and_then(|row| match row.latency_us {
            Some(took) if took <= 0.0 => Err("the latency is zero or negative".into()),
            Some(took) if !is_latency(took) => Err("the latency is not a possible number".into()),
            _ => row.call.check().map(|()| row),
        });
        match checked {
            Ok(row) => self.rows.push(row),
            Err(reason) => match self.skipped.iter_mut().find(|it| it.reason == reason) {
                Some(skipped) => skipped.rows += 1,
                None => self.skipped.push(Skipped { reason, rows: 1, first: place }),
            },
        }
    }
}
