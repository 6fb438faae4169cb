//! TensorCast's `op_mapping.yaml`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Outcome;

#[derive(Deserialize)]
struct File {
    operator_mappings: Option<BTreeMap<String, Entry>>,
}

/// The settings that are used. TensorCast has more.
#[derive(Deserialize, Serialize)]
struct Entry {
    kernel_type: Option<String>,
    alternate_kernel_types: Option<Vec<String>>,
    tc_input_count: Option<u32>,
    zero_cost: Option<bool>,
    composite: Option<bool>,
    sub_kernels: Option<Vec<String>>,
}

pub fn is_mapping(name: &str) -> bool {
    [".yaml", ".yml"].iter().any(|ending| name.to_lowercase().ends_with(ending))
}

/// Each operator's entry, with only what it sets.
pub fn mappings(bytes: &[u8]) -> Outcome<Map<String, Value>> {
    let file: File = serde_saphyr::from_str(&super::decode(bytes)?).map_err(|error| {
        // The message's later lines only draw the place of the error.
        error
            .to_string()
            .lines()
            .next()
            .unwrap_or_default()
            .trim_start_matches("error: ")
            .to_owned()
    })?;
    let entries = file.operator_mappings.ok_or("it has no `operator_mappings`")?;
    let plain = |(operator, entry): (String, Entry)| {
        let mut entry = serde_json::to_value(entry).map_err(|error| error.to_string())?;
        entry.as_object_mut().into_iter().for_each(|it| it.retain(|_, value| !value.is_null()));
        Ok((operator, entry))
    };
    entries.into_iter().map(plain).collect()
}
