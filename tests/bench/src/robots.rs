//! LeRobot's chunks, images that stream from disk, and opening many episodes.

use anyhow::Result;
use serde_json::{Value, json};
use tensormill::front::text::bytes;
use tensormill_testing::{fixture, pusht};

use crate::python::{Python, peak_of_command};
use crate::race::{Line, Row, Target, race};

const EPOCHS: u32 = 10;
/// The episodes of Push-T whose images are read, as in `robots.py`.
const WITH_IMAGES: usize = 60;
const MOST_BYTES: u64 = 512_000_000;
const MOST_SECONDS: f64 = 2.0;

struct Contenders([Python; 2]);

impl Contenders {
    fn race(&mut self, rounds: usize, job: Value, of_peer: Value) -> Result<[f64; 2]> {
        let [ours, peer] = &mut self.0;
        race(rounds, || ours.time(&job), || peer.time(&of_peer))
    }
}

pub fn run() -> Result<Vec<Line>> {
    let start = || Python::start_with(include_str!("../robots.py"));
    let mut both = Contenders([start()?, start()?]);
    let rows = [chunks(&mut both)?, images(&mut both)?, opening(&mut both)?];
    let first_batches = [first_batch(&mut both, "v3.0")?, first_batch(&mut both, "v2.1")?];
    let memory = [
        memory("An epoch", "batches --window=img=0 --shuffle-block=161 --memory=250MB")?,
        memory("The statistics", "stats --field=img")?,
    ];
    Ok(rows.into_iter().flatten().map(Line::from).chain(first_batches).chain(memory).collect())
}

fn chunks(both: &mut Contenders) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    let [g1, so101] =
        ["v2.1-g1", "v3.0-so101"].map(|it| fixture(&format!("data/episodes/lerobot-{it}")));
    for (name, root) in [("G1", &g1), ("SO-101", &so101)] {
        let samples = tensormill::open(root)?.frames() as f64 * f64::from(EPOCHS);
        let (job, work) =
            (format!("{name}, state and 50 padded actions"), Some((samples / 1e6, "M samples")));
        let ours = json!(["chunks", root, EPOCHS]);
        for (peer, is_tuned, target) in [
            ("a NumPy gather", false, Target::Faster(2.0)),
            ("NumPy, padded once", true, Target::Faster(1.2)),
        ] {
            let seconds =
                both.race(21, ours.clone(), json!(["numpy_chunks", root, EPOCHS, is_tuned]))?;
            rows.push(Row { job: job.clone(), peer, seconds, work, target });
        }
        if root == &so101 {
            let scratch = tempfile::tempdir()?;
            let mut lerobot = Python::start_with_lerobot(include_str!("../by_lerobot.py"))?;
            let of_peer = || Ok(lerobot.time(&json!([root, scratch.path()]))? * samples);
            let seconds = race(5, || both.0[0].time(&ours), of_peer)?;
            rows.push(Row { job, peer: "LeRobotDataset", seconds, work, target: Target::None });
        }
    }
    Ok(rows)
}

fn images(both: &mut Contenders) -> Result<Vec<Row>> {
    let store = pusht();
    let frames = tensormill::open(&store)?.episode_ends()[WITH_IMAGES - 1];
    let (batches, moments) =
        (json!(["images", store]), json!(["image_moments", store, WITH_IMAGES]));
    let (from_disk, twice) = ("Push-T's images from disk, batch 256", || Target::Faster(2.0));
    let cases = [
        (from_disk, "zarr-python", batches.clone(), json!(["zarr_images", store, false]), twice()),
        (
            from_disk,
            "the same, keeping chunks",
            batches,
            json!(["zarr_images", store, true]),
            Target::None,
        ),
        (
            "Their mean and std",
            "zarr-python and NumPy",
            moments,
            json!(["numpy_image_moments", store, WITH_IMAGES]),
            twice(),
        ),
    ];
    let rows = cases.into_iter().map(|(job, peer, ours, theirs, target)| {
        let (seconds, work) =
            (both.race(3, ours, theirs)?, Some((frames as f64 / 1e3, "k frames")));
        Ok(Row { job: job.into(), peer, seconds, work, target })
    });
    rows.collect()
}

fn opening(both: &mut Contenders) -> Result<Vec<Row>> {
    let scratch = tempfile::tempdir()?;
    let rows = ["LeRobot", "HDF5"].into_iter().map(|format| {
        let [many, few] =
            [5000, 500].map(|episodes| json!(["opening", scratch.path(), format, episodes]));
        let (job, seconds) =
            (format!("Opening 5,000 episodes of {format}"), both.race(11, many, few)?);
        Ok(Row {
            job,
            peer: "500 episodes",
            seconds,
            work: None,
            target: Target::CostsAtMost(12.0),
        })
    });
    rows.collect()
}

fn first_batch(both: &mut Contenders, version: &str) -> Result<Line> {
    let scratch = tempfile::tempdir()?;
    let job = |by_pyarrow| json!(["first_batch", scratch.path(), version, 90_000, by_pyarrow]);
    let [ours, theirs] = both.race(3, job(false), job(true))?;
    let cells = [
        format!("The first batch of 90,000 episodes of LeRobot {version}"),
        format!("{ours:.2} s"),
        "pyarrow, reading both fields".into(),
        format!("{theirs:.2} s"),
        format!("{:.2}× as fast", theirs / ours),
        format!("under {MOST_SECONDS} s"),
    ];
    Ok(Line::new(cells, ours < MOST_SECONDS))
}

fn memory(job: &str, words: &str) -> Result<Line> {
    let store = pusht().display().to_string();
    let (_, peak) =
        peak_of_command(&Vec::from_iter(words.split(' ').chain(["--threads=2", &store])))?;
    let job = format!("{job} of Push-T's 2.84 GB of images, at the peak");
    let target = format!("under {}", bytes(MOST_BYTES));
    Ok(Line::new(
        [job, bytes(peak), String::new(), String::new(), String::new(), target],
        peak < MOST_BYTES,
    ))
}
