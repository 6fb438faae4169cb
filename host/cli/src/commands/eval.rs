//! `tensormill eval`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use serde_json::{Map, Value, json};
use tensormill::Host;
use tensormill_eval::{Case, Evaluator, Outcome, Suite};

use crate::Verdict;
use crate::terminal::Terminal;

#[derive(Args)]
pub struct Eval {
    /// The plugin
    #[arg(value_name = "PLUGIN.wasm")]
    plugin: PathBuf,
    /// Cases with datasets, expected outputs and budgets [default: the contract, on demo data]
    #[arg(long, value_name = "FILE")]
    suite: Option<PathBuf>,
    /// Record the plugin's outputs and digests as what the suite expects
    #[arg(long, requires = "suite")]
    update: bool,
    /// Without a suite: the plugin's configuration
    #[arg(long, value_name = "JSON", conflicts_with = "suite", value_parser = object)]
    config: Option<Map<String, Value>>,
    /// Without a suite: the dataset to run on
    #[arg(long, conflicts_with = "suite")]
    dataset: Option<PathBuf>,
    /// Without a suite: the recipe whose batches reach the plugin
    #[arg(long, value_name = "FILE", conflicts_with = "suite")]
    recipe: Option<PathBuf>,
    /// Also write the report as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Also write the report as Markdown
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Short for --limit compile-time=TIME
    #[arg(long, value_name = "TIME")]
    compile_time: Option<String>,
    /// Short for --limit compile-memory=SIZE
    #[arg(long, value_name = "SIZE")]
    compile_memory: Option<String>,
}

impl Eval {
    pub fn run(self, host: &Host, terminal: &Terminal) -> Result<Verdict> {
        for out in self.junit.iter().chain(&self.markdown) {
            let inputs = [&self.suite, &self.dataset, &self.recipe].into_iter().flatten();
            super::refuse_to_overwrite(out, inputs.chain([&self.plugin]))?;
        }
        let mut case = Case::default();
        (case.config, case.dataset, case.recipe) =
            (self.config.unwrap_or_default(), self.dataset, self.recipe);
        let suite = self.suite.as_deref().map_or(Ok(Suite::of(case)), Suite::read)?;

        let mut policy = host.policy.clone();
        for (name, value) in
            [("compile-time", self.compile_time), ("compile-memory", self.compile_memory)]
        {
            value.map_or(Ok(()), |value| policy.limits.set(name, &value))?;
        }
        // Nothing that a stranger's plugin compiles to outlives the run.
        policy.fills_cache = false;
        let load = &|path: &Path| {
            let plugin = host.read_plugin(path)?;
            Ok(policy.load(&plugin).map(|_| plugin)?)
        };
        let report =
            Evaluator { host, load, update: self.update }.evaluate(&self.plugin, &suite)?;

        for (path, text) in [(self.junit, report.to_junit()), (self.markdown, report.to_markdown())]
        {
            if let Some(path) = path {
                tensormill::front::write_atomically(path, |out| out.write_all(text.as_bytes()))?;
            }
        }
        let has_passed = report.count(Outcome::Failed) == 0;
        let mut json = json!(report);
        json["passed"] = has_passed.into();
        terminal.report(&json, || report.to_text())?;
        Ok(if has_passed { Verdict::Fine } else { Verdict::Faults })
    }
}

fn object(text: &str) -> serde_json::Result<Map<String, Value>> {
    serde_json::from_str(text)
}
