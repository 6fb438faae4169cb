//! A report as text, JUnit XML and Markdown. In each, a plugin's words stay plain text.

use tensormill::front::text::{escape_markup as escape, printable};

use super::{Check, Outcome, Report};

impl Outcome {
    fn word(self) -> &'static str {
        match self {
            Self::Passed => "ok",
            Self::Failed => "FAILED",
            Self::Skipped => "skipped",
        }
    }
}

impl Report {
    fn totals(&self) -> String {
        let [passed, failed, skipped] =
            [Outcome::Passed, Outcome::Failed, Outcome::Skipped].map(|it| self.count(it));
        format!("{passed} passed, {failed} failed, {skipped} skipped")
    }

    /// The report as text for a terminal.
    pub fn to_text(&self) -> String {
        let lines = self.checks.iter().map(|Check { case, name, outcome, detail }| {
            let colon = if detail.is_empty() { "" } else { ": " };
            format!(
                "{:<8}{}\n",
                outcome.word(),
                printable(&format!("{case}: {name}{colon}{detail}"))
            )
        });
        format!("{}\n{}: {}\n", String::from_iter(lines), printable(&self.plugin), self.totals())
    }

    /// The report as JUnit XML, for a CI system's list of tests.
    pub fn to_junit(&self) -> String {
        let cases = self.checks.iter().map(|Check { case, name, outcome, detail }| {
            let inside = match (outcome, escape(detail)) {
                (Outcome::Passed, detail) if detail.is_empty() => detail,
                (Outcome::Passed, detail) => format!("<system-out>{detail}</system-out>"),
                (Outcome::Failed, detail) => {
                    format!(r#"<failure message="{detail}">{detail}</failure>"#)
                }
                (Outcome::Skipped, detail) => format!(r#"<skipped message="{detail}"/>"#),
            };
            format!(
                "    <testcase classname=\"{}\" name=\"{name}\">{inside}</testcase>\n",
                escape(case)
            )
        });
        let (failures, skipped) = (self.count(Outcome::Failed), self.count(Outcome::Skipped));
        let (plugin, tests, cases) =
            (escape(&self.plugin), self.checks.len(), String::from_iter(cases));
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"{plugin}\" \
             tests=\"{tests}\" failures=\"{failures}\" errors=\"0\" skipped=\"{skipped}\">\n\
             {cases}  </testsuite>\n</testsuites>\n"
        )
    }

    /// The report as Markdown, for a pull request or a job's summary.
    pub fn to_markdown(&self) -> String {
        // Inside `code`, GitHub makes no links or mentions of addresses and names either.
        let code = |text: &str| {
            if text.is_empty() { String::new() } else { format!("<code>{}</code>", escape(text)) }
        };
        let rows = self.checks.iter().map(|Check { case, name, outcome, detail }| {
            format!("| {} | {} | {name} | {} |\n", outcome.word(), code(case), code(detail))
        });
        let hash =
            self.sha256.as_ref().map(|hash| format!("SHA-256 `{hash}`\n\n")).unwrap_or_default();
        let header = "| Result | Case | Check | Detail |\n|---|---|---|---|";
        format!(
            "### {}: {}\n\n{hash}{header}\n{}",
            code(&self.plugin),
            self.totals(),
            String::from_iter(rows)
        )
    }
}
