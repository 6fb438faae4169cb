//! `tensormill kv`, and `eval` on a merger.

use std::fs;

use serde_json::{Value, json};
use tensormill_testing::valkey::Valkey;
use tensormill_testing::{fixture, python};

use crate::support::*;

/// With the fields sorted and no spaces, as `get` writes them.
const ROLLOUTS: &str = r#"{"blob":{"$bytes":"00ff"},"done":true,"grid":[[1.5,2.0]],"ids":[1,2,3],"meta":{"b":1,"a":[null]},"text":"é\n"}
{"blob":7,"done":false,"grid":[],"ids":[],"meta":[[1],[2,3]],"text":""}
{"blob":"x","done":true,"grid":[[0.1,-3.0],[5e-324,4.0]],"ids":[9007199254740993],"meta":null,"text":"7"}
"#;

fn with_rollouts() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("in.jsonl", ROLLOUTS);
    scratch.text("kv put s in.jsonl");
    scratch
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn samples_are_put_listed_fetched_and_cleared() {
    let scratch = with_rollouts();
    let types = json!({
        "blob": "any", "done": "bool[]", "grid": "float64[*,2]", "ids": "int64[*]", "meta": "any", "text": "any",
    });
    let described = |(name, it): (&String, _)| (name.clone(), json!({ "type": it }));
    let fields = Value::from_iter(types.as_object().unwrap().iter().map(described));
    let report = scratch.json("kv put s in.jsonl --partition other --start 7");
    assert_eq!(report, json!({ "samples": 3, "cells": 18, "fields": fields }));
    let report = scratch.json("kv get s --partition other --out other.jsonl");
    assert_eq!(report, json!({ "samples": 3, "fields": fields }));
    let mistyped = scratch.error("kv get s --partition otter --strict --out other.jsonl");
    assert_eq!(mistyped, "no sample of partition 'otter' is ready");
    scratch.text("kv get s --indexes 0:3 --out all.jsonl");
    assert_eq!(scratch.read("all.jsonl"), ROLLOUTS);
    scratch.text("kv get s --indexes 2,0,1 --field ids --out some.jsonl");
    assert_eq!(
        scratch.read("some.jsonl"),
        "{\"ids\":[9007199254740993]}\n{\"ids\":[1,2,3]}\n{\"ids\":[]}\n"
    );

    scratch.write("late.jsonl", "{\"\\u001b[2J\": \"-Infinity\"}\r\n\r\n{\"\\u001b[2J\": 1}");
    scratch.text("kv put s late.jsonl --indexes 2,0 --type \x1b[2J=float32[]");
    let listing = scratch.json("kv list s");
    assert_eq!(listing["fields"]["\x1b[2J"], json!({ "type": "float32[]", "indexes": [0, 2] }));
    assert_eq!(
        [&listing["ready"], &listing["partitions"]],
        [&json!([0, 2]), &json!(["default", "other"])]
    );
    let shown = scratch.text("kv list s");
    assert!(
        shown.contains("has 2 samples ready") && shown.contains("0:3") && !shown.contains('\x1b')
    );
    scratch.text("kv get s --field \x1b[2J --out late.jsonl");
    assert_eq!(
        lines(&scratch.read("late.jsonl")),
        [json!({ "\x1b[2J": 1.0 }), json!({ "\x1b[2J": "-Infinity" })]
    );

    assert_eq!(scratch.json("kv clear s --indexes 1:3 --field ids"), json!({ "cleared": 2 }));
    assert_eq!(scratch.json("kv clear s"), json!({ "cleared": 18 }));
    assert_eq!(scratch.json("kv list s --partition other")["ready"], json!([7, 8, 9]));
}

#[test]
fn safetensors_carry_every_field_to_another_store() {
    let scratch = with_rollouts();
    scratch.text("kv get s --out all.safetensors");
    scratch.text("kv put t all.safetensors");
    scratch.text("kv get t --out all.jsonl");
    assert_eq!(scratch.read("all.jsonl"), ROLLOUTS);
}

#[test]
#[ignore = "needs TENSORMILL_PYTHON"]
fn safetensors_are_exchanged_with_python() {
    let scratch = Scratch::new();
    let write = "import sys, numpy as np; from safetensors.numpy import save_file
save_file({'x.values': np.int16([1, 2, 3]), 'x.offsets': np.int32([0, 1, 3]), 'r': np.float16([4, 5])}, sys.argv[1])";
    python(write, [scratch.path("in.safetensors")]);
    scratch.text("kv put s in.safetensors");
    scratch.text("kv get s --indexes 1,0 --out joined.safetensors");
    scratch.text("kv get s --out padded.safetensors --pad left --pad-multiple 3 --pad-value x=-1");
    let read = "import sys; from safetensors.numpy import load_file
for path in sys.argv[1:]: print(*(f'{n}={a.dtype}{a.tolist()}' for n, a in sorted(load_file(path).items())))";
    assert_eq!(
        python(read, ["joined.safetensors", "padded.safetensors"].map(|name| scratch.path(name))),
        "r=float16[5.0, 4.0] x.offsets=int64[0, 2, 3] x.values=int16[2, 3, 1]\n\
         r=float16[4.0, 5.0] x=int16[[-1, -1, 1], [-1, 2, 3]] x.mask=bool[[False, False, True], [False, True, True]]\n"
    );
}

