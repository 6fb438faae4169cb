//! What an evaluation found.

mod formats;

use anyhow::Result;
use serde::Serialize;
use tensormill::Error;
use tensormill::front::text;

/// Every check that was made on a plugin. Its text may come from that plugin.
#[derive(Debug, Serialize)]
pub struct Report {
    /// The plugin's file name.
    pub plugin: String,
    /// Its SHA-256, if it could be loaded.
    pub sha256: Option<String>,
    /// The checks, in the order that they ran.
    pub checks: Vec<Check>,
}

/// One check.
#[derive(Debug, Serialize)]
pub struct Check {
    /// The case or role that it belongs to.
    pub case: String,
    /// What was checked.
    pub name: &'static str,
    /// How it went.
    pub outcome: Outcome,
    /// Why it failed or was skipped, or what was measured.
    pub detail: String,
}

/// How a check went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Outcome {
    Passed,
    Failed,
    Skipped,
}

impl Report {
    /// How many checks had this outcome.
    pub fn count(&self, outcome: Outcome) -> usize {
        self.checks.iter().filter(|check| check.outcome == outcome).count()
    }
}

/// Adds one case's checks to a report.
pub(crate) struct Checks<'a> {
    checks: &'a mut Vec<Check>,
    case: &'a str,
}

impl<'a> Checks<'a> {
    pub fn new(checks: &'a mut Vec<Check>, case: &'a str) -> Self {
        Self { checks, case }
    }

    pub fn check(&mut self, name: &'static str, check: impl FnOnce() -> Result<()>) {
        match check() {
            Ok(()) => self.note(name, String::new()),
            Err(error) => self.add(name, Outcome::Failed, format!("{error:#}")),
        }
    }

    /// A check whose result the later ones need. An unreadable file is not the plugin's fault.
    pub fn needs<T>(
        &mut self,
        name: &'static str,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Option<T>> {
        match make() {
            Err(error) if matches!(error.downcast_ref(), Some(Error::Data { .. })) => Err(error),
            Err(error) => {
                self.check(name, || Err(error));
                Ok(None)
            }
            Ok(made) => {
                self.note(name, String::new());
                Ok(Some(made))
            }
        }
    }

    pub fn budget(
        &mut self,
        name: &'static str,
        used: u64,
        budget: Option<u64>,
        show: fn(u64) -> String,
    ) {
        let outcome = if budget.is_some_and(|budget| used > budget) {
            Outcome::Failed
        } else {
            Outcome::Passed
        };
        let of = budget.map_or(", with no budget".into(), |budget| {
            format!(" of a budget of {}", show(budget))
        });
        self.add(name, outcome, format!("{}{of}", show(used)));
    }

    pub fn note(&mut self, name: &'static str, detail: String) {
        self.add(name, Outcome::Passed, detail);
    }

    pub fn skip(&mut self, name: &'static str, reason: &str) {
        self.add(name, Outcome::Skipped, reason.into());
    }

    fn add(&mut self, name: &'static str, outcome: Outcome, detail: String) {
        self.checks.push(Check {
            case: self.case.into(),
            name,
            outcome,
            detail: text::shortened(&detail),
        });
    }
}
