//! Reading in ranges: the right frames, from any thread, without doing work twice.

use serde_json::json;
use tensormill_core::Field;
use tensormill_formats::open;
use zip::CompressionMethod::{Deflated, Stored};

use crate::stores::*;

/// An array of `frames` × 3 int32 that counts up in C order, stored in Fortran order.
fn fortran_npy(frames: i32) -> Vec<u8> {
    let header = format!("{{'descr': '<i4', 'fortran_order': True, 'shape': ({frames}, 3)}}");
    npy_with(&header, &int32s((0..3).flat_map(|column| (0..frames).map(move |at| at * 3 + column))))
}

fn assert_counts_up(field: &Field, start: usize, end: usize) {
    let read = field.read(start as u64..end as u64).unwrap();
    assert!(read.bytes() == int32s(start as i32 * 3..end as i32 * 3), "{start}..{end} differs");
}

#[test]
fn threads_read_any_range_at_once() {
    const FRAMES: usize = 20_000;
    let c_order = npy("<i4", &format!("({FRAMES}, 3)"), &int32s(0..FRAMES as i32 * 3));
    let npz = files([("c.npy", c_order), ("fortran.npy", fortran_npy(FRAMES as i32))]);
    let mut zarr = files([(".zarray", zarray(json!({"shape": [FRAMES, 3], "chunks": [700, 2]})))]);
    for (row, column) in (0..29).flat_map(|row| [(row, 0), (row, 1)]) {
        let firsts = (row * 700..(row + 1) * 700).map(|frame| frame * 3 + column * 2);
        zarr.insert(format!("{row}.{column}"), int32s(firsts.flat_map(|first| [first, first + 1])));
    }
    for store in [single(zipped(&npz, Stored)), single(zipped(&npz, Deflated)), zarr] {
        let dataset = open_files(store).unwrap();
        assert_eq!(dataset.frames(), FRAMES as u64);
        std::thread::scope(|scope| {
            for (seed, field) in (0..4).zip(dataset.fields().collect::<Vec<_>>().repeat(4)) {
                scope.spawn(move || {
                    let mut random = Random(seed);
                    for _ in 0..100 {
                        let start = random.below(FRAMES);
                        assert_counts_up(field, start, FRAMES.min(start + random.below(2000)));
                    }
                });
            }
        });
    }
}

/// No other test uses rayon, so the pool is unbuilt whichever of them have run.
#[test]
fn reading_leaves_the_global_thread_pool_unbuilt() {
    let transpose = json!({"name": "transpose", "configuration": {"order": [0, 1]}});
    let round = json!({"name": "numcodecs.bitround", "configuration": {"keepbits": 31}});
    let sharded = sharded_store(json!([round, transpose, "bytes"]), &int32s(0..8), [0, 16, 16, 16]);
    for (store, name) in [(episode_store(), "state"), (sharded, "store")] {
        let dataset = open_files(store).unwrap();
        assert_eq!(dataset.field(name).unwrap().read_all().unwrap().bytes(), int32s(0..8));
    }
    assert_eq!(rayon_core::current_thread_index(), None);
    rayon_core::ThreadPoolBuilder::new().num_threads(1).build_global().unwrap();
    // A worker of a pool can open arrays too.
    rayon_core::scope(|_| open_files(episode_store()).unwrap());
}

#[test]
fn a_fortran_array_larger_than_a_chunk_reads_in_ranges() {
    let dataset = open_files(single(fortran_npy(3_000_000))).unwrap();
    let field = dataset.field("store").unwrap();
    let chunk = field.reader().chunk_frames() as usize;
    assert!(chunk < 3_000_000);
    assert_counts_up(field, chunk - 10, chunk + 10);
    assert_counts_up(field, 0, 3_000_000);
}

#[test]
fn deflated_members_read_in_turns_are_inflated_once() {
    let mut random = Random(1);
    let data: Vec<u8> = (0..1_000_000).map(|_| random.below(64) as u8).collect();
    let array = npy("|u1", "(100, 10000)", &data);
    let npz = zipped(&files([("a.npy", array.clone()), ("b.npy", array)]), Deflated);
    let (stored, source) = (npz.len(), Metered::new(single(npz)));
    let dataset = open("store", source.clone()).unwrap();
    for (frame, expected) in (0..).zip(data.chunks(10_000)) {
        for name in ["a", "b"] {
            assert!(
                dataset.field(name).unwrap().read(frame..frame + 1).unwrap().bytes() == expected
            );
        }
    }
    assert!(source.bytes_read.lock().unwrap()[""] < 2 * stored);
}

#[test]
fn a_chunk_read_frame_by_frame_is_fetched_once() {
    let source = Metered::new(episode_store());
    let dataset = open("store", source.clone()).unwrap();
    for frame in 0..2 {
        dataset.field("state").unwrap().read(frame..frame + 1).unwrap();
    }
    assert_eq!(source.bytes_read.lock().unwrap()["data/state/0.0"], 16);
}
