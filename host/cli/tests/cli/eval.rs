//! `tensormill eval`.

use serde_json::Value;
use tensormill_testing::{component, python};

use crate::support::*;

/// The exit status, and each failed check as `case: name: detail`.
fn failures(scratch: &Scratch, arguments: &str) -> (i32, Vec<String>) {
    let output = scratch.run(&format!("eval {arguments} --json"));
    let report: Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let failed =
        report["checks"].as_array().unwrap().iter().filter(|check| check["outcome"] == "failed");
    let line = |check: &Value| {
        ["case", "name", "detail"].map(|key| check[key].as_str().unwrap()).join(": ")
    };
    (output.status.code().unwrap(), failed.map(line).collect())
}

#[track_caller]
fn assert_starts(lines: &[String], starts: &[&str]) {
    let match_up = lines.len() == starts.len()
        && lines.iter().zip(starts).all(|(line, start)| line.starts_with(start));
    assert!(match_up, "{lines:#?}");
}

#[test]
fn every_shipped_plugin_keeps_its_contract() {
    for name in ["chunk-sampler", "mixer", "normalize", "delta-actions", "noise", "clip"] {
        assert_eq!(failures(&Scratch::new(), &component(name).display().to_string()), (0, vec![]));
    }
}

#[test]
fn each_breach_fails_its_own_check() {
    let scratch = Scratch::new();
    scratch.add_plugin("misbehaving");
    let faults = [
        "none",
        "wrong-dtype",
        "keeps-state",
        "mixes-samples",
        "mixes-frames",
        "wrong-inverse",
        "nan",
        "loop",
    ];
    let case = |fault| {
        format!("[[case]]\nname = '{fault}'\nbatches = 1\nconfig = {{ fault = '{fault}' }}\n")
    };
    scratch.write("suite.toml", String::from_iter(faults.map(case)));
    let (status, failed) =
        failures(&scratch, "misbehaving.wasm --suite suite.toml --limit time=1s");
    assert_eq!(status, 1);
    assert_starts(
        &failed,
        &[
            "sampler: windows stay in their episode: the window [397, 398, 399, 400, 401, 402] crosses",
            "sampler: ranks take equal shares: two ranks get the same samples",
            "wrong-dtype: runs as it declares: plugin 'misbehaving' broke its contract",
            "keeps-state: same bits on a second run: it keeps state between calls: sample 0, field 'action' at [0, 0]",
            "keeps-state: keeps to its scope",
            "mixes-samples: keeps to its scope: a sample's result depends on other samples",
            "mixes-frames: keeps to its scope: a frame's result depends on other frames",
            "wrong-inverse: inverse undoes it: sample 0, field 'action' at [0, 0]",
            "nan: keeps to its scope",
            "nan: no new NaN or infinity: sample 0, field 'action' at [0, 0]: NaN",
            "loop: runs as it declares: plugin 'misbehaving' went over its time limit",
        ],
    );
}

#[test]
fn a_suite_records_and_then_holds_outputs_digests_and_budgets() {
    let scratch = Scratch::with_store();
    scratch.add_plugin("clip");
    scratch.write("cases/r.toml", "shuffle = false\nbatch_size = 2\n[fields.x]");
    let case = |name, more| {
        format!(
            "[[case]]\nname = '{name}'\ndataset = '../d.zarr'\nrecipe = 'r.toml'\nconfig = {{ limit = 4.5 }}\n{more}\n"
        )
    };
    let cases = [
        case("bits", "# kept"),
        case("exact", "expected = 'out/x.npz'"),
        case("loose", "expected = 'out/y.npz'\natol = 0.3"),
    ];
    scratch.write("cases/suite.toml", cases.concat());
    let suite = "clip.wasm --suite cases/suite.toml";
    assert!(
        scratch.error(&format!("eval {suite}")).starts_with("`--update` records expected outputs")
    );
    let recorded = scratch.json(&format!("eval {suite} --update"));
    assert_eq!(failures(&scratch, suite), (0, vec![]));
    let updated = scratch.read("cases/suite.toml");
    assert!(updated.contains("# kept") && updated.matches("digest").count() == 1, "{updated}");

    scratch.write("cases/suite.toml", updated.replace("4.5", "4.25"));
    let expected =
        ["bits: digest: ", "exact: expected outputs: sample 5, field 'x': 4.25, expected 4.5"];
    assert_starts(&failures(&scratch, suite).1, &expected);

    let fuel = recorded["checks"]
        .as_array()
        .unwrap()
        .iter()
        .find(|check| check["name"] == "fuel")
        .unwrap();
    let fuel: u64 = fuel["detail"]
        .as_str()
        .unwrap()
        .replace(|c: char| !c.is_ascii_digit(), "")
        .parse()
        .unwrap();
    let (enough, short) =
        (format!("fuel = {fuel}\nmemory = '5MB'"), format!("fuel = {}\nmemory = 1000", fuel - 1));
    scratch.write("cases/suite.toml", case("enough", &enough) + &case("short", &short));
    assert_starts(
        &failures(&scratch, &format!("{suite} --update")).1,
        &["short: fuel: ", "short: memory: "],
    );
    assert!(!scratch.read("cases/suite.toml").contains("digest"), "a failed run was recorded");

    for (cases, cause) in [
        (case("a", "digest = 'zz'"), "a digest is 64 hexadecimal digits"),
        (case("a", "expected = 'x.npz'") + &case("b", "expected = 'x.npz'"), "or another case's"),
    ] {
        scratch.write("cases/suite.toml", cases);
        assert!(scratch.error(&format!("eval {suite} --update")).ends_with(cause));
    }
}

