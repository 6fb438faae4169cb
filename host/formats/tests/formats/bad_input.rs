//! Bad input gives one error that names the file, the field and the cause.

use std::io::Write;

use flate2::write::{GzEncoder, ZlibEncoder};
use serde_json::{Value, json};
use zip::CompressionMethod::{Deflated, Stored};

use crate::stores::*;

const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 16\n";
const LFS_CAUSE: &str =
    "it is a Git LFS pointer and not the data; run `git lfs pull` to fetch that";

/// What stops someone who opens a store and reads its field `state`.
fn error(store: Files) -> String {
    let read = open_files(store).and_then(|dataset| dataset.field("state")?.read_all());
    read.unwrap_err().to_string()
}

#[track_caller]
fn assert_refused(store: Files, cause: &str) {
    let message = error(store);
    assert!(message.starts_with("store: ") && message.contains(cause), "{message}");
}

fn with_state_metadata(changes: Value) -> Files {
    episode_store_with([("data/state/.zarray", zarray(changes))])
}

fn with_first_chunk(compressor: &str, chunk: Vec<u8>) -> Files {
    let metadata = zarray(json!({"compressor": {"id": compressor}}));
    episode_store_with([("data/state/.zarray", metadata), ("data/state/0.0", chunk)])
}

#[test]
fn a_chunk_that_does_not_decode_is_named() {
    for compressor in ["blosc", "gzip", "lz4", "zlib", "zstd"] {
        let cause =
            format!("field 'state': chunk data/state/0.0: it does not decode: {compressor}: ");
        assert_refused(with_first_chunk(compressor, vec![0xAB; 20]), &cause);
    }
    assert_refused(with_first_chunk("crc32c", vec![1; 20]), "it fails its checksum");
    assert_eq!(
        error(episode_store_with([("data/state/1.0", vec![0; 15])])),
        "store: field 'state': chunk data/state/1.0: the size of a decoded chunk is 15, expected 16"
    );
}

#[test]
fn a_bomb_stops_at_the_size_of_its_chunk() {
    let zeros = vec![0; 500_000];
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::best());
    let mut zlib = ZlibEncoder::new(Vec::new(), flate2::Compression::best());
    gzip.write_all(&zeros).and(zlib.write_all(&zeros)).unwrap();
    for (compressor, bomb) in [
        ("blosc", [&[2, 1, 0, 4], &int32s([i32::MAX, 64, 16])[..]].concat()),
        ("gzip", gzip.finish().unwrap()),
        ("lz4", lz4_flex::block::compress_prepend_size(&zeros)),
        ("zlib", zlib.finish().unwrap()),
        ("zstd", zstd::bulk::compress(&zeros, 1).unwrap()),
    ] {
        assert_refused(with_first_chunk(compressor, bomb), "it expands past the 16 bytes");
    }
    let of_unstated_size = zstd::stream::encode_all(&zeros[..], 1).unwrap();
    assert_refused(with_first_chunk("zstd", of_unstated_size), "it does not decode: zstd");
    let huge_metadata = episode_store_with([("data/state/.zarray", vec![b' '; 16_000_001])]);
    assert_refused(huge_metadata, "the limit for metadata is 16.0 MB");
}

#[test]
fn a_git_lfs_pointer_is_recognized_in_place_of_any_file() {
    for (key, place) in [
        (".zgroup", ".zgroup"),
        ("data/state/.zarray", "field 'state': data/state/.zarray"),
        ("data/state/0.0", "field 'state': chunk data/state/0.0"),
        ("meta/episode_ends/.zarray", "field 'episode_ends': meta/episode_ends/.zarray"),
        ("meta/episode_ends/0", "field 'episode_ends': chunk meta/episode_ends/0"),
    ] {
        let store = episode_store_with([(key, LFS_POINTER.into())]);
        assert_eq!(error(store), format!("store: {place}: {LFS_CAUSE}"));
    }
    assert_eq!(error(single(LFS_POINTER.into())), format!("store: {LFS_CAUSE}"));
    assert_refused(files([("state.npy", LFS_POINTER.into())]), LFS_CAUSE);
    assert_refused(with_first_chunk("blosc", LFS_POINTER.into()), LFS_CAUSE);

    let same_size = zarray(json!({"dtype": "|u1", "chunks": [LFS_POINTER.len(), 1]}));
    let store = [("data/state/.zarray", same_size), ("data/state/0.0", LFS_POINTER.into())];
    assert_refused(episode_store_with(store), LFS_CAUSE);
}

