//! Every array reads as zarr-python or NumPy reads it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use tensormill_testing::{fixture, pusht, python};

use crate::stores::open_path;

/// What Python finds in an array.
#[derive(Deserialize)]
#[serde(untagged)]
enum Expected {
    Real { dtype: String, shape: Vec<usize>, bytes: PathBuf },
    Other { kind: String },
}

/// Compares all arrays of these stores, whole and in part, and counts those of real numbers.
fn compare(stores: &[PathBuf]) -> usize {
    let folder = tempfile::tempdir().unwrap();
    let args = stores.iter().map(PathBuf::as_path);
    let json =
        python(include_str!("python/read_stores.py"), [folder.path()].into_iter().chain(args));
    let found: Vec<BTreeMap<String, Expected>> = serde_json::from_str(&json).unwrap();
    let mut compared = 0;
    for (store, arrays) in stores.iter().zip(found) {
        let dataset = open_path(store);
        if let Ok(dataset) = &dataset {
            let count = dataset.fields().count() + dataset.unreadable_fields().count();
            assert_eq!(count, arrays.len(), "{store:?}");
        }
        for (name, expected) in arrays {
            let field = dataset.clone().and_then(|dataset| dataset.field(&name).cloned());
            let (dtype, shape, bytes) = match expected {
                Expected::Real { dtype, shape, bytes } => (dtype, shape, bytes),
                Expected::Other { kind } => {
                    let message = field.unwrap_err().to_string();
                    assert!(message.contains(&format!("{kind} arrays")), "{message}");
                    continue;
                }
            };
            let (field, bytes) = (field.unwrap(), std::fs::read(bytes).unwrap());
            let whole = field.read_all().unwrap();
            assert_eq!((whole.dtype().name(), whole.shape()), (&*dtype, &*shape), "{name}");
            assert!(whole.bytes() == bytes, "{name} in {store:?} differs");
            let (start, end, size) = (shape[0] / 3, shape[0] * 4 / 5, field.frame_bytes());
            let part = field.read(start as u64..end as u64).unwrap();
            assert!(part.bytes() == &bytes[start * size..end * size], "part of {name} differs");
            compared += 1;
        }
    }
    compared
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn compare_written(topic: &str) -> usize {
    let folder = tempfile::tempdir().unwrap();
    python(include_str!("python/write_stores.py"), [folder.path(), topic.as_ref()]);
    compare(&entries(folder.path()))
}

#[test]
#[ignore = "needs TENSORMILL_FIXTURES"]
fn real_data_from_other_projects_matches() {
    let folders = ["npy", "zarr/v2", "zarr/v3"].map(|name| fixture("data/formats").join(name));
    assert!(compare(&folders.map(|folder| entries(&folder)).concat()) > 200);
}

#[test]
#[ignore = "needs TENSORMILL_PYTHON"]
fn every_dtype_and_order_matches() {
    assert!(compare_written("dtypes") > 200);
}

#[test]
#[ignore = "needs TENSORMILL_PYTHON"]
fn every_codec_matches() {
    assert_eq!(compare_written("codecs"), 30);
}

#[test]
#[ignore = "needs TENSORMILL_PYTHON"]
fn every_blosc_setting_matches() {
    assert_eq!(compare_written("blosc"), 90);
}

#[test]
#[ignore = "needs TENSORMILL_FIXTURES"]
fn real_data_of_pusht_matches() {
    const SAVE: &str = "import sys, zarr
store, out = zarr.open(sys.argv[1], mode='r'), sys.argv[2]
for name, array in store['data'].arrays():
    array[25_400 if name == 'img' else 0 :].tofile(f'{out}/{name}')
print(store['meta/episode_ends'][:].tolist())";
    let folder = tempfile::tempdir().unwrap();
    let ends = python(SAVE, [&pusht(), folder.path()]);
    let dataset = open_path(&pusht()).unwrap();
    assert_eq!(dataset.episode_ends(), serde_json::from_str::<Vec<u64>>(&ends).unwrap());
    assert_eq!((dataset.frames(), dataset.fields().count()), (25_650, 5));
    for field in dataset.fields() {
        let start = if field.name() == "img" { 25_400 } else { 0 };
        let expected = std::fs::read(folder.path().join(field.name())).unwrap();
        assert!(field.read(start..25_650).unwrap().bytes() == expected, "{field:?} differs");
        assert_eq!(field.reader().absent_chunks().unwrap(), None);
    }
}