#[test]
fn a_bad_file_names_its_line_and_stores_nothing() {
    let scratch = with_rollouts();
    for (line, expected) in [
        (r#"{"ids": [1.5]}"#, "field 'ids' is int64[*], but int64 cannot hold 1.5"),
        (r#"{"ids": [[1]]}"#, "field 'ids' is int64[*], but it has the shape [1, 1]"),
        (r#"{"done": "yes"}"#, r#"field 'done' is bool[], but "yes" is not a number"#),
        (r#"{"n": 18446744073709551616}"#, "18446744073709551616 does not fit 64 bits"),
        (r#"{"n": -Infinity}"#, "Infinity is not JSON; put it in quotes"),
        (r#"{"n": NaN}"#, "NaN is not JSON; put it in quotes"),
        (r#"{"n": 1"#, "EOF while parsing an object at column 7"),
        ("[1]", "it is not a JSON object"),
    ] {
        scratch.write("bad.jsonl", format!("{{\"new\": \"\\\"18446744073709551616\"}}\n\n{line}"));
        let message = scratch.error("kv put s bad.jsonl --start 10");
        assert!(message.starts_with(&format!("bad.jsonl: line 3: {expected}")), "{message}");
    }
    scratch.write("none.jsonl", "\n");
    scratch.write("gaps.jsonl", "{\"a\": 1, \"b\": 2}\n{\"a\": 3}");
    for (arguments, expected) in [
        ("put fresh bad.jsonl", "it is not a JSON object"),
        ("put s none.jsonl --strict", "none.jsonl: it has no samples"),
        ("put s gaps.jsonl --strict", "field 'b': only 1 of the 2 samples have it"),
        ("put s in.jsonl --indexes 5,6", "it has 3 samples, but 2 are indexed"),
        ("put s in.jsonl --indexes 5,6,5", "index 5 is given twice"),
        ("put s in.jsonl --type idz=any", "did you mean 'ids'?"),
        ("put in.jsonl in.jsonl", "no SQLite database"),
        ("put in.jsonl redis://:pw@127.0.0.1", "the store comes first, and the file second"),
        ("get s --indexes 2:4 --field ids --out o.jsonl", "s: partition 'default' lacks '3@ids'"),
        ("get s --indexes 3 --wait 0.01 --out o.jsonl", "had 0 of 1 sample ready after 10ms"),
        ("get s --out o.csv", "must end in .jsonl or .safetensors"),
        ("list fresh", "fresh: there is no such store"),
    ] {
        let message = scratch.error(&format!("kv {arguments}"));
        assert!(message.contains(expected), "{message}");
    }
    assert_eq!(scratch.list(""), ["bad.jsonl", "gaps.jsonl", "in.jsonl", "none.jsonl", "s"]);
    assert_eq!(scratch.json("kv clear s"), json!({ "cleared": 18 }));
    scratch.text("kv put s gaps.jsonl");
    assert_eq!(scratch.json("kv list s")["ready"], json!([0]));
}

#[test]
#[ignore = "needs TENSORMILL_FIXTURES"]
fn real_data_comes_back_from_a_file_and_from_a_server() {
    let (scratch, rollouts) = (Scratch::new(), fixture("data/rollouts/gsm8k.jsonl"));
    fs::copy(&rollouts, scratch.path("in.jsonl")).unwrap();
    let server = Valkey::start(&scratch.path(""), "--requirepass pw");
    for store in ["s", &server.url()] {
        for arguments in [format!("put {store} in.jsonl"), format!("get {store} --out out.jsonl")] {
            let mut command = scratch.command(PROGRAM, &format!("kv {arguments}"));
            succeeds(command.env("TENSORMILL_KV_PASSWORD", "pw"));
        }
        assert!(lines(&scratch.read("out.jsonl")) == lines(&scratch.read("in.jsonl")));
    }
}

#[test]
fn eval_passes_the_built_in_merger_and_fails_a_bad_one() {
    let scratch = with_rollouts();
    scratch.add_plugin("kv-merge");
    scratch.add_plugin("misbehaving-merger");
    let passed = scratch.text("eval kv-merge.wasm");
    assert!(passed.contains("splitting undoes merging"), "{passed}");
    let failed = scratch.run("eval misbehaving-merger.wasm");
    assert_eq!(failed.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&failed.stdout).contains("it gave '10@b@' for '10@B'"));

    let replaced =
        "kv get s --field grid --out o.safetensors --component kv-merge=misbehaving-merger.wasm";
    assert!(scratch.error(replaced).contains("plugin 'misbehaving-merger' broke its contract"));
}
