//! All findings, as text and as JUnit XML. In both, the dataset's words stay plain text.

use serde::Serialize;
use tensormill_core::text::{counted, escape_markup, grouped, printable};

use crate::{CODES, Finding, Severity};

/// A terminal gets this many findings of one kind in one field, and JSON all of them.
const MOST_SHOWN_OF_A_KIND: usize = 3;

/// What [`check`](crate::check) has found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Errors first, and then by kind, field and place.
    pub findings: Vec<Finding>,
    /// The fields whose frames were not read, for their size.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<String>,
}

impl Finding {
    fn line(&self) -> String {
        let place = [
            self.field.clone(),
            self.episode.map(|episode| format!("episode {episode}")),
            self.episode_name.clone(),
            self.frame.map(|frame| format!("frame {frame}")),
        ];
        match Vec::from_iter(place.into_iter().flatten()).join(", ") {
            place if place.is_empty() => self.message.clone(),
            place => format!("{place}: {}", self.message),
        }
    }
}

impl Report {
    /// How many findings have this severity.
    pub fn count(&self, severity: Severity) -> u64 {
        self.findings.iter().filter(|finding| finding.severity == severity).count() as u64
    }

    /// Turns the errors of one kind into warnings.
    pub fn allow(&mut self, code: &str) {
        let own = self.findings.iter_mut().filter(|finding| finding.code == code);
        own.for_each(|finding| finding.severity = Severity::Warning);
    }

    /// The report as text for a terminal.
    pub fn to_text(&self) -> String {
        let mut text = String::new();
        let kind = |it: &Finding| (it.severity, it.code, it.field.clone());
        for alike in self.findings.chunk_by(|a, b| kind(a) == kind(b)) {
            let word = if alike[0].severity == Severity::Error { "error" } else { "warning" };
            let more = alike.len().saturating_sub(MOST_SHOWN_OF_A_KIND) as u64;
            let more = (more > 0).then(|| format!("and {} more like it, in --json", grouped(more)));
            for line in alike.iter().take(MOST_SHOWN_OF_A_KIND).map(Finding::line).chain(more) {
                text += &format!("{word:<9}{:<20}{}\n", alike[0].code, printable(&line));
            }
        }
        let errors = counted(self.count(Severity::Error), "error");
        let warnings = counted(self.count(Severity::Warning), "warning");
        format!("{text}\n{errors}, {warnings}\n").trim_start().into()
    }

    /// The report as JUnit XML, with one test for each kind of finding, which fails on errors.
    pub fn to_junit(&self, dataset: &str) -> String {
        let lines = |code, severity| {
            let own = self.findings.iter().filter(|it| (it.code, it.severity) == (code, severity));
            Vec::from_iter(own.map(|finding| escape_markup(&finding.line())))
        };
        let (dataset, mut cases, mut failures) = (escape_markup(dataset), String::new(), 0);
        for code in CODES {
            cases += &format!(r#"    <testcase classname="{dataset}" name="{code}">"#);
            if let errors @ [first, ..] = &lines(code, Severity::Error)[..] {
                failures += 1;
                cases += &format!(r#"<failure message="{first}">{}</failure>"#, errors.join("\n"));
            }
            if let warnings @ [_, ..] = &lines(code, Severity::Warning)[..] {
                cases += &format!("<system-out>{}</system-out>", warnings.join("\n"));
            }
            cases += "</testcase>\n";
        }
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"{dataset}\" \
             tests=\"{}\" failures=\"{failures}\" errors=\"0\" skipped=\"0\">\n\
             {cases}  </testsuite>\n</testsuites>\n",
            CODES.len()
        )
    }
}
