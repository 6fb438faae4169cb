//! Saving, storing, stacking, and sources that are plugins.

use std::{fs, thread};

use serde_json::{Map, json};
use tensormill::perf::{self, Call, Lookup, Origin, Profile, Source, Stack, Timed};
use tensormill::{Error, Fault, Host};

use super::{estimate, gemm, imported, shaped, source, uniform};
use tensormill_testing::plugin;

fn formula(config: serde_json::Value) -> tensormill::Result<Source> {
    let config: Map<_, _> = serde_json::from_value(config).unwrap();
    Source::from_plugin(plugin("misbehaving-source"), config, &Host::new())
}

fn noisy_rows() -> Vec<(Call, f64)> {
    let mut random = uniform(4);
    Vec::from_iter((0..600).map(|_| {
        let [m, n] = [(); 2].map(|()| (8192.0 * random()).ceil());
        (gemm(m, n, 512), (3.0 + (m / 128.0).ceil() * n / 3000.0) * (1.0 + 0.03 * random()))
    }))
}

#[test]
fn a_saved_source_gives_the_same_bits_without_fitting_again() {
    let folder = tempfile::tempdir().unwrap();
    let (path, metered) = (folder.path().join("s.perf"), || plugin("perf-lookup"));
    let [fitting, opening] = [metered(), metered()];
    let host =
        |plugin: &tensormill::Plugin| Host::new().component("perf-lookup", plugin.clone()).unwrap();
    let fitted = Source::from_profile(Profile::from_rows(noisy_rows()), &host(&fitting)).unwrap();
    fitted.save(&path).unwrap();
    let opened = Source::open_with(&path, &host(&opening)).unwrap();
    assert!(opening.usage().fuel() < fitting.usage().fuel() / 20);

    let points = [100.0, 200.0, 512.0, 1e5, 7.0, 64.0];
    assert_eq!(opened.estimate(0, &points).unwrap(), fitted.estimate(0, &points).unwrap());
    let reversed = source(noisy_rows().into_iter().rev());
    assert_eq!(reversed.estimate(0, &points).unwrap(), fitted.estimate(0, &points).unwrap());
}

#[test]
fn models_of_other_rows_or_other_components_are_ignored() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("s.perf");
    source([(gemm(8, 8, 8), 5.0), (gemm(64, 8, 8), 6.0)]).save(&path).unwrap();
    let mut models = perf::import(&[path], &Host::new()).unwrap().0.models;
    models.extend([Vec::new(), vec![0xff; 100]]);
    let rows = [(gemm(8, 8, 8), 50.0), (gemm(64, 8, 8), 60.0)];
    let mut profile = Profile::from_rows(rows.clone());
    profile.models = models;
    let (mixed, call) = (Source::from_profile(profile, &Host::new()).unwrap(), gemm(20, 8, 8));
    assert_eq!(estimate(&mixed, &call), estimate(&source(rows), &call));
}

#[test]
fn only_a_writable_source_stores_and_a_row_joins_its_table() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("s.perf");
    let row = |m: u32| (gemm(m, 64, 64).key("dtype", "bfloat16").key("gpu", "x"), f64::from(m));
    source([row(8), row(32)]).save(&path).unwrap();
    let new = Call::new("gemm").axis("m", 16).key("dtype", "bf16");
    let error = Source::open(&path).unwrap().store(&new, 99.0).unwrap_err();
    assert_eq!(error.to_string(), "this source is read-only; open it for writing to store in it");

    let writable = Source::open_writable(&path, &Host::new()).unwrap();
    for impossible in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        assert!(writable.store(&new, impossible).is_err());
    }
    writable.store(&new, 99.0).unwrap();
    for source in [writable, Source::open(&path).unwrap()] {
        assert_eq!(estimate(&source, &row(16).0).latency_us, 99.0);
        let tables = source.tables().unwrap();
        assert_eq!((tables.len(), &tables[0].latencies_us[..]), (1, &[8.0, 99.0, 32.0][..]));
    }
}

#[test]
fn writers_lose_nothing_of_each_other() {
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join("s.perf");
    thread::scope(|scope| {
        for writer in 0..4 {
            scope.spawn(move || {
                let source = Source::open_writable(path, &Host::new()).unwrap();
                for size in (1..=5).map(|step| 5 * writer + step) {
                    source.store(&shaped("Cube", &[&[size]], "fp32"), size as f64).unwrap();
                }
                source.save(path).unwrap();
            });
        }
    });
    let stored = &Source::open(path).unwrap().tables().unwrap()[0].latencies_us;
    assert_eq!(*stored, Vec::from_iter((1..=20).map(f64::from)));
}

