//! Two cameras of AV1, beside LeRobot's loader and a tuned torchcodec loop.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};
use tensormill::front::text::bytes;
use tensormill_testing::{fixture, python};

use crate::python::Python;
use crate::race::{Line, OneCore, Row, Target, race, rounded};

const ROUNDS: usize = 7;
/// A sample, and how many episodes are made of it. The first two have 3.1 GB of decoded frames.
const DATASETS: [&str; 4] = ["cr5-20", "g1-15", "cr5-200", "cr5-2000"];
const SMALL_BUDGET: u64 = 500_000_000;
const LEROBOT: &str = "LeRobot";
const LOOP: &str = "the tuned loop";

fn start(variables: &[(&str, &str)]) -> Result<Python> {
    Python::start_with_both(include_str!("../video.py"), variables)
}

fn row(job: &str, peer: &'static str, seconds: [f64; 2], target: Target) -> Line {
    Row { job: job.into(), peer, seconds, work: Some((1.0, "frames")), target }.into()
}

/// A process that serves one job.
struct Contender(Python, Value);

impl Contender {
    fn new(job: Value) -> Result<Self> {
        Ok(Self(start(&[])?, job))
    }

    fn race(&mut self, peer: &mut Self) -> Result<[f64; 2]> {
        race(ROUNDS, || self.0.time(&self.1), || peer.0.time(&peer.1))
    }
}

pub fn run() -> Result<Vec<Line>> {
    let scratch = tempfile::tempdir()?;
    let folders = [fixture("data/episodes"), scratch.path().into()];
    let arguments = folders.into_iter().chain(DATASETS.map(PathBuf::from));
    python(include_str!("../video_datasets.py"), arguments);
    let [root, g1, few, many] = DATASETS.map(|name| scratch.path().join(name));
    let mut lines = Vec::new();
    for (name, root) in [("CR5", &root), ("G1", &g1)] {
        lines.extend(while_decoding(name, root)?);
    }
    lines.extend(other_ways(&root, &scratch.path().join("frames"))?);

    let on_threads = |threads: usize| {
        let host = json!({ "threads": threads, "memory_bytes": 0 });
        Contender::new(json!(["by_the_clock", root, host, 3]))
    };
    let seconds = on_threads(2)?.race(&mut on_threads(1)?)?;
    lines.push(row("Two threads, by the clock", "one thread", seconds, Target::Faster(1.7)));
    let [many, few] = [many, few].map(|root| Contender::new(json!(["first_batch", root])));
    let (job, seconds) =
        ("From opening 2,000 episodes to the first batch".into(), many?.race(&mut few?)?);
    let target = Target::CostsAtMost(12.0);
    lines.push(Row { job, peer: "200 episodes", seconds, work: None, target }.into());
    for (order, options) in [("shuffled", json!({})), ("a local shuffle", local_shuffle())] {
        lines.push(peak(order, json!(["peak_bytes", root, options, small_host()]))?);
    }
    Ok(lines)
}

fn small_host() -> Value {
    json!({ "memory_bytes": SMALL_BUDGET })
}

fn local_shuffle() -> Value {
    json!({ "shuffle_pool": 64 })
}

fn lerobot(root: &Path) -> Result<Contender> {
    Contender::new(json!(["lerobot", root, true, 10]))
}

fn while_decoding(name: &str, root: &Path) -> Result<Vec<Line>> {
    let _pin = OneCore::enter();
    let (mut lerobot, mut tuned) =
        (lerobot(root)?, Contender::new(json!(["tuned_loop", root, 480]))?);
    let mut lines = Vec::new();
    for (order, options, targets) in
        [("shuffled", json!({}), [2.2, 1.0]), ("a local shuffle", local_shuffle(), [3.5, 1.5])]
    {
        let job = format!("{name}, {order}, in 500 MB");
        // A round ends where a pool of the local shuffle does.
        let mut ours = Contender::new(json!(["ours", root, options, small_host(), 24]))?;
        lines.push(row(&job, LEROBOT, ours.race(&mut lerobot)?, Target::Faster(targets[0])));
        lines.push(row(&job, LOOP, ours.race(&mut tuned)?, Target::Faster(targets[1])));
    }
    let mut ours = Contender::new(json!(["ours", root, {}, { "memory_bytes": 0 }, 10]))?;
    let job = format!("{name}, shuffled, with no frame kept");
    lines.push(row(&job, LEROBOT, ours.race(&mut lerobot)?, Target::None));
    Ok(lines)
}

fn other_ways(root: &Path, frame_cache: &Path) -> Result<Vec<Line>> {
    let _pin = OneCore::enter();
    let (mut lerobot, mut lines) = (lerobot(root)?, Vec::new());
    let on_disk = json!({ "memory_bytes": SMALL_BUDGET, "frame_cache": frame_cache });
    for (size, image, target) in [
        ("at full size", json!({ "dtype": "uint8" }), 30.0),
        ("at 224×168", json!({ "dtype": "uint8", "size": [168, 224] }), 100.0),
    ] {
        for (place, host) in
            [("in memory", json!({ "memory_bytes": 6e9 as u64 })), ("on disk", on_disk.clone())]
        {
            let mut ours = Contender::new(json!(["later_epochs", root, { "image": image }, host]))?;
            let job = format!("Later epochs {size}, cached {place}");
            lines.push(row(&job, LEROBOT, ours.race(&mut lerobot)?, Target::Faster(target)));
        }
    }

    let built_in = start(&[("TENSORMILL_LIBAVCODEC", "none")])?;
    let mut built_in = Contender(built_in, json!(["ours", root, {}, small_host(), 3]));
    let job = "Shuffled, on the built-in decoder";
    lines.push(row(job, LEROBOT, built_in.race(&mut lerobot)?, Target::None));
    let mut floats = Contender::new(json!(["ours", root, { "image": null }, small_host(), 8]))?;
    let seconds = floats.race(&mut Contender::new(json!(["lerobot", root, false, 6]))?)?;
    lines.push(row(
        "Shuffled, as normalized float32",
        "LeRobot, as float32",
        seconds,
        Target::None,
    ));

    let h264 = fixture("data/episodes/lerobot-v2.0-gr1");
    let options = json!({ "cameras": ["observation.images.ego_view"] });
    let mut ours = Contender::new(json!(["first_epoch", h264, options, {}]))?;
    let seconds = ours.race(&mut Contender::new(json!(["tuned_loop", h264, 40]))?)?;
    lines.push(row("GR1's H.264, the first shuffled epoch", LOOP, seconds, Target::None));
    Ok(lines)
}

fn peak(order: &str, job: Value) -> Result<Line> {
    let peak = start(&[])?.time(&job)?;
    let share = peak / SMALL_BUDGET as f64;
    let cells = [
        format!("The process's peak in an epoch, {order}"),
        bytes(peak as u64),
        "its budget".into(),
        bytes(SMALL_BUDGET),
        format!("{}× the size", rounded(share)),
        "at most 1.25×".into(),
    ];
    Ok(Line::new(cells, share <= 1.25))
}
