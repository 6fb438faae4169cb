//! What the commands print and write.

use serde_json::json;
use tensormill_testing::pusht;

use crate::support::*;

const MAIN_JOB: &str =
    "--window state=0 --window action=0:16 --normalize mean-std --batch-size 256";

#[test]
fn info_and_stats_report_as_json_and_as_tables() {
    let scratch = Scratch::with_store();
    let fields = json!({ "x": { "dtype": "float32", "shape": [] }, "y": { "dtype": "float32", "shape": [2] } });
    assert_eq!(
        scratch.json("info d.zarr"),
        json!({ "frames": 6, "episodes": 2, "fields": fields })
    );
    let x = json!({
        "count": 2, "used": [2], "non_finite": [0], "masked": [0],
        "mean": [4.5], "std": [0.5], "min": [4.0], "max": [5.0], "q01": [4.01], "q99": [4.99],
    });
    assert_eq!(
        scratch.json("stats d.zarr --field x --episodes 1"),
        json!({ "fields": { "x": x } })
    );
    assert_eq!(
        scratch.text("stats d.zarr"),
        "over 6 frames\n\n\
         field  mean      std  min  max   q01   q99\n\
         x       2.5  1.70783    0    5  0.05  4.95\n\
         y[0]      7        0    7    7     7     7\n\
         y[1]      7        0    7    7     7     7\n"
    );
}

#[test]
fn out_holds_the_epoch_in_delivery_order() {
    let scratch = Scratch::with_store();
    let report =
        scratch.json("batches d.zarr --window x=0:3 --batch-size 1 --no-shuffle --out e.npz");
    assert_eq!([&report["samples"], &report["batches"], &report["short_episodes"]], [2, 2, 1]);
    let saved =
        tensormill::open(scratch.path("e.npz")).unwrap().field("x").unwrap().read_all().unwrap();
    assert_eq!((saved.shape(), saved.to_f64()), (&[2, 3][..], vec![0., 1., 2., 1., 2., 3.]));
}

#[test]
fn flags_recipes_and_frozen_recipes_agree() {
    let scratch = Scratch::with_store();
    let recipe = "\u{feff}seed = 3\r\npad = \"edge\"\r\n[fields.x]\r\nwindow = \"-1:2\"\r\nnormalize = \"min-max\"\r\n";
    scratch.write("r.toml", recipe);
    scratch.text("freeze d.zarr --recipe r.toml --out r.frozen");
    let digest =
        |options: &str| scratch.json(&format!("batches d.zarr {options}"))["digest"].clone();
    let by_flags = digest("--seed 3 --pad edge --window x=-1:2 --normalize x=min-max");
    assert_eq!(
        [digest("--recipe r.toml"), digest("--recipe r.frozen")],
        [by_flags.clone(), by_flags.clone()]
    );
    assert_ne!(digest("--recipe r.toml --seed 4"), by_flags);
}

#[test]
fn resuming_checks_the_fingerprint() {
    let scratch = Scratch::with_store();
    let fingerprint = scratch.json("batches d.zarr --batch-size 2")["fingerprint"].clone();
    let resume = format!(
        "batches d.zarr --batch-size 2 --start-batch 2 --fingerprint {}",
        fingerprint.as_str().unwrap()
    );
    assert_eq!(scratch.json(&resume)["samples"], 2);
    scratch.floats("d.zarr/data/y", &[6, 2], &[8.0; 12]);
    assert!(scratch.error(&resume).starts_with("cannot resume"));
}

/// The order and the bits for a seed are promised, so this digest may never change.
#[test]
fn the_demo_keeps_its_digest_under_a_cluster_ulimit_with_no_usable_home() {
    let scratch = Scratch::new();
    scratch.write("home", "a file, so that not even root can make a folder in it");
    let mut shell = scratch.command("sh", "-c");
    shell
        .args(["ulimit -v 8000000 && exec \"$0\" demo --json", PROGRAM])
        .env("HOME", scratch.path("home"));
    let report: serde_json::Value = serde_json::from_str(&succeeds(
        shell.env_remove("TENSORMILL_CACHE").env_remove("XDG_CACHE_HOME"),
    ))
    .unwrap();
    assert_eq!(
        report["digest"],
        "df6c534ef848be778655b188cef2a883b9895c7564c7de0dd1afc9cf633b75e1"
    );
    assert_eq!(report["synthetic"], true);
}

#[test]
#[ignore = "needs TENSORMILL_FIXTURES"]
fn the_main_job_on_real_data() {
    let report = Scratch::new().json(&format!("batches {} {MAIN_JOB}", pusht().display()));
    assert_eq!([&report["samples"], &report["batches"]], [22_560, 89]);
    assert_eq!(report["device"], "cpu");
}

#[test]
fn completions_know_the_commands() {
    assert!(Scratch::new().text("completions bash").contains("--pad-before"));
}