#[test]
fn a_truncated_file_is_refused_wherever_it_ends() {
    let array = npy("<i4", "(4, 2)", &int32s(0..8));
    for len in 6..array.len() {
        assert_refused(files([("state.npy", array[..len].into())]), "state.npy: truncated");
    }
    let npz = zipped(&files([("state.npy", array)]), Deflated);
    for len in 2..npz.len() {
        assert_refused(single(npz[..len].into()), "the zip archive is truncated or damaged");
    }
}

#[test]
fn a_damaged_zip_member_is_noticed() {
    let npz = zipped(&files([("state.npy", npy("|u1", "(5,)", b"hello"))]), Stored);
    let find = |pattern: &[u8]| npz.windows(pattern.len()).position(|at| at == pattern).unwrap();
    let directory = find(b"PK\x01\x02");
    for (at, byte, cause) in [
        (find(b"hello"), b'j', "fails its checksum"),
        (directory + 8, 1, "encrypted zip members are not supported"),
        (directory + 10, 12, "is not supported; use stored or deflate"),
        (directory + 27, 0x7f, "the zip member claims 21307"),
    ] {
        let mut npz = npz.clone();
        npz[at] = byte;
        assert_refused(single(npz), cause);
    }
}

#[test]
fn damage_to_a_zips_directory_neither_renames_nor_hides_a_member() {
    let changed = |store: &Files, pattern: &[u8], offset: usize, bytes: &[u8]| {
        let mut zip = zipped(store, Stored);
        let at = zip.windows(pattern.len()).rposition(|bytes| bytes == pattern).unwrap();
        zip[at + offset..][..bytes.len()].copy_from_slice(bytes);
        single(zip)
    };
    let npz = files([
        ("episode_ends.npy", npy("|u1", "(2,)", &[1, 2])),
        ("state.npy", npy("|u1", "(2,)", &[7, 8])),
    ]);
    let renamed = "has another name in its own header";
    assert_refused(changed(&npz, b"ends.npy", 7, b"x"), renamed);
    assert_refused(changed(&episode_store(), b"state/1.0", 6, b"0"), renamed);
    assert_refused(
        changed(&npz, b"PK\x05\x06", 8, &[1, 0, 1]),
        "lists more members than it counts",
    );
}

#[test]
fn a_zip_member_may_be_named_in_another_character_set() {
    let mut zip = zipped(&files([("caf_.npy", npy("|u1", "(1,)", &[7]))]), Stored);
    while let Some(at) = zip.windows(4).position(|bytes| bytes == b"caf_") {
        zip[at + 3] = 0x82;
    }
    assert_eq!(open_files(single(zip)).unwrap().field("café").unwrap().frames(), 1);
}

#[test]
fn impossible_shapes_are_refused() {
    for (changes, cause) in [
        (json!({"shape": [u64::MAX, 2]}), "shape [18446744073709551615, 2] overflows"),
        (json!({"shape": [1u64 << 40, 2]}), "claims 8.80 TB"),
        (json!({"shape": [-4, 2]}), "data/state/.zarray: invalid value"),
        (json!({"chunks": [u64::MAX, 2]}), "chunk shape [18446744073709551615, 2] overflows"),
        (json!({"chunks": [1u64 << 40, 2]}), "chunk shape [1099511627776, 2] claims 8.80 TB"),
        (json!({"chunks": [0, 2]}), "chunk shape [0, 2] does not suit shape [4, 2]"),
        (json!({"chunks": [2]}), "chunk shape [2] does not suit shape [4, 2]"),
    ] {
        assert_refused(with_state_metadata(changes), cause);
    }
    for (shape, cause) in [
        ("(4294967296, 4294967296)", "overflows"),
        ("(99999999999999999999,)", "overflows"),
        ("(1000000000000,)", "claims 4.00 TB"),
    ] {
        assert_refused(files([("state.npy", npy("<i4", shape, &[0; 16]))]), cause);
    }
}

#[test]
fn vast_absent_chunks_cost_only_the_part_that_is_read() {
    let changes = json!({"shape": [4, 10_000], "chunks": [500_000_000, 1], "fill_value": 3});
    let dataset = open_files(files([(".zarray", zarray(changes))])).unwrap();
    assert!(dataset.field("store").unwrap().read_all().unwrap().bytes() == int32s([3; 40_000]));
}

