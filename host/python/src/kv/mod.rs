//! Ragged batches in a key-value store.

mod claim;
mod convert;
mod fetched;
mod meta;
mod nested;
mod store;

#[pyo3::pymodule(submodule, name = "kv")]
pub mod module {
    use pyo3::prelude::*;
    use tensormill::kv::FieldType;

    use crate::errors::OrRaise;

    #[pymodule_export]
    use super::{claim::Claim, fetched::Fetched, meta::BatchMeta, store::Store};

    /// A field's type as a schema spells it.
    #[pyfunction]
    fn spell(field_type: &str) -> PyResult<String> {
        field_type.parse::<FieldType>().map(String::from).or_raise()
    }
}
