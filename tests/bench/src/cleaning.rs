//! A mixture beside one dataset with the same samples, and saving beside LeRobot's own tool.

use anyhow::Result;
use serde_json::json;
use tensormill_testing::{fixture, python};

use crate::python::Python;
use crate::race::{Line, Row, Target, race};

const ROUNDS: usize = 5;
const TOOL: &str = "LeRobot's `delete_episodes`";

pub fn run() -> Result<Vec<Line>> {
    let scratch = tempfile::tempdir()?;
    let arguments = [fixture("data/episodes"), scratch.path().into(), "cr5-100".into()];
    python(include_str!("../video_datasets.py"), arguments);
    let videos = scratch.path().join("cr5-100");
    let pusht = fixture("data/episodes/pusht_cchi_v7_replay.zarr");
    let quiet = [("HF_HUB_OFFLINE", "1"), ("SVT_LOG", "1"), ("TQDM_DISABLE", "1")];
    let start = || Python::start_with_both(include_str!("../cleaning.py"), &quiet);
    let rows = [
        ("100 sources with two cameras", "one dataset", "video", &videos, 0.8),
        ("100 sources of numbers in memory", "one dataset", "numbers", &pusht, 0.8),
        ("Dropping an episode and saving", TOOL, "drop", &videos, 5.0),
        ("The same, with the cameras' stored statistics", TOOL, "drop, keeping", &videos, 5.0),
    ];
    let line = |(job, peer, name, root, target): (&str, _, _, _, _)| {
        let (mut first, mut second) = (start()?, start()?);
        let [ours, theirs] = [true, false].map(|it| json!([name, root, it]));
        let seconds = race(ROUNDS, || first.time(&ours), || second.time(&theirs))?;
        let target = Target::Faster(target);
        Ok(Row { job: job.into(), peer, seconds, work: None, target }.into())
    };
    rows.into_iter().map(line).collect()
}
