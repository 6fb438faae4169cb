//! Users in an npz, as the arrays `<id>_long`, `<id>_short` and `<id>_meta`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufReader, Cursor};
use std::path::Path;

use crate::UserState;
use tensormill_core::{DType, Error, Result, Tensor, text};
use tensormill_formats::{ArrayFormat, ArrayHeader, Npz, write_arrays};

use tensormill_files::write_atomically;
use tensormill_files::{At, folder_of, refuse_address};
use tensormill_sandbox::Sandbox;

const SUFFIXES: [&str; 3] = ["_long", "_short", "_meta"];
/// The longest vector as float64, with room for its header.
const MOST_ARRAY_BYTES: u64 = 9 * UserState::LARGEST_K as u64;

pub fn has_npz_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npz"))
}

/// The users in id order. Without a `k`, the first one's is that of all.
pub fn read(
    path: &Path,
    mut k: Option<usize>,
    skip_invalid: bool,
    host: &Sandbox,
) -> Result<Vec<UserState>> {
    let origin = path.display().to_string();
    let mut npz = Npz::open(&origin, BufReader::new(File::open(path).at(path)?))?;
    let mut unused = BTreeMap::from_iter(npz.names().iter().cloned().zip(0..));
    let mut ids = Vec::from_iter(
        unused.keys().filter_map(|name| name.strip_suffix(SUFFIXES[0])).map(String::from),
    );
    ids.sort_unstable();
    if ids.is_empty() && !unused.is_empty() {
        return Err(Error::file(origin, "it holds no users: no array's name ends in _long"));
    }

    let (mut states, mut rounded) = (Vec::new(), 0);
    for (done, id) in (0..).zip(&ids) {
        host.progress("Reading users", done, ids.len() as u64)?;
        let [long, short, meta] = SUFFIXES.map(|suffix| {
            let index = unused.remove(&format!("{id}{suffix}"));
            index.map(|index| npz.read(index, MOST_ARRAY_BYTES)).transpose()
        });
        let read = || {
            let arrays = [long?, short?, meta?];
            let state = assemble(id, &arrays, k).map_err(|cause| Error::file(&origin, cause))?;
            let is_wide =
                |vector: &&Tensor| vector.dtype().size() >= 4 && vector.dtype() != DType::Float32;
            Ok((state, arrays[..2].iter().flatten().filter(is_wide).count() as u64))
        };
        match read() {
            Ok((state, wide)) => {
                (k, rounded) = (Some(state.z_long.len()), rounded + wide);
                states.push(state);
            }
            Err(invalid) if skip_invalid => host.warn_or_refuse(invalid)?,
            Err(invalid) => return Err(invalid),
        }
    }
    if let Some(name) = unused.keys().next() {
        let arrays = text::counted(unused.len() as u64, "array");
        host.warn_or_refuse(Error::file(
            &origin,
            format!("left out {arrays} of no user, such as '{name}'"),
        ))?;
    }
    if rounded > 0 {
        let vectors = text::counted(rounded, "vector");
        let cause = format!("rounded {vectors} from float64 or another wide type to float32");
        host.warn_or_refuse(Error::file(&origin, cause))?;
    }
    Ok(states)
}

/// An absent `_short` or `_meta` stands for zeros.
fn assemble(id: &str, arrays: &[Option<Tensor>; 3], k: Option<usize>) -> Result<UserState> {
    let mut state = UserState::zeros(id, 0);
    let [long, short, meta] = arrays.each_ref().map(Option::as_ref);
    let k = k.or(long.map(|long| long.shape().iter().product())).unwrap_or(0);
    let vector = |name: &str, array: Option<&Tensor>| match array {
        None => Ok(vec![0.0; k]),
        Some(array) if array.shape() != [k] => {
            Err(state.refuse(&format!("{name} has the shape {:?}, but k = {k}", array.shape())))
        }
        Some(array) => Ok(array.to_f64().into_iter().map(|value| value as f32).collect()),
    };
    (state.z_long, state.z_short) = (vector("z_long", long)?, vector("z_short", short)?);
    state.reward_ma = match meta.map(Tensor::to_f64).as_deref() {
        None => 0.0,
        Some(&[reward_ma]) => reward_ma,
        Some(more) => return Err(state.refuse(&format!("meta has {} values, not 1", more.len()))),
    };
    UserState::check_k(k).and_then(|()| state.check(k)).map(|()| state)
}

/// Returns how many users there were.
pub fn write(path: &Path, states: Vec<UserState>) -> Result<usize> {
    let count = states.len();
    let arrays =
        states.into_iter().flat_map(|UserState { user_id, z_long, z_short, reward_ma }| {
            let array = |suffix, dtype: DType, bytes: Vec<u8>| {
                let shape = vec![(bytes.len() / dtype.size()) as u64];
                (
                    ArrayHeader { name: format!("{user_id}{suffix}"), dtype, shape },
                    Cursor::new(bytes),
                )
            };
            let bytes = |vector: Vec<f32>| vector.into_iter().flat_map(f32::to_le_bytes).collect();
            [
                array(SUFFIXES[0], DType::Float32, bytes(z_long)),
                array(SUFFIXES[1], DType::Float32, bytes(z_short)),
                array(SUFFIXES[2], DType::Float64, reward_ma.to_le_bytes().into()),
            ]
        });
    refuse_address(path)?;
    fs::create_dir_all(folder_of(path)).at(path)?;
    write_atomically(path, |out| write_arrays(ArrayFormat::Npz, arrays.collect(), out))?;
    Ok(count)
}
