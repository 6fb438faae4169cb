//! What writers note beside the arrays. All of it is optional, so what cannot be read is absent.

use std::collections::BTreeMap;

use hdf5_reader::group::Group;
use hdf5_reader::{Attribute, Datatype};
use serde_json::Value;
use tensormill_core::json;

/// An attribute, and a pointer into it if it is JSON.
type AttributePath = (&'static str, &'static str);

const FPS: [AttributePath; 3] =
    [("fps", ""), ("env_args", "/env_kwargs/control_freq"), ("env_info", "/control_freq")];
const TASK: [AttributePath; 4] = [
    ("language_instruction", ""),
    ("task", ""),
    ("ep_meta", "/lang"),
    ("problem_info", "/language_instruction"),
];

/// A group's attributes.
pub(super) struct Attributes(Vec<Attribute>);

impl Attributes {
    pub fn of(group: &Group) -> Self {
        Self(group.attributes().unwrap_or_default())
    }

    pub fn fps(&self) -> Option<f64> {
        self.find(&FPS)?.as_f64().filter(|&fps| fps > 0.0)
    }

    pub fn task(&self) -> Option<String> {
        self.find(&TASK)?.as_str().map(String::from)
    }

    pub fn samples(&self) -> Option<f64> {
        self.find(&[("num_samples", "")])?.as_f64()
    }

    pub fn is_compressed(&self) -> bool {
        let is_flag = |it: &Attribute| {
            matches!(it.datatype, Datatype::Enum { .. } | Datatype::FixedPoint { .. })
        };
        self.get("compress").is_some_and(|it| is_flag(it) && it.raw_data.iter().any(|&it| it != 0))
    }

    pub fn get(&self, name: &str) -> Option<&Attribute> {
        self.0.iter().find(|attribute| attribute.name == name)
    }

    fn find(&self, places: &[AttributePath]) -> Option<Value> {
        let plain = |value: &Attribute| {
            value.read_string().map(Value::from).or_else(|_| value.read_as_f64().map(Value::from))
        };
        places.iter().find_map(|&(name, pointer)| match (self.get(name)?, pointer) {
            (value, "") => plain(value).ok(),
            (value, _) => {
                json::parse(value.read_string().ok()?.as_bytes()).ok()?.pointer(pointer).cloned()
            }
        })
    }
}

/// robomimic's `mask/<split>`, which list demos by name.
pub(super) fn masks(root: &Group) -> BTreeMap<String, Vec<String>> {
    let masks = root.group("mask").and_then(|masks| masks.datasets()).into_iter().flatten();
    masks.filter_map(|mask| Some((mask.name().into(), mask.read_strings().ok()?))).collect()
}
