//! Files of samples that take many parts.

use std::fs;

use tensormill::kv::{Fetched, Padding, SampleFormat, Schema, Side};

use super::*;

#[test]
fn safetensors_hold_what_one_merge_gives() {
    let folder = tempfile::tempdir().unwrap();
    let (path, source, indexes) = (folder.path().join("all"), memory(), Vec::from_iter(0..9000));
    let deep = |&at: &u64| cell(&[2, at as usize % 3], &[at, at + 1, 7, 8][..at as usize % 3 * 2]);
    let mixed = |&at: &u64| if at < 8999 { Cell::text(&at.to_string()) } else { Cell::bytes(b"") };
    source.declare(&Schema::from([("deep".into(), "uint64[2,*]".parse().unwrap())])).unwrap();
    let [deep, mixed] = [deep, mixed].map(|make| Column::Cells(indexes.iter().map(make).collect()));
    put(&source, &indexes, &[("deep", &deep), ("mixed", &mixed), ("at", &scalars(&indexes))])
        .unwrap();

    let copied = |pad: &dyn Fn(Fetched) -> Result<Fetched>| {
        let (format, target) = (SampleFormat::Safetensors, memory());
        format.write(&path, &source, (&indexes, None), pad).unwrap();
        format.open(&path, &Schema::new(), None).unwrap().put(&target, None, 0).unwrap();
        target.get(&indexes, None).unwrap()
    };
    assert!(copied(&Ok) == source.get(&indexes, None).unwrap());
    let pad = |it: Fetched| Ok(it.pad_all(Padding::new(Side::Left)));
    let whole = pad(source.fetch(&indexes, None).unwrap()).unwrap().merge().unwrap();
    let (Column::Padded { values, mask }, padded) = (whole["deep"].clone(), copied(&pad)) else {
        panic!("it is not padded")
    };
    assert!(padded["deep"] == Column::Dense(values) && padded["deep.mask"] == Column::Dense(mask));
}

#[test]
fn a_put_that_fails_in_a_late_part_stores_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (path, lines) = (folder.path().join("in"), "{\"reward\": 1}\n".repeat(40_000));
    let store = Store::open(folder.path().join("kv"), &Host::new()).unwrap();
    fs::write(&path, &lines).unwrap();
    let samples = SampleFormat::Jsonl.open(&path, &Schema::new(), Some(&store)).unwrap();
    fs::write(&path, lines + "{}").unwrap();
    assert_fails(samples.put(&store, None, 0), "the file has changed while it was read");
    assert!(store.list().unwrap().is_empty());
}

#[test]
fn an_integer_reward_becomes_a_float_in_a_later_file() {
    let (folder, store) = (tempfile::tempdir().unwrap(), memory());
    for (start, reward) in (0..).zip(["0", "1", "0.5", "2"]) {
        let path = folder.path().join("in");
        fs::write(&path, format!("{{\"reward\": {reward}}}")).unwrap();
        let samples = SampleFormat::Jsonl.open(&path, &Schema::new(), Some(&store)).unwrap();
        let schema = samples.put(&store, None, start).unwrap();
        assert_eq!(schema["reward"].to_string(), if start < 2 { "int64[]" } else { "float64[]" });
    }
    assert_eq!(get(&store, &[0, 1, 2, 3], "reward"), scalars(&[0.0, 1.0, 0.5, 2.0]));
}
