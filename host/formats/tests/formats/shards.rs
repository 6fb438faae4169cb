//! Shards, which zarrs reads in part.

use serde_json::{Value, json};

use crate::stores::*;

fn read(store: Files) -> Result<Vec<u8>, String> {
    let read = open_files(store).and_then(|dataset| dataset.field("store")?.read_all());
    read.map(|tensor| tensor.into_bytes()).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_refused(store: Files, cause: &str) {
    let message = read(store).unwrap_err();
    assert!(message.starts_with("store: field 'store': ") && message.contains(cause), "{message}");
}

#[test]
fn a_checksum_inside_a_shard_is_checked() {
    let codecs = json!(["bytes", {"name": "crc32c"}]);
    let store = sharded_store(codecs, &[1; 20], [0, 20, u64::MAX, u64::MAX]);
    assert_refused(store, "chunk c/0/0: it does not decode: it fails its checksum");
}

#[test]
fn an_index_that_misplaces_a_chunk_is_refused() {
    let store = |offset, len| sharded_store(json!(["bytes"]), &int32s(0..8), [0, 16, offset, len]);
    assert_eq!(read(store(16, 16)), Ok(int32s(0..8)));
    for (offset, len) in [(16, 15), (16, 17), (16, u64::MAX), (60, 16), (u64::MAX, 16)] {
        assert_refused(store(offset, len), "chunk c/0/0: ");
    }
    let mut truncated = store(16, 16);
    truncated.insert("c/0/0".into(), vec![0; 31]);
    assert_refused(truncated, "chunk c/0/0: the shard's index: truncated");
}

#[test]
fn codecs_that_would_decode_in_the_wrong_order_are_refused() {
    let delta = json!({"name": "numcodecs.delta", "configuration": {"dtype": "int32"}});
    let transpose = json!({"name": "transpose", "configuration": {"order": [1, 0]}});
    let big_endian = json!({"name": "bytes", "configuration": {"endian": "big"}});
    for codecs in [json!([delta, transpose, "bytes"]), json!([delta, big_endian])] {
        assert_refused(sharded_store(codecs, &[], [u64::MAX; 4]), "the output of a filter");
    }
}

#[test]
fn a_shard_with_no_axes_is_one_frame() {
    let store = sharded_store(json!(["bytes"]), &[], [0; 4]);
    let mut metadata: Value = serde_json::from_slice(&store["zarr.json"]).unwrap();
    metadata["shape"] = json!([]);
    metadata["chunk_grid"]["configuration"]["chunk_shape"] = json!([]);
    metadata["codecs"][0]["configuration"]["chunk_shape"] = json!([]);
    let store = files([("zarr.json", metadata.to_string().into()), ("c", int32s([7, 0, 0, 4, 0]))]);
    assert_eq!(read(store), Ok(int32s([7])));
}