#[test]
fn no_other_kind_of_file_is_written_over() {
    let folder = tempfile::tempdir().unwrap();
    let (path, text) = (folder.path().join("rows.csv"), "op,x,latency_us\nf,1,2\n");
    fs::write(&path, text).unwrap();
    assert!(Source::open(&path).unwrap().save(&path).is_err());
    assert!(Source::open_writable(&path, &Host::new()).is_err());
    assert_eq!(fs::read_to_string(&path).unwrap(), text);
}

#[test]
fn a_stack_prefers_earlier_sources_and_whole_answers() {
    let first = || {
        let mapping = "operator_mappings: {pair: {composite: true, sub_kernels: [Cube, Cone]}}";
        imported(&[("Cube.csv", "Input Shapes,Duration(us)\n10,7"), ("m.yaml", mapping)])
    };
    let calls = ["Cube", "pair", "Sphere"].map(|operator| shaped(operator, &[&[10]], "fp32"));
    let latencies = |stack: &Stack| {
        let answers = stack.lookup_many(&calls).unwrap().into_iter();
        Vec::from_iter(answers.map(|answer| answer.estimate.map(|it| it.latency_us)))
    };
    let alone = Stack::new(source([])).then(first());
    assert_eq!(latencies(&alone), [Some(7.0), Some(7.0), None]);
    let backed = Stack::new(first()).then(formula(json!({ "us_per_element": 3 })).unwrap());
    assert_eq!(latencies(&backed), [Some(7.0), Some(30.0), Some(30.0)]);

    let bill =
        perf::price(&alone, &calls.clone().map(|call| Timed { call, latency_us: None })).unwrap();
    assert_eq!((bill.total.latency_us, bill.missed_calls), (14.0, 1));
    assert_eq!(Vec::from_iter(bill.by_source.into_keys()), [Origin::Measured, Origin::Partial]);
    assert_eq!(Vec::from_iter(bill.missed.iter().map(|it| &it.kernel)), ["Sphere", "Cone"]);
}

#[test]
fn a_plugin_s_answers_are_checked_and_its_failure_is_contained() {
    let source = formula(json!({})).unwrap();
    for (operator, said) in [
        ("panic", "panicked"),
        ("nan", "it gave NaN µs within 2 to 8 µs"),
        ("outside-its-band", "it gave 4 µs within 9 to 8 µs"),
        ("overconfident", "its confidence is 1.5"),
        ("no-parts", "its answer has 0 parts"),
        ("hidden-miss", "lacks 1 of its 1 parts"),
    ] {
        let error = source.lookup(&shaped(operator, &[&[4]], "")).unwrap_err();
        assert!(
            matches!(error, Error::Plugin { .. }) && error.to_string().contains(said),
            "{error}"
        );
        assert_eq!(estimate(&source, &shaped("fine", &[&[4]], "")).latency_us, 4.0);
    }
    let ragged = formula(json!({ "lists_a_ragged_table": true })).err();
    assert!(matches!(ragged, Some(Error::Plugin { fault: Fault::Contract(_), .. })));
}

#[test]
fn a_measured_operator_joins_the_table_of_its_kernel() {
    let mm = |m: u64| shaped("aten.mm", &[&[m, 64], &[64, 32]], "bf16");
    let plain = "op,dtype,m,n,k,latency_us\ngemm,bf16,100,32,64,10\ngemm,bf16,400,32,64,40";
    let kernels = "Type,Input Shapes,Input Data Types,Duration(us)\n\
        MatMulV2,\"100,64;64,32\",DT_BF16;DT_BF16,10\nMatMulV2,\"400,64;64,32\",DT_BF16;DT_BF16,40";
    for text in [plain, kernels] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("s.perf");
        imported(&[("rows.csv", text)]).save(&path).unwrap();
        let source = Source::open_writable(&path, &Host::new()).unwrap();
        source.store(&mm(200), 30.0).unwrap();
        source.store(&mm(400), 50.0).unwrap();

        let tables = source.tables().unwrap();
        assert_eq!((tables.len(), &tables[0].latencies_us[..]), (1, &[10.0, 30.0, 45.0][..]));
        for (m, took) in [(200, 30.0), (400, 45.0)] {
            let found = estimate(&source, &mm(m));
            assert_eq!((found.latency_us, found.source), (took, Origin::Measured));
        }
        assert!((estimate(&source, &mm(201)).latency_us - 30.0).abs() < 1.0);
    }
}
