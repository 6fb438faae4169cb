//! Which of a source's tables a model's calls go to.

use std::collections::BTreeSet;

use tensormill_core::{Error, Result};

use super::Planned;
use crate::{Table, devices};

/// The type of a source's products if they have only one, for a model that names none.
pub fn usual_dtype(tables: &[Table]) -> String {
    let products = tables.iter().filter(|table| table.axes.iter().any(|axis| axis == "k"));
    let dtypes = BTreeSet::from_iter(products.filter_map(|table| table.text("dtype")));
    dtypes.first().filter(|_| dtypes.len() == 1).unwrap_or(&"bfloat16").to_string()
}

/// Refuses keys that no table has, and keys under which a model's price would mix two devices.
pub fn check_keys(tables: &[Table], keys: &[(String, String)]) -> Result<()> {
    if let Some((name, value)) = keys.iter().find(|key| !tables.iter().any(|it| has(it, key))) {
        let known = BTreeSet::from_iter(tables.iter().filter_map(|table| table.text(name)));
        let hint = Vec::from_iter(known).join(", ");
        let hint = if hint.is_empty() { hint } else { format!("; the source has {hint}") };
        return Err(Error::usage(format!("no table has {name}={value}{hint}")));
    }
    check_one_device(tables, keys).map_err(Error::usage)
}

fn has(table: &Table, (name, value): &(String, String)) -> bool {
    table.has_key(name, value)
}

/// Gives each call the keys that one of its operator's tables has. So `framework=VLLM` chooses among
/// the products, and leaves the collectives to NCCL's tables. A device holds for every call.
pub fn choose(calls: &mut [Planned], tables: &[Table], keys: &[(String, String)]) {
    for Planned { call, row, .. } in calls {
        let own = || tables.iter().filter(|table| table.operator == row.operator);
        let mut chosen = Vec::from_iter(
            keys.iter()
                .filter(|key| {
                    let is_named = || own().any(|table| table.text(&key.0).is_some());
                    let is_binding = devices::is_key(&key.0)
                        && (!call.inputs.is_empty() || own().any(|it| it.device().is_some()));
                    is_binding
                        || own().any(|it| has(it, key))
                        || key.0.ends_with("dtype") && is_named()
                })
                .cloned(),
        );
        // Vidur times each layout of the devices, and an engine fills one node before the next.
        let per_node =
            own().filter_map(|it| it.text("topology")?.strip_prefix("per-node-")?.parse().ok());
        let fullest = per_node.filter(|&it: &u32| Some(it.into()) <= row.value("devices")).max();
        let fullest = fullest.filter(|_| keys.iter().all(|(name, _)| name != "topology"));
        chosen.extend(fullest.map(|count| ("topology".into(), format!("per-node-{count}"))));
        for call in [call, row] {
            call.keys.retain(|own| chosen.iter().all(|key| key.0 != own.0));
            call.keys.extend(chosen.iter().cloned());
        }
    }
}

/// A sum over the tables of two devices would be the price on neither.
fn check_one_device(tables: &[Table], keys: &[(String, String)]) -> Result<(), String> {
    let asked = keys.iter().find(|(name, _)| devices::is_key(name));
    let named = tables.iter().flat_map(|table| &table.keys).filter(|it| devices::is_key(&it.0));
    let named = named.filter(|it| asked.is_none_or(|asked| devices::is_named(&it.1, &asked.1)));
    let mut named = Vec::from_iter(BTreeSet::from_iter(named));
    let all = named.clone();
    named.retain(|a| !all.iter().any(|b| a.1.len() < b.1.len() && devices::is_named(&b.1, &a.1)));
    if named.len() < 2 || asked.is_some_and(|asked| all.contains(&asked)) {
        return Ok(());
    }
    let choices = Vec::from_iter(named.iter().map(|(name, value)| format!("{name}={value}")));
    Err(format!("the source has several devices; choose with {}", choices.join(", ")))
}
