//! Checks a plugin against its contract and a suite. `docs/eval.md` lists the checks.

mod case;
mod compare;
mod contract;
mod report;
mod suite;

use std::path::Path;

use anyhow::Result;
use tensormill::{Host, Interface, Plugin};

pub use report::{Check, Outcome, Report};
pub use suite::{Case, Suite};

use case::{Recording, Trial};
use report::Checks;

/// What an evaluation runs on.
pub struct Evaluator<'a> {
    /// The limits, and any other plugins.
    pub host: &'a Host,
    /// Reads and compiles a plugin that is not trusted.
    pub load: &'a dyn Fn(&Path) -> Result<Plugin>,
    /// Whether to record what the plugin gives, and not compare it.
    pub update: bool,
}

impl Evaluator<'_> {
    /// A fault of the plugin's is in the report. Only a fault in the suite or its data is an error.
    pub fn evaluate(&self, path: &Path, suite: &Suite) -> Result<Report> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into();
        let mut report = Report { plugin: name, sha256: None, checks: Vec::new() };
        let mut checks = Checks::new(&mut report.checks, "plugin");
        let Some(plugin) = checks.needs("loads", || (self.load)(path))? else {
            return Ok(report);
        };
        report.sha256 = Some(plugin.sha256().into());

        // One thread, so that fuel is repeatable.
        let host = &self.host.clone().threads(1);
        let interfaces = plugin.manifest().interfaces();
        for (role, check) in contract::REPLACEMENT_CHECKS {
            if interfaces.contains(&role) {
                let host = host.clone().component(role.name(), plugin.clone())?;
                check(&host, &mut Checks::new(&mut report.checks, role.name()))?;
            }
        }
        // A suite's cases are the rule's only if the plugin has no part in a pipeline.
        let is_rule_alone = interfaces == [Interface::UserState];
        if interfaces.contains(&Interface::UserState) && !is_rule_alone {
            let mut checks = Checks::new(&mut report.checks, "user-state");
            contract::user_state::check(&plugin, &Case::default(), host, false, &mut checks)?;
        }

        let mut recordings = Vec::new();
        for case in &suite.cases {
            let mut checks = Checks::new(&mut report.checks, &case.name);
            recordings.extend(match is_rule_alone {
                true => contract::user_state::check(&plugin, case, host, self.update, &mut checks)?,
                false => Trial::new(case, suite, host, &plugin)?.run(&plugin, self, &mut checks)?,
            });
        }
        if self.update && report.count(Outcome::Failed) == 0 {
            recordings.iter().try_for_each(Recording::save_outputs)?;
            suite.record_digests(recordings.iter().map(|it| it.digest.as_deref()))?;
            Checks::new(&mut report.checks, "suite").note("expectations", "recorded".into());
        }
        Ok(report)
    }
}
