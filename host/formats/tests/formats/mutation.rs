//! No corruption makes a reader panic.

use std::panic::catch_unwind;

use serde_json::json;
use tensormill_core::Result;
use tensormill_testing::python;
use zip::CompressionMethod::{Deflated, Stored};

use crate::stores::*;

/// Numbers at the edges of checks, to put in place of those in metadata.
const EDGES: [&str; 8] =
    ["0", "1", "3", "-1", "65537", "4294967296", "9223372036854775808", "18446744073709551615"];

fn mutate(bytes: &mut Vec<u8>, random: &mut Random) {
    let at = random.below(bytes.len());
    // Headers are short, and they hold most of what can go wrong.
    let at = if random.below(3) == 0 { at % 32 } else { at };
    match random.below(6) {
        0 => bytes.truncate(at),
        1 => bytes[at] ^= 1 << random.below(8),
        2 => bytes[at] = random.below(256) as u8,
        3 => bytes[at..].iter_mut().take(4).for_each(|byte| *byte = [0, 0xff][at % 2]),
        _ => {
            let start = at + bytes[at..].iter().take_while(|byte| !byte.is_ascii_digit()).count();
            let len = bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            bytes.splice(start..start + len, EDGES[random.below(EDGES.len())].bytes());
        }
    }
}

fn read_everything(store: Files) -> Result<()> {
    let dataset = open_files(store)?;
    for field in dataset.fields() {
        field.reader().absent_chunks()?;
        // A larger shape is legal, and only slow: its chunks are absent.
        if field.total_bytes().max(field.frame_bytes() as u64) < 1 << 18 {
            field.read_all()?;
            field.read(field.frames() / 3..field.frames() / 2)?;
        }
    }
    dataset.unreadable_fields().try_for_each(|(_, error)| Err(error.clone()))
}

fn assert_survives(name: &str, store: &Files, rounds: u64) {
    read_everything(store.clone()).unwrap();
    let mut refused = 0;
    for seed in 0..rounds {
        let (mut store, mut random) = (store.clone(), Random(seed));
        let victim = random.below(store.len());
        mutate(store.values_mut().nth(victim).unwrap(), &mut random);
        let outcome = catch_unwind(|| read_everything(store));
        if let Err(error) = outcome.unwrap_or_else(|_| panic!("{name} with seed {seed}")) {
            assert!(error.to_string().starts_with("store: "), "{error}");
            refused += 1;
        }
    }
    assert!(refused > rounds / 10, "only {refused} mutations of {name} were noticed");
}

#[test]
fn containers_survive_corruption() {
    let fortran = "{'descr': '>i4', 'fortran_order': True, 'shape': (4, 3, 2), }";
    let arrays = files([
        ("state.npy", npy_with(fortran, &int32s(0..24))),
        ("episode_ends.npy", npy("<i4", "(2,)", &int32s([1, 4]))),
    ]);
    for (name, store) in [("zarr", episode_store()), ("npy", arrays)] {
        assert_survives(name, &store, 3000);
        assert_survives(&format!("stored {name}"), &single(zipped(&store, Stored)), 3000);
        assert_survives(&format!("deflated {name}"), &single(zipped(&store, Deflated)), 3000);
    }
}

#[test]
fn a_shard_with_no_checksum_survives_corruption() {
    let store = sharded_store(json!(["bytes"]), &int32s(0..8), [0, 16, 16, 16]);
    assert_survives("shard", &store, 3000);
}

#[test]
#[ignore = "needs TENSORMILL_PYTHON"]
fn codecs_survive_corruption() {
    let folder = tempfile::tempdir().unwrap();
    python(include_str!("python/write_stores.py"), [folder.path(), "codecs".as_ref()]);
    let mut arrays = 0;
    for version in ["v2.zarr", "v3.zarr"] {
        for entry in folder.path().join(version).read_dir().unwrap() {
            let path = entry.unwrap().path();
            if path.is_dir() {
                assert_survives(&path.to_string_lossy(), &load(&path), 400);
                arrays += 1;
            }
        }
    }
    assert_eq!(arrays, 30);
}