#[test]
fn a_field_that_cannot_be_read_does_not_hinder_the_others() {
    for (metadata, cause) in [
        (zarray(json!({"dtype": "<c8"})), "complex arrays (<c8) are not supported"),
        (zarray(json!({"dtype": [["a", "<i4"]]})), "structured arrays"),
        (zarray(json!({"dtype": "<U7"})), "string arrays"),
        (zarray(json!({"dtype": "|O"})), "object arrays"),
        (zarray(json!({"dtype": "<M8[ns]"})), "datetime arrays"),
        (zarray(json!({"dtype": "|V2"})), "raw byte arrays"),
        (zarray(json!({"compressor": {"id": "pickle"}})), "codec 'pickle' is not supported"),
        (
            zarray(json!({"fill_value": 1u64 << 31})),
            "fill value metadata for data type `<i4`: 2147483648",
        ),
        (b"{\"shape\": [4,".into(), "data/state/.zarray: broken JSON"),
    ] {
        let store = episode_store_with([("data/state/.zarray", metadata)]);
        let action = open_files(store.clone()).unwrap().field("action").unwrap().read_all();
        assert_eq!(action.unwrap().bytes(), int32s(10..18));
        assert_refused(store, cause);
    }
}

#[test]
fn wrong_episode_ends_are_refused() {
    let ends = |values| episode_store_with([("meta/episode_ends/0", int32s(values))]);
    let metadata = |changes| episode_store_with([("meta/episode_ends/.zarray", zarray(changes))]);
    let without = |lost| episode_store().into_iter().filter(|file| file.0 != lost).collect();
    for (store, cause) in [
        (ends([-1, 4]), "episode 0 ends at -1, which is negative"),
        (ends([4, 1]), "not sorted"),
        (ends([1, 5]), "the last episode ends at 5, past the data"),
        (metadata(json!({"dtype": "<f4"})), "it holds float32, and must hold integers"),
        (metadata(json!({})), "each entry has shape [2]"),
        (metadata(json!({"shape": [1u64 << 32], "chunks": [2]})), "it claims 4294967296 episodes"),
        (without("meta/episode_ends/0"), "1 of its 1 chunks are absent"),
        (without("meta/episode_ends/.zarray"), "meta/episode_ends has no .zarray or zarr.json"),
    ] {
        assert_refused(store, &format!("field 'episode_ends': {cause}"));
    }
}

#[test]
fn an_unknown_format_is_told_what_is_supported() {
    for (store, cause) in [
        (single(b"a,b\n1,2\n".into()), "the format is not recognized"),
        (single(b"\x80\x04N.".into()), "it is a pickle, which is never loaded"),
        (files([("notes.txt", vec![])]), "it holds no arrays"),
    ] {
        assert_refused(store, &format!("{cause}; the supported formats are LeRobot, HDF5"));
    }
    assert_refused(single(b"\x89HDF\r\n\x1a\n".into()), "truncated or damaged");
    assert_refused(single(b"PAR1".into()), "open the folder that has meta/info.json");
    let two = inside("a", episode_store()).into_iter().chain(inside("b", episode_store()));
    assert_refused(two.collect(), "several Zarr stores, such as a and b; open one of them");
    assert_refused(inside(&["a"; 40].join("/"), episode_store()), "more than 32 folders deep");
}

#[test]
#[ignore = "needs TENSORMILL_PYTHON"]
fn a_null_in_a_parquet_list_does_not_move_the_values_after_it() {
    let folder = tempfile::tempdir().unwrap();
    let columns = json!({
        "each": [[1, null, 3], [null, 5, 6]],
        "extra": [[1, 2, 3], [4, null, 5, 6]],
        "first": [[1, null, 3], [4, 5, 6]],
        "lone": [1, null],
        "short": [[1, 2, 3], []],
    });
    let script = include_str!("python/write_lerobot.py");
    tensormill_testing::python(script, [folder.path().to_str().unwrap(), &columns.to_string()]);
    let dataset = open_path(folder.path()).unwrap();
    for (name, cause) in [
        ("each", "row 0 has a null"),
        ("extra", "row 1 has a null"),
        ("first", "row 0 has a null"),
        ("lone", "row 1 has a null"),
        ("short", "row 1 has 0 values, and the first has 3"),
    ] {
        let message = dataset.field(name).unwrap().read_all().unwrap_err().to_string();
        assert!(message.ends_with(cause), "{message}");
    }
    assert_eq!(dataset.field("first").unwrap().read(1..2).unwrap().to_f64(), [4.0, 5.0, 6.0]);
}
