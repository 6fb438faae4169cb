//! The viewer in Chromium. `web-demo/bench` drives it.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tensormill::front::text;

use crate::race::{Line, rounded};

pub fn run() -> Result<Vec<Line>> {
    let file = tempfile::NamedTempFile::new()?;
    let mut npm = Command::new("npm");
    npm.current_dir("web-demo").args(["run", "--silent", "bench", "--", "--timeout=600000"]);
    let status = npm.env("TENSORMILL_FIGURES", file.path()).stdout(std::io::stderr()).status()?;
    ensure!(status.success(), "the viewer's benchmark failed");
    let mut figures = BTreeMap::new();
    for line in std::fs::read_to_string(&file)?.lines() {
        figures.extend(serde_json::from_str::<BTreeMap<String, f64>>(line)?);
    }

    let size: fn(f64) -> String = |bytes| text::bytes(bytes as u64);
    let time: fn(f64) -> String = |milliseconds| format!("{} ms", rounded(milliseconds));
    let rows = [
        ("code", "Code for Push-T's first plot, gzipped", size, 3e6),
        ("data", "Data for that plot", size, 2e6),
        ("memory", "The tab's peak memory, scrubbing through all of Push-T's images", size, 500e6),
        ("oneEpisode", "The page's longest pause, on a million frames in one episode", time, 100.0),
        ("manyEpisodes", "The same in 20,000 episodes", time, 100.0),
    ];
    let line = |(key, job, show, most): (_, &str, fn(f64) -> String, f64)| {
        let figure = *figures.get(key).with_context(|| format!("there is no figure for {key}"))?;
        let cells = [job, &show(figure), "", "", "", &format!("under {}", show(most))];
        Ok(Line::new(cells.map(String::from), figure < most))
    };
    rows.into_iter().map(line).collect()
}
