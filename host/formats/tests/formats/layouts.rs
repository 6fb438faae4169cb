//! Which arrays become fields, under which names, and where episodes end.

use std::sync::Arc;

use serde_json::json;
use tensormill_core::{AbsentChunks, Dataset, Field};
use tensormill_formats::{MemorySource, open};
use zip::CompressionMethod::{Deflated, Stored};

use crate::stores::*;

fn names(dataset: &Dataset) -> Vec<&str> {
    dataset.fields().map(Field::name).collect()
}

fn bytes(dataset: &Dataset, field: &str) -> Vec<u8> {
    dataset.field(field).unwrap().read_all().unwrap().into_bytes()
}

fn npy_store(data: &str, meta: &str) -> Files {
    files([
        (&format!("{data}action.npy"), npy("<i4", "(4, 2)", &int32s(10..18))),
        (&format!("{data}state.npy"), npy("<i4", "(4L, 2L)", &int32s(0..8))),
        (&format!("{meta}episode_ends.npy"), npy("|u1", "(2,)", &[1, 4])),
    ])
}

#[test]
fn every_packaging_gives_the_same_dataset() {
    for store in [episode_store(), npy_store("", ""), npy_store("data/", "meta/")] {
        let mut wrapped = inside("download/run 1", store.clone());
        wrapped.extend(inside("__MACOSX/download", store.clone()));
        wrapped.extend(files([("download/run 1/._state.npy", vec![0]), ("README", vec![0])]));
        let from_windows =
            wrapped.iter().map(|(key, bytes)| (key.replace('/', "\\"), bytes.clone()));
        let packagings = [
            single(zipped(&store, Stored)),
            single(zipped(&inside(".", store.clone()), Deflated)),
            single(zipped(&wrapped, Deflated)),
            single(zipped(&from_windows.collect(), Stored)),
            wrapped,
            store,
        ];
        for packaging in packagings {
            let dataset = open_files(packaging).unwrap();
            assert_eq!(names(&dataset), ["action", "state"]);
            assert_eq!(dataset.unreadable_fields().count(), 0);
            assert_eq!(dataset.episode_ends(), [1, 4]);
            assert_eq!(bytes(&dataset, "state"), int32s(0..8));
        }
    }
}

#[test]
fn a_store_without_ends_is_one_episode_and_keeps_its_names() {
    let dataset = open_files(files([("obs/state.npy", npy("|u1", "(3,)", &[1, 2, 3]))])).unwrap();
    assert_eq!((names(&dataset), dataset.episode_ends()), (vec!["obs/state"], vec![3]));
}

#[test]
fn meta_holds_no_fields_and_no_name_hides_another() {
    let array = |value| npy("|u1", "(1,)", &[value]);
    let store = files([("data/x.npy", array(1)), ("x.npy", array(2)), ("meta/y.npy", array(3))]);
    let dataset = open_files(store).unwrap();
    assert_eq!(names(&dataset), ["data/x", "x"]);
    assert_eq!([bytes(&dataset, "data/x"), bytes(&dataset, "x")], [[1], [2]]);
}

#[test]
fn a_lone_array_is_named_after_its_file() {
    let zarr = files([(".zarray", zarray(json!({})))]);
    for (origin, store) in [
        ("runs/reward.npy", single(npy("|u1", "()", &[7]))),
        ("reward.zarr.zip", single(zipped(&zarr, Stored))),
        ("runs/reward.zarr/", zarr),
    ] {
        let dataset = open(origin, Arc::new(MemorySource::from_iter(store))).unwrap();
        assert_eq!(names(&dataset), ["reward"]);
    }
}

#[test]
fn only_metadata_ends_and_what_is_asked_for_are_read() {
    let source = Metered::new(episode_store());
    let chunks_read = || -> Vec<String> {
        let read = source.bytes_read.lock().unwrap();
        read.keys().filter(|key| !key.contains(".z")).cloned().collect()
    };
    let dataset = open("store", source.clone()).unwrap();
    let state = dataset.field("state").unwrap();
    assert_eq!(state.reader().absent_chunks().unwrap(), None);
    assert_eq!(chunks_read(), ["meta/episode_ends/0"]);
    state.read(2..3).unwrap();
    assert_eq!(chunks_read(), ["data/state/1.0", "meta/episode_ends/0"]);
}

#[test]
fn absent_chunks_are_counted_and_read_as_the_fill_value() {
    for separator in [".", "/"] {
        let changes = json!({"chunks": [3, 1], "fill_value": -1, "dimension_separator": separator});
        let mut store = files([(".zarray", zarray(changes))]);
        // Only the first is a chunk of this grid.
        for key in ["0.1", "2.0", "00.0", "1.1.0", "1.0~"] {
            store.insert(key.replace('.', separator), int32s([7, 8, 9]));
        }
        let dataset = open_files(store).unwrap();
        let absent = dataset.field("store").unwrap().reader().absent_chunks().unwrap();
        assert_eq!(absent, Some(AbsentChunks { absent: 3, total: 4 }));
        assert_eq!(bytes(&dataset, "store"), int32s([-1, 7, -1, 8, -1, 9, -1, -1]));
    }
}

#[test]
fn metadata_may_hold_the_bare_words_that_python_writes() {
    let metadata = br#"{"zarr_format": 2, "shape": [1], "chunks": [1], "dtype": "<f4",
        "note": "\" NaN", "low": NaN, "fill_value": -Infinity, "order": "C"}"#;
    let dataset = open_files(files([(".zarray", metadata.into())])).unwrap();
    assert_eq!(bytes(&dataset, "store"), f32::NEG_INFINITY.to_le_bytes());
}

#[test]
fn metadata_that_zarrs_alone_would_refuse_is_read() {
    for (changes, expected) in [
        (json!({"fill_value": 3.0, "dimension_separator": null}), int32s([3; 8])),
        (json!({"dtype": "<u1", "fill_value": null}), vec![0; 8]),
        (json!({"dtype": "<V2", "fill_value": 1.0}), [0x80, 0x3f].repeat(8)),
        (json!({"shape": [0, 2], "chunks": [0, 2]}), vec![]),
        (json!({"shape": [], "chunks": [], "order": "F"}), int32s([0])),
    ] {
        let dataset = open_files(files([(".zarray", zarray(changes))])).unwrap();
        assert_eq!(bytes(&dataset, "store"), expected);
    }
}
