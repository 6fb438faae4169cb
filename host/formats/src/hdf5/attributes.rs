//! What writers note beside the arrays. All of it is optional, so what cannot be read is absent.

use std::collections::BTreeMap;

use hdf5_pure::{AttrValue, Group};
use serde_json::Value;
use tensormill_core::json;

/// An attribute, and a pointer into it if it is JSON.
type Place = (&'static str, &'static str);

const FPS: [Place; 3] =
    [("fps", ""), ("env_args", "/env_kwargs/control_freq"), ("env_info", "/control_freq")];
const TASK: [Place; 4] = [
    ("language_instruction", ""),
    ("task", ""),
    ("ep_meta", "/lang"),
    ("problem_info", "/language_instruction"),
];

pub(super) fn fps(group: &Group) -> Option<f64> {
    find(group, &FPS)?.as_f64().filter(|&fps| fps > 0.0)
}

pub(super) fn task(group: &Group) -> Option<String> {
    find(group, &TASK)?.as_str().map(String::from)
}

fn find(group: &Group, places: &[Place]) -> Option<Value> {
    let attributes = group.attrs().ok()?;
    let plain = |value: &AttrValue| {
        let number = value.as_f64().or(value.as_i64().map(|number| number as f64));
        value.as_str().map(Value::from).or(number.map(Value::from))
    };
    places.iter().find_map(|&(name, pointer)| match (attributes.get(name)?, pointer) {
        (value, "") => plain(value),
        (value, _) => json::parse(value.as_str()?.as_bytes()).ok()?.pointer(pointer).cloned(),
    })
}

/// robomimic's `mask/<split>`, which list demos by name.
pub(super) fn splits(root: &Group, demos: &[String]) -> BTreeMap<String, Vec<u64>> {
    let numbers: BTreeMap<&String, u64> = demos.iter().zip(0..).collect();
    let splits = masks(root).map(|(split, names)| {
        let mut episodes = Vec::from_iter(names.iter().filter_map(|it| numbers.get(it).copied()));
        episodes.sort_unstable();
        (split, episodes)
    });
    splits.collect()
}

pub(super) fn masks(root: &Group) -> impl Iterator<Item = (String, Vec<String>)> {
    let masks = root.group("mask").and_then(|masks| masks.iter_datasets()).into_iter().flatten();
    masks.filter_map(|(split, names)| Some((split, names.read_string().ok()?)))
}

pub(super) fn samples(demo: &Group) -> Option<f64> {
    find(demo, &[("num_samples", "")])?.as_f64()
}
