//! What is written can be read by NumPy and the safetensors package.

use std::io::{self, Cursor};

use tensormill_core::DType::{self, *};
use tensormill_formats::ArrayFormat::{self, Npz, Safetensors};
use tensormill_formats::{ArrayHeader, write_arrays};
use tensormill_testing::python;

fn header(name: &str, dtype: DType, shape: &[u64]) -> ArrayHeader {
    ArrayHeader { name: name.into(), dtype, shape: shape.into() }
}

fn written(format: ArrayFormat, arrays: &[(ArrayHeader, Vec<u8>)]) -> io::Result<Vec<u8>> {
    let mut out = Cursor::new(Vec::new());
    let arrays = arrays.iter().map(|(header, bytes)| (header.clone(), &bytes[..]));
    write_arrays(format, arrays.collect(), &mut out)?;
    Ok(out.into_inner())
}

#[test]
#[ignore = "needs TENSORMILL_PYTHON"]
fn python_reads_every_dtype_and_shape() {
    const LOAD: &str = "import json, sys, ml_dtypes, numpy, safetensors.numpy
path = sys.argv[1]
arrays = (numpy.load if path.endswith('npz') else safetensors.numpy.load_file)(path)
print(json.dumps([[name, a.dtype.name, a.shape, list(a.tobytes())] for name, a in arrays.items()]))";
    let integers = [Bool, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64];
    let folder = tempfile::tempdir().unwrap();
    for (extension, floats) in [
        ("npz", &[Float16, Float32, Float64][..]),
        ("safetensors", &[Float16, BFloat16, Float32, Float64]),
    ] {
        let (mut arrays, mut expected) = (Vec::new(), Vec::new());
        for &dtype in integers.iter().chain(floats) {
            for shape in [&[][..], &[3], &[0, 2], &[3, 1, 5]] {
                let name = format!("obs/é {dtype} {shape:?}");
                let len = shape.iter().product::<u64>() as u8 * dtype.size() as u8;
                let bytes: Vec<u8> =
                    (0..len).map(|at| if dtype == Bool { at % 2 } else { at }).collect();
                arrays.push((header(&name, dtype, shape), bytes.clone()));
                expected.push((name, dtype.to_string(), shape.to_vec(), bytes));
            }
        }
        let path = folder.path().join("out").with_extension(extension);
        let format = ArrayFormat::from_extension(extension).unwrap();
        std::fs::write(&path, written(format, &arrays).unwrap()).unwrap();
        let mut loaded: Vec<(String, String, Vec<u64>, Vec<u8>)> =
            serde_json::from_str(&python(LOAD, [&path])).unwrap();
        loaded.sort();
        expected.sort();
        assert_eq!(loaded, expected);
    }
}

#[test]
fn safetensors_are_aligned() {
    let arrays = [(header("a", UInt8, &[1]), vec![9]), (header("b", Int16, &[]), vec![1, 2])];
    let json = concat!(
        r#"{"a":{"dtype":"U8","shape":[1],"data_offsets":[2,3]},"#,
        r#""b":{"dtype":"I16","shape":[],"data_offsets":[0,2]}}       "#
    );
    let expected = [&112u64.to_le_bytes(), json.as_bytes(), &[1, 2, 9]].concat();
    assert_eq!(written(Safetensors, &arrays).unwrap(), expected);
}

#[test]
fn an_npz_is_dated_1980() {
    let npz = written(Npz, &[(header("a", UInt8, &[1]), vec![9])]).unwrap();
    assert_eq!(npz[10..14], [0, 0, 0x21, 0]);
}

#[test]
fn wrong_arrays_are_refused_by_name() {
    let array = |dtype, len| (header("a", dtype, &[2]), vec![0; len]);
    let error = |format, arrays: &[_]| written(format, arrays).unwrap_err().to_string();
    assert_eq!(
        error(Npz, &[array(BFloat16, 4)]),
        "array 'a': npz cannot hold bfloat16; write .safetensors instead"
    );
    for format in [Npz, Safetensors] {
        for len in [3, 5] {
            let message = error(format, &[array(Int16, len)]);
            assert_eq!(message, "array 'a': its data is not the 4 bytes of its shape");
        }
        let message = error(format, &[array(Int8, 2), array(Int8, 2)]);
        assert_eq!(message, "array 'a': another array has the same name");
    }
}
