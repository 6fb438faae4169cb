//! From an operator to the kernels that carry it out.

mod defaults;

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::names;

/// What decides how a kernel's shapes become axes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Matmul,
    Attention,
    Collective,
    Elementwise,
    Norm,
    Embedding,
    Other,
}

/// One of TensorCast's `operator_mappings`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Entry {
    kernel_type: Option<String>,
    alternate_kernel_types: Vec<String>,
    tc_input_count: Option<usize>,
    zero_cost: bool,
    composite: bool,
    sub_kernels: Vec<String>,
}

/// Kernels, of which any one would do.
pub struct Target {
    /// The likeliest first.
    pub kernels: Vec<String>,
    /// Whether anything is known of it but its own name.
    pub is_mapped: bool,
    /// How many inputs are compared, if not all.
    pub input_count: Option<usize>,
}

pub enum Route {
    ZeroCost,
    Single(Target),
    Composite(Vec<Target>),
}

pub struct Mapping {
    entries: BTreeMap<String, Entry>,
    synonyms: Vec<(Kind, Vec<&'static str>)>,
    /// Each name's place among those.
    places: BTreeMap<&'static str, usize>,
}

impl Mapping {
    pub fn new(entries: BTreeMap<String, Entry>) -> Self {
        let entries = entries.into_iter().map(|(name, entry)| (names::overload(&name), entry));
        let (synonyms, mut places) = (Vec::from_iter(defaults::synonyms()), BTreeMap::new());
        for (place, (_, names)) in synonyms.iter().enumerate() {
            places.extend(names.iter().map(|&name| (name, place)));
        }
        Self { entries: entries.collect(), synonyms, places }
    }

    pub fn kind(&self, kernel: &str) -> Kind {
        self.places.get(kernel).map_or(Kind::Other, |&place| self.synonyms[place].0)
    }

    pub fn route(&self, operator: &str) -> Route {
        let own = names::operator(operator);
        let Some(entry) = self.entry(&names::overload(operator), &own) else {
            if defaults::is_zero_cost(&own) {
                return Route::ZeroCost;
            }
            let others = self.synonyms_of(&own).iter().filter(|&&name| name != own);
            let kernels = [own.clone()].into_iter().chain(others.map(|&name| name.into()));
            let is_mapped = self.places.contains_key(own.as_str());
            return Route::Single(Target {
                kernels: kernels.collect(),
                is_mapped,
                input_count: None,
            });
        };
        let target = |named: Vec<&String>| {
            let mut kernels = Vec::from_iter(named.into_iter().map(|name| names::operator(name)));
            let plain = kernels.first().and_then(|first| self.synonyms_of(first).first());
            kernels.extend(plain.map(|&name| name.into()));
            Target { kernels, is_mapped: true, input_count: entry.tc_input_count }
        };
        if entry.zero_cost {
            Route::ZeroCost
        } else if entry.composite && !entry.sub_kernels.is_empty() {
            Route::Composite(entry.sub_kernels.iter().map(|name| target(vec![name])).collect())
        } else {
            let named = entry.kernel_type.iter().chain(&entry.alternate_kernel_types);
            Route::Single(target(named.chain([&own]).collect()))
        }
    }

    /// A name without an overload, as a trace has it, takes its default's entry or else any one's.
    fn entry(&self, overload: &str, operator: &str) -> Option<&Entry> {
        if self.entries.is_empty() {
            return None;
        }
        let exact = self.entries.get(overload).or_else(|| self.entries.get(operator));
        exact.or_else(|| {
            let prefix = format!("{overload}.");
            let next = self.entries.range(prefix.clone()..).next();
            let any = next.filter(|(name, _)| name.starts_with(&prefix)).map(|(_, entry)| entry);
            self.entries.get(&format!("{prefix}default")).or(any)
        })
    }

    fn synonyms_of(&self, name: &str) -> &[&'static str] {
        self.places.get(name).map_or(&[], |&place| &self.synonyms[place].1)
    }
}
