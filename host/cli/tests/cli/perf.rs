//! `tensormill perf`.

use serde_json::json;

use crate::support::Scratch;

fn with_source() -> Scratch {
    let scratch = Scratch::new();
    let rows = "gemm,bf16,1024,4096,4096,43.1\ngemm,bf16,2048,4096,4096,86.7\n\
        gemm,bf16,4096,4096,4096,166\ngemm,bf16,4096,4096,4096,166\ngemm,bf16,8192,4096,4096,0";
    scratch.write("in/gemm.csv", format!("op,dtype,m,n,k,latency_us\n{rows}"));
    let report = scratch.json("perf import in --out s.perf");
    assert_eq!([&report["rows"], &report["skipped"], &report["files"][0]["repeats"]], [4, 1, 1]);
    scratch
}

#[test]
fn a_source_is_imported_listed_and_asked() {
    let scratch = with_source();
    let table = &scratch.json("perf tables s.perf")["tables"][0];
    assert_eq!(table["axes"][0], json!({ "name": "m", "min": 1024.0, "max": 4096.0 }));
    assert_eq!((&table["keys"], &table["rows"]), (&json!({ "dtype": "bfloat16" }), &json!(3)));

    let by_axes = scratch.json("perf lookup s.perf gemm m=32768");
    let by_shapes =
        scratch.json("perf lookup s.perf aten.mm --shapes 32768,4096;4096,4096 --dtypes bf16");
    assert_eq!(
        (&by_axes["source"], &by_axes["latency_us"]),
        (&json!("extrapolated"), &by_shapes["latency_us"])
    );
    assert!(scratch.text("perf lookup s.perf gemm m=2048").starts_with("latency       86.7 µs\n"));

    let miss = scratch.json("perf lookup s.perf gemm m=8 dtype=int8");
    assert_eq!((&miss["latency_us"], &miss["reason"]), (&json!(null), &json!("dtype_mismatch")));
    assert!(!scratch.text("perf lookup s.perf \x1b[2J").contains('\x1b'));
}

#[test]
fn a_trace_is_priced_by_source_through_a_stack() {
    let scratch = with_source();
    scratch
        .write("work.csv", "op,m,elements\ngemm,1024,\ngemm,2048,\ngemm,3000,\nadd,,64\nmul,,64");
    scratch.write("add.csv", "op,elements,latency_us\nadd,64,2");
    let bill = scratch.json("perf lookup s.perf --then add.csv --trace work.csv");
    assert_eq!(bill["by_source"]["measured"]["latency_us"], 43.1 + 86.7 + 2.0);
    assert_eq!([&bill["by_source"]["interpolated"]["calls"], &bill["missed_calls"]], [1, 1]);
    assert_eq!(bill["missed"][0]["operator"], "mul");
    assert!(scratch.text("perf lookup s.perf --trace work.csv").contains("leaves out 2 calls"));
}

#[test]
fn validation_gives_figures_that_can_be_worked_out_by_hand() {
    let scratch = Scratch::new();
    scratch.write("train.csv", "op,x,latency_us\nf,1,100\nf,2,150\nf,3,300");
    scratch.write("test.csv", "op,x,latency_us\nf,1,100\nf,2,100\nf,3,100\ng,1,100");
    let figures = scratch.json("perf validate train.csv --test test.csv");
    let expected = [
        ("mape", 250.0 / 3.0),
        ("median_ape", 50.0),
        ("p95_ape", 185.0),
        ("coverage90", 100.0 / 3.0),
        ("answered", 75.0),
    ];
    for (name, value) in expected {
        assert!((figures[name].as_f64().unwrap() - value).abs() < 1e-9, "{name}: {figures}");
    }
    let held_out = scratch.json("perf validate train.csv");
    assert!(held_out["rows"] == 1 && held_out["mape"].as_f64().unwrap() > 0.0, "{held_out}");
}

#[test]
fn bad_input_is_named_and_nothing_is_lost() {
    let scratch = with_source();
    scratch.write("one.csv", "op,x,latency_us\nf,1,2");
    for (arguments, said) in [
        ("import one.csv --out one.csv", "it is not a saved source, so it is not written to"),
        ("import in --out t.perf --strict", "skipping 1 row in which the latency is zero"),
        ("lookup s.perf gemm 1024", "'1024' is not NAME=VALUE"),
        ("lookup s.perf gemm m=1 m=2", "'m' is given twice"),
        ("lookup s.perf aten.mm --shapes 4,four", "shapes are written like"),
        ("validate one.csv", "it has only one distinct row"),
    ] {
        let error = scratch.error(&format!("perf {arguments}"));
        assert!(error.contains(said), "{error}");
    }
    assert!(scratch.read("one.csv").ends_with("f,1,2") && !scratch.path("t.perf").exists());
}

#[test]
fn damage_that_makes_the_parquet_library_panic_is_one_plain_error() {
    let scratch = Scratch::new();
    for at in [9, 30] {
        let mut table = *include_bytes!("../../../../tests/fuzz/seeds/profile/table.parquet");
        table[at] = 0;
        scratch.write("t.parquet", table);
        let error = scratch.error("perf import t.parquet --out t.perf");
        assert!(error.ends_with("damaged: its pages do not fit its schema"), "{error}");
    }
}

#[test]
fn a_plugin_is_a_source_and_eval_checks_it() {
    let scratch = with_source();
    scratch.add_plugin("misbehaving-source");
    scratch.add_plugin("perf-lookup");
    let answer =
        scratch.json("perf lookup s.perf other --shapes 3x4 --then misbehaving-source.wasm");
    assert_eq!(answer["latency_us"], 12.0);

    assert!(scratch.text("eval perf-lookup.wasm").contains("known answers"));
    let drifting = scratch.run("eval misbehaving-source.wasm");
    assert_eq!(drifting.status.code(), Some(1));
    assert!(String::from_utf8(drifting.stdout).unwrap().contains("it keeps state between calls"));
}