#[test]
fn a_reference_plugin_is_compared_with() {
    let scratch = Scratch::new();
    ["clip", "delta-actions"].into_iter().for_each(|name| scratch.add_plugin(name));
    let case = |name| format!("[[case]]\nname = '{name}'\nreference = '{name}.wasm'\n");
    scratch.write("suite.toml", case("clip") + &case("delta-actions"));
    let expected = [
        "delta-actions: agrees with the reference: sample 0, field 'action' at [0, 0]: 5.0, expected ",
    ];
    assert_starts(&failures(&scratch, "clip.wasm --suite suite.toml").1, &expected);
}

#[test]
fn compiling_is_capped_and_leaves_no_code_of_the_plugin() {
    let scratch = Scratch::new();
    // With a custom section, it is in no cache.
    scratch.add_plugin("normalize");
    let plugin = std::fs::read(scratch.path("normalize.wasm")).unwrap();
    scratch.write("normalize.wasm", [&plugin[..], b"\0\x02\x01x"].concat());
    let (status, failed) = failures(&scratch, "normalize.wasm --compile-time 1ms");
    assert_eq!(
        (status, &failed[0][..]),
        (
            1,
            "plugin: loads: plugin 'normalize' went over its compile-time limit of 1ms; raise it with \
             `--limit compile-time=VALUE`, or `compile-time` in the host's limits"
        )
    );
    let (_, failed) = failures(&scratch, "normalize.wasm --compile-memory 1MB");
    assert_starts(
        &failed,
        &["plugin: loads: plugin 'normalize' went over its compile-memory limit"],
    );

    scratch.write("core.wasm", wat::parse_str("(module)").unwrap());
    assert_starts(
        &failures(&scratch, "core.wasm").1,
        &["plugin: loads: plugin 'core' cannot be loaded"],
    );
    assert!(scratch.error("eval absent.wasm").starts_with("absent.wasm: "));
    scratch.add_plugin("clip");
    succeeds(scratch.command(PROGRAM, "eval clip.wasm").env("TENSORMILL_CACHE", "shared"));
    let own = scratch.json("plugin inspect clip.wasm")["sha256"].as_str().unwrap().to_owned();
    let entries = scratch.list("shared");
    assert!(!entries.is_empty() && entries.iter().all(|entry| !entry.starts_with(&own)));
}

#[test]
#[ignore = "needs TENSORMILL_PYTHON"]
fn a_plugins_text_stays_text_in_every_report() {
    let scratch = Scratch::new();
    scratch.add_plugin("misbehaving");
    let output = scratch
        .run(r#"eval misbehaving.wasm --config {"fault":"refuse"} --junit r.xml --markdown r.md"#);
    let shown = r"\u{1b}[2J\n::error::</failure>]]> | <img src=x> [a](b) \u{202e}";
    assert!(String::from_utf8(output.stdout).unwrap().contains(shown));
    let parse = "import sys, xml.etree.ElementTree as xml
print(xml.parse(sys.argv[1]).findall('.//failure')[-1].text)";
    assert!(python(parse, [scratch.path("r.xml")]).trim_end().ends_with(shown));
    let markdown = scratch.read("r.md");
    let row = markdown.lines().last().unwrap();
    assert_eq!(
        [row.matches('|').count(), row.matches('<').count(), row.matches('[').count()],
        [5, 4, 0],
        "{row}"
    );
}
