//! LeRobot's trainer on either loader, augmentation, and one observation at deployment.

use anyhow::Result;
use serde_json::{Value, json};
use tensormill_testing::{fixture, python};

use crate::python::Python;
use crate::race::{Line, Row, Target, race};

const ROUNDS: usize = 7;

fn seconds(ours: Value, theirs: Value) -> Result<[f64; 2]> {
    let start =
        || Python::start_with_both(include_str!("../training.py"), &[("HF_HUB_OFFLINE", "1")]);
    let (mut first, mut second) = (start()?, start()?);
    race(ROUNDS, || first.time(&ours), || second.time(&theirs))
}

pub fn run() -> Result<Vec<Line>> {
    let scratch = tempfile::tempdir()?;
    let arguments = [fixture("data/episodes"), scratch.path().into(), "cr5-20".into()];
    python(include_str!("../video_datasets.py"), arguments);
    let (root, mut rows) = (scratch.path().join("cr5-20"), Vec::new());
    for (epoch, is_cached, target) in
        [("the first epoch", false, 2.0), ("a warm frame cache", true, 10.0)]
    {
        for (policy, converts) in [("", true), (", without the cameras' floats", false)] {
            let [ours, theirs] =
                [true, false].map(|it| json!(["trainer", root, it, is_cached, converts]));
            rows.push(Row {
                job: format!("The trainer, in {epoch}{policy}"),
                peer: "lerobot-train",
                seconds: seconds(ours, theirs)?,
                work: Some((1.0, "steps")),
                target: Target::Faster(target),
            });
        }
    }
    for (job, peer, name, work) in [
        ("A crop and the jitter", "torchvision", "augment", Some((1.0, "frames"))),
        ("One observation of two cameras", "LeRobot's preprocessor", "observe", None),
    ] {
        let seconds = seconds(json!([name, true]), json!([name, false]))?;
        rows.push(Row { job: job.into(), peer, seconds, work, target: Target::Faster(1.0) });
    }
    Ok(rows.into_iter().map(Line::from).collect())
}
