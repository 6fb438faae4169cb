//! Each format, from bytes.

use std::io::Write;

use flate2::write::GzEncoder;
use serde_json::json;
use tensormill_perf::{Call, Operand, Profile, read_bytes as read};

const CLEAN: &str = "op,dtype,m,latency_us\ngemm,bf16,1024,43.1\ngemm,bf16,2048,1086.75\n";

fn rows(name: &str, bytes: impl AsRef<[u8]>) -> Vec<(Call, f64)> {
    let rows = read(name, bytes.as_ref()).unwrap().rows;
    rows.into_iter().map(|row| (row.call, row.latency_us.unwrap())).collect()
}

fn skipped(text: &str) -> Vec<String> {
    read("t.csv", text.as_bytes()).unwrap().skipped.iter().map(ToString::to_string).collect()
}

fn error(name: &str, bytes: impl AsRef<[u8]>) -> String {
    Profile::default().import(name, bytes.as_ref()).unwrap_err().to_string()
}

#[test]
fn a_csv_as_people_save_it_reads_as_a_clean_one() {
    let row = |m: u32, took| (Call::new("gemm").key("dtype", "bf16").axis("m", m), took);
    let mut zipped = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(CLEAN.as_bytes()).unwrap();
    let utf16 = format!("\u{feff}{}", CLEAN.replace(',', "\t"));
    let texts = [
        CLEAN.into(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace(',', " , ").replace('\n', "\n\n,,,\n"),
        format!("Latency,,,\nOn one GPU; warm\n\n{CLEAN}op,dtype,m,latency_us"),
        "sep=;\nOp;DType;M;Latency (µs);\ngemm;bf16;1.024;43,1;\ngemm;bf16;2.048;1.086,75;".into(),
        ",op,dtype,m,latency_us\n0,gemm,bf16,\"1,024\",43.1\n1,gemm,bf16,2048.0,\"1,086.75\""
            .into(),
    ];
    let others =
        [zipped.finish().unwrap(), utf16.encode_utf16().flat_map(u16::to_le_bytes).collect()];
    for bytes in texts.map(String::into_bytes).into_iter().chain(others) {
        let shown = String::from_utf8_lossy(&bytes).into_owned();
        assert_eq!(rows("t.csv", bytes), [row(1024, 43.1), row(2048, 1086.75)], "{shown}");
    }
}

#[test]
fn what_cannot_be_read_is_named() {
    for (text, cause) in [
        ("", "it is empty"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "it is a Git LFS pointer"),
        ("a,b\n1,2", "it has no header"),
        ("op,m\ngemm,1", "it has no column of latencies"),
        ("op,m,latency\ngemm,1,2", "its column 'latency' has no unit"),
        ("op,m,latency_us", "it has no rows"),
        ("op,m,M,latency_us\ngemm,1,1,2", "it has two columns named 'm'"),
        ("op,m,latency_us\n\ngemm,1,43,1", "row 3 has 4 cells, and the header 3"),
        ("op;m;latency_us\ngemm;1;4,5\ngemm;2;6.5", "row 2 has '4,5' and row 3 has '6.5'"),
        ("op;m;latency_us\ngemm;1.024;43", "row 2 has '1.024', which could be a fraction"),
        ("op,m,latency_us\n\"a,1,2\nb,1,2\nc,1,2", "row 2 opens a quotation"),
        ("op,m,latency_us\ngemm,1,0", "none of its rows can be used"),
        ("Type,Accelerator Core,Duration(us)\nAdd,AI_CORE,2", "it has no 'Input Shapes'"),
        ("{\"traceEvents\": [", "it is not a PyTorch trace"),
        ("{\"traceEvents\": []}", "its operators have no shapes"),
        ("PAR1 and no more", "it is Parquet, but cut short or damaged"),
    ] {
        let said = error("t.csv", text);
        assert!(said.starts_with(&format!("t.csv: {cause}")), "{said}");
    }
    assert_eq!(error("m.yaml", "version: 1"), "m.yaml: it has no `operator_mappings`");
    assert!(error("m.yaml", "operator_mappings:\n  a: {tc_input_count: two}").contains("line 2"));
}

#[test]
fn impossible_rows_are_skipped_and_counted() {
    let text = "op,m,latency_ms\nf,1,0\nf,2,-1\nf,3,NaN\nf,4,\nf,x,1\nf,6,inf\nf,7,2.5\nTotal,,9";
    assert_eq!(rows("t.csv", text), [(Call::new("f").axis("m", 7), 2500.0)]);
    let expected = [
        "2 rows in which the latency is zero or negative, first row 2",
        "2 rows in which the latency is not a possible number, first row 4",
        "1 row in which the latency is not a number, first row 5",
        "1 row in which m is not a number, first row 6",
        "1 row in which the others are added up, first row 9",
    ];
    assert_eq!(skipped(text), expected);
}

#[test]
fn ascend_s_slots_and_preferred_latency() {
    let text = r#"Input Shapes,Input Data Types,Input Formats,Duration(us),Average Duration(us)
"""8,2;;;2,1,16,16""",FLOAT;DT_UNDEFINED;INT8;INT8,FORMAT_ND;NULL;ND;FRACTAL_NZ,9,5.5
N/A,N/A,N/A,9,7"#;
    let mut call = Call::new("Quant").input([8, 2], "FLOAT").input([], "INT8");
    call.inputs
        .push(Operand { format: "FRACTAL_NZ".into(), ..Operand::new([2, 1, 16, 16], "INT8") });
    assert_eq!(rows("tables/Quant.csv", text), [(call, 5.5)]);
    assert_eq!(skipped(text), ["1 row in which the shapes are N/A, first row 3"]);
}

#[test]
fn a_trace_s_kernels_go_to_the_innermost_operator() {
    let operator = |name: &str, ts: u32, dur: u32, id: u32| {
        let args =
            json!({"External id": id, "Input Dims": [[id], []], "Input type": ["float", "Scalar"]});
        json!({"cat": "cpu_op", "name": name, "tid": 1, "ts": ts, "dur": dur, "args": args})
    };
    let launch = |tid: u32, ts: u32, id: u32| json!({"cat": "cuda_runtime", "tid": tid, "ts": ts, "dur": 1, "args": {"correlation": id}});
    let kernel = |dur: u32, id: u32, external: u32| json!({"cat": "kernel", "dur": dur, "args": {"correlation": id, "External id": external}});
    let on_cpu = [
        operator("aten::linear", 0, 50, 1),
        operator("aten::mm", 10, 20, 2),
        operator("aten::relu", 60, 10, 3),
    ];
    let on_device = [
        [launch(1, 12, 70), kernel(5, 70, 70)],
        [launch(1, 20, 71), kernel(6, 71, 71)],
        [launch(1, 40, 72), kernel(7, 72, 72)],
        [launch(2, 15, 2), kernel(100, 2, 2)],
        [json!({"ph": "M"}), kernel(8, 73, 3)],
    ];
    let call = |name: &str, id: u64| Call::new(name).input([id], "float");
    let [linear, mm, relu] = [call("aten::linear", 1), call("aten::mm", 2), call("aten::relu", 3)];
    let trace =
        json!({"traceEvents": ([&on_cpu[..], on_device.as_flattened()].concat())}).to_string();
    assert_eq!(rows("t.json", &trace), [(linear.clone(), 7.0), (mm, 11.0), (relu.clone(), 8.0)]);
    assert_eq!(read("t.json", trace.as_bytes()).unwrap().skipped[0].rows, 1);
    let (start, end) = trace.split_once("\"M\"").unwrap();
    assert_eq!(rows("t.json", [start.as_bytes(), b"\"\xf0\"", end.as_bytes()].concat()).len(), 3);
    assert_eq!(rows("t.json", json!(on_cpu).to_string()), [(linear, 50.0), (relu, 10.0)]);
}

#[test]
fn files_with_their_columns_in_other_orders_agree() {
    let mut profile = Profile::default();
    profile.import("a.csv", b"op,x,y,latency_us\nf,1,2,3").unwrap();
    let report = profile.import("b.csv", b"op,y,x,latency_us\nf,5,4,6\nf,5,4,7").unwrap();
    assert_eq!((report.rows, report.repeats), (2, 1));
    assert_eq!(profile.tables[1].axes, ["x", "y"]);
    assert_eq!(profile.tables[1].points, [4.0, 5.0, 4.0, 5.0]);
}

/// Put together by hand from the documented layout.
fn version_1() -> Vec<u8> {
    let header = concat!(
        r#"{"config":{},"tables":[{"operator":"f","keys":[["a","b"]],"axes":["x"],"rows":1}],"#,
        r#""measurements":[{"call":{"operator":"g","inputs":[{"shape":[3],"dtype":"int8"}],"#,
        r#""outputs":[],"axes":[],"keys":[]},"latencies_us":[1.5]}],"models":[2]}"#
    );
    let words = [1, header.len() as u64].map(u64::to_le_bytes);
    let numbers = [4.0, 2.5].map(f64::to_le_bytes);
    let parts =
        [b"\x89TMperf\n", words.as_flattened(), header.as_bytes(), numbers.as_flattened(), b"hi"];
    [parts.concat(), tensormill_core::sha256(&parts.concat()).into()].concat()
}

#[test]
fn version_1_is_read_and_written_and_any_damage_is_noticed() {
    let rows = [
        (Call::new("f").key("a", "b").axis("x", 4), 2.5),
        (Call::new("g").input([3], "int8"), 1.5),
    ];
    let (mut profile, bytes) = (Profile::from_rows(rows), version_1());
    profile.models = vec![b"hi".into()];
    assert_eq!(Profile::from_saved("s", &bytes).unwrap(), profile);
    assert_eq!(profile.to_saved().unwrap(), bytes);
    for at in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[at] ^= 2;
        assert!(Profile::from_saved("s", &bytes[..at]).is_err());
        let error = Profile::from_saved("s", &flipped).unwrap_err().to_string();
        assert!(at != 8 || error == "s: its format is version 3, and this reads 1", "{error}");
    }
}

#[test]
fn names_that_are_partly_numbers_are_keys() {
    let text = "op,gpu,m,latency_us\nf,3090,1,5\nf,4090,1,4\nf,3090,2,9\nf,A100,1,3\nf,A100,2,6";
    let read = rows("t.csv", text);
    assert_eq!((read.len(), &read[0].0), (5, &Call::new("f").key("gpu", "3090").axis("m", 1)));
}

#[test]
fn a_negative_size_is_skipped_and_another_axis_may_be_negative() {
    let text = "op,m,celsius,latency_us\nf,8,-5,1\nf,-8,5,1";
    assert_eq!(skipped(text), ["1 row in which m is negative, first row 3"]);
}
