//! What each release stored and reported. `tests/compatibility/record.py` makes a release's folder.

use std::path::Path;

use serde_json::Value;
use tensormill_testing::valkey::Valkey;

use crate::hosts::{c_header, c_program};
use crate::support::*;

/// A copy of these pinned folders, laid over each other.
fn pinned(names: &[&str]) -> Scratch {
    let (package, scratch) = (std::env::var("CARGO_MANIFEST_DIR").unwrap(), Scratch::new());
    for name in names {
        let folder = Path::new(&package).join(format!("../../tests/compatibility/{name}/."));
        succeeds(scratch.command("cp", "-R").arg(folder).arg("."));
    }
    scratch
}

/// A copy of each release's folder.
fn releases() -> Vec<Scratch> {
    vec![pinned(&["0.1"])]
}

/// The command with the changelog's upgrade step, where a wrong default has been corrected since.
fn upgraded(release: &Scratch, command: &str) -> String {
    if command.contains("recipe.toml --part validation") {
        let recipe = release.read("recipe.toml");
        release.write("upgraded.toml", recipe.replace("\"noise\"", "\"noise\"\nvalidation = true"));
    }
    command
        .replace("recipe.toml --part validation", "upgraded.toml --part validation")
        .replace("graph batches graph ", "graph batches graph --horizon-offset 0 ")
}

fn assert_gives_its_reports(release: &Scratch) {
    for recorded in reports(release) {
        let report = release.json(&upgraded(release, recorded["command"].as_str().unwrap()));
        assert!(keeps(&recorded["report"], &report), "{recorded}\nis now\n{report}");
    }
}

fn reports(release: &Scratch) -> Vec<Value> {
    serde_json::from_str(&release.read("reports.json")).unwrap()
}

/// An object may have gained keys, and nothing else may differ.
fn keeps(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| keeps(old, new)))
        }
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len() && old.iter().zip(new).all(|(old, new)| keeps(old, new))
        }
        _ => old == new,
    }
}

/// The cells that a store gives must be those that were put.
fn assert_holds_the_rollouts(release: &Scratch, store: &str) {
    release.text(&format!("kv get {store} --out got.jsonl"));
    let lines = |name| -> Vec<Value> {
        release.read(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    assert_eq!(lines("got.jsonl"), lines("rollouts.jsonl"));
}

#[test]
fn stored_files_and_built_plugins_give_the_same_reports() {
    for release in releases() {
        assert_gives_its_reports(&release);
        assert_eq!(release.json("eval plugins/clip.wasm --suite suite.toml")["passed"], true);
        assert_holds_the_rollouts(&release, "cells.kv");
        release.text("kv put again.kv cells.safetensors");
        assert_holds_the_rollouts(&release, "again.kv");
        assert_holds_the_rollouts(&release, "cells.kv --component kv-merge=plugins/kv-merge.wasm");
    }
}

#[test]
fn a_latency_source_with_stored_measurements_gives_the_same_reports() {
    assert_gives_its_reports(&pinned(&["perf-stored"]));
}

#[test]
fn frozen_recipes_of_version_2_give_the_same_reports() {
    assert_gives_its_reports(&pinned(&["0.1", "frozen-2"]));
}

#[test]
fn mixtures_and_frozen_recipes_of_version_4_give_the_same_reports() {
    assert_gives_its_reports(&pinned(&["frozen-4"]));
}

#[test]
fn frozen_recipes_of_version_3_and_augmentations_give_the_same_reports() {
    let release = pinned(&["0.1", "frozen-3"]);
    assert_gives_its_reports(&release);
    c_header(&release);
    // The state is (1, 2), with the means (3, 4) and deviations (2, 4). The action's are (10, 20)
    // and (2, 2), and its first dimension is relative. A level of 51 is 0.2, beside 0.5 and 0.25.
    for source in ["checkpoint", "renamed.frozen"] {
        let said = succeeds(c_program(&release, "tests/checkpoint.c").arg(source));
        assert_eq!(said, "-1.0 -0.5 \n-1.2 \n13.0 22.0 15.0 24.0 17.0 26.0 \n");
    }
}

#[test]
fn a_graphs_batches_keep_their_reports_and_its_frozen_file_of_version_5_deploys_from_c() {
    let release = pinned(&["frozen-5"]);
    assert_gives_its_reports(&release);
    c_header(&release);
    // In the first period the level has the mean 10 and the deviation 2, and the height 0 to 100.
    let said = succeeds(c_program(&release, "tests/graph.c").arg("graph.frozen"));
    assert_eq!(said, "1.0 -0.5 0.0 1.0 -2.0 -0.5 0.5 1.0 \n1.0 1.0 0.0 1.0 \n13.0 8.0 \n");
}

#[test]
#[ignore = "needs TENSORMILL_PYTHON"]
fn a_packed_plugin_and_a_frozen_tokenizer_of_version_6_keep_their_reports_and_run_from_c() {
    const BOMB: &str = "import sys; sys.path.insert(0, sys.argv[1]); import plugins_support as it; \
        open(sys.argv[2], 'wb').write(it.compile_bomb())";
    let release = pinned(&["frozen-6"]);
    assert_gives_its_reports(&release);
    c_header(&release);
    release.add_plugin("misbehaving");
    let tests = Path::new(&std::env::var("CARGO_MANIFEST_DIR").unwrap()).join("../python/tests");
    tensormill_testing::python(BOMB, [tests, release.path("bomb.wasm")]);
    let said = succeeds(&mut c_program(&release, "tests/plugins.c"));
    let lines = Vec::from_iter(said.lines());
    // The tokenizer numbers its words from 2 on.
    assert_eq!(lines[0], "2.0 3.0 4.0 0.0 ");
    assert!(
        lines[1].contains("compile-memory limit") && lines[2].contains("and outputs"),
        "{said}"
    );
}

#[test]
#[ignore = "needs TENSORMILL_VALKEY"]
fn a_servers_dump_holds_the_same_cells() {
    for release in releases() {
        let server = Valkey::start(&release.path("server"), "--dir ../.. --dbfilename cells.rdb");
        assert_holds_the_rollouts(&release, &server.url());
    }
}

#[test]
fn a_c_program_for_an_old_header_runs_on_this_library() {
    for release in releases() {
        let job = "batches episodes.npz --recipe recipe.toml";
        let recorded = reports(&release).into_iter().find(|it| it["command"] == job).unwrap();
        let mut train = c_program(&release, "examples/train.c");
        let said = succeeds(train.args(["episodes.npz", "recipe.toml"]));
        assert!(said.contains(recorded["report"]["digest"].as_str().unwrap()), "{said}");

        let old = release.read("tensormill.h");
        c_header(&release);
        let new = release.read("tensormill.h");
        let is_comment = |line: &&str| ["/*", "*", "//"].iter().any(|it| line.starts_with(it));
        for line in old.lines().map(str::trim).filter(|line| !is_comment(line)) {
            assert!(new.contains(line), "the header has lost `{line}`");
        }
    }
}
