//! Datasets on a server beside their local copies, and eight ranks beside their one budget.

use anyhow::Result;
use serde_json::json;
use tensormill_testing::{fixture, python};

use crate::python::Python;
use crate::race::{Line, Row, Target, race, rounded};

const ROUNDS: usize = 3;

pub fn run() -> Result<Vec<Line>> {
    let scratch = tempfile::tempdir()?;
    let (samples, served) = (fixture("data/episodes"), scratch.path().join("served"));
    python(
        include_str!("../video_datasets.py"),
        [samples.clone(), served.clone(), "cr5-40".into()],
    );
    let (videos, many) = (served.join("cr5-40"), served.join("many"));
    // Its processes are spawned, and must find their functions in a module.
    let start = || Python::start_with("import remote; remote.main()");
    let (mut remote, mut local) = (start()?, start()?);
    let [far, near] = ["seconds", "local seconds"].map(|it| json!(["epoch", videos, it]));
    let first_epoch = Row {
        job: "A first epoch of video, 30 ms away".into(),
        peer: "the local copy",
        seconds: race(ROUNDS, || remote.time(&far), || local.time(&near))?,
        work: None,
        target: Target::Faster(0.7),
    };
    let figures = [
        (
            "Bytes fetched in that epoch",
            "the dataset's",
            json!(["epoch", videos, "bytes"]),
            1.0,
            "×",
            1.2,
        ),
        ("Requests for data in the second", "", json!(["epoch", videos, "second"]), 1.0, "", 0.0),
        (
            "Bytes for a first batch of 10,000 episodes",
            "the dataset's",
            json!(["first batch", many, samples, ""]),
            100.0,
            "%",
            1.0,
        ),
        (
            "The same with a local shuffle",
            "the dataset's",
            json!(["first batch", many, samples, "local shuffle"]),
            100.0,
            "%",
            1.0,
        ),
        ("Peak memory of eight ranks", "their budget", json!(["memory", videos]), 1.0, "×", 1.25),
    ];
    let mut lines = vec![first_epoch.into()];
    for (job, peer, asked, scale, unit, most) in figures {
        let figure = remote.time(&asked)? * scale;
        let shown = if figure == 0.0 { "0".into() } else { rounded(figure) };
        let [shown, target] = [format!("{shown}{unit}"), format!("at most {most}{unit}")];
        lines.push(Line::new(
            [job.into(), String::new(), peer.into(), String::new(), shown, target],
            figure <= most,
        ));
    }
    Ok(lines)
}
