//! Putting batches in a store.

use std::collections::{BTreeMap, HashSet};

use crate::{
    BackendMeta, BatchMeta, Cell, Column, ColumnMeta, FieldType, Keys, Parts, Schema, check_name,
};
use tensormill_core::{Error, Result, TensorView, text};

use super::Store;
use super::types::{self, Types};
use crate::merger::{lengths, own_type};

/// One field of a put, checked and cut into cells.
struct Part {
    field_type: FieldType,
    keys: Keys,
    cells: Vec<Cell>,
    lengths: Vec<u64>,
}

/// What a put does to the types of its fields.
pub(crate) struct Typing<'a> {
    /// The partition's types.
    pub stored: &'a Types,
    pub declared: &'a Schema,
    /// The fields whose values were plain numbers, with no type of their own.
    pub plain: &'a [&'a str],
}

/// A put that has been checked and cut into cells.
pub(crate) struct Prepared<'a> {
    /// The entries for the backend's schema.
    pub schema: Schema,
    parts: BTreeMap<&'a str, Part>,
}

impl Prepared<'_> {
    pub fn cells(&self) -> Vec<(&str, Cell)> {
        self.parts.values().flat_map(|it| it.keys.iter().zip(it.cells.iter().cloned())).collect()
    }
}

impl Store {
    /// Gives fields their types before any is put. A field keeps its type until the partition is cleared.
    pub fn declare(&self, schema: &Schema) -> Result<()> {
        self.put_fields(schema, []).map(drop)
    }

    /// Stores these fields of these samples, wholly or not at all, over any that were there.
    ///
    /// A field that has no type yet takes the one that its column's form stands for.
    pub fn put<'a>(
        &self,
        indexes: &[u64],
        columns: impl IntoIterator<Item = (&'a str, Column<TensorView<'a>>)>,
    ) -> Result<BatchMeta> {
        let fields = columns.into_iter().map(|(name, column)| (name, indexes, column));
        let columns = self.put_fields(&Schema::new(), fields)?;
        Ok(BatchMeta { partition: self.partition.clone(), indexes: indexes.into(), columns })
    }

    /// Like [`declare`](Self::declare) and [`put`](Self::put) in one, with samples for each field.
    pub fn put_fields<'a, 'b>(
        &self,
        declared: &Schema,
        fields: impl IntoIterator<Item = (&'a str, &'b [u64], Column<TensorView<'a>>)>,
    ) -> Result<BTreeMap<String, ColumnMeta>> {
        self.put_plain(declared, &[], fields)
    }

    /// Like [`put_fields`](Self::put_fields). A new `int64[]` field among the `plain` ones becomes
    /// `float64[]` when it gets a float.
    #[doc(hidden)]
    pub fn put_plain<'a, 'b>(
        &self,
        declared: &Schema,
        plain: &[&str],
        fields: impl IntoIterator<Item = (&'a str, &'b [u64], Column<TensorView<'a>>)>,
    ) -> Result<BTreeMap<String, ColumnMeta>> {
        let prepared = self.prepare(&Typing { stored: &self.types()?, declared, plain }, fields)?;
        let mut backend = self.write(&prepared.schema, &prepared.cells())?.into_iter();
        let describe = |(name, Part { field_type, lengths, .. }): (&str, Part)| {
            let backend = backend.by_ref().take(lengths.len()).collect();
            (name.into(), ColumnMeta { field_type, lengths, backend })
        };
        Ok(prepared.parts.into_iter().map(describe).collect())
    }

    /// Stores the parts that `parts` prepares, wholly or not at all.
    pub(crate) fn put_parts(&self, parts: Parts<'_>) -> Result<()> {
        self.backend.put_parts(&self.partition, parts)
    }

    pub(crate) fn prepare<'a, 'b>(
        &self,
        &Typing { stored, declared, plain }: &Typing<'_>,
        fields: impl IntoIterator<Item = (&'a str, &'b [u64], Column<TensorView<'a>>)>,
    ) -> Result<Prepared<'a>> {
        for (name, field_type) in declared {
            check_name("field", name).and_then(|()| field_type.check())?;
        }
        let mut schema =
            Schema::from_iter(declared.iter().map(|(name, it)| stored.entry(name, it)));
        let (open, mut parts) = (stored.open(), BTreeMap::new());
        for (name, indexes, column) in fields {
            check_distinct(indexes)?;
            let keys = self.merger.keys(&[name], indexes)?;
            let known = declared.get(name).or(stored.get(name));
            // An empty list says nothing of a type, and must not bind the puts that follow.
            let says_nothing = matches!(&column, Column::Cells(cells) if cells.is_empty());
            let mut field_type = known.cloned().map_or_else(|| own_type(name, &column), Ok)?;
            let mut cells = self.merger.split(name, column)?;
            if stored.was_guessed(name) {
                let is_open = open.contains(name) && !declared.contains_key(name);
                if is_open && types::has_a_float(&cells) {
                    field_type = types::floats();
                }
                if field_type == types::floats() {
                    cells = types::as_floats(name, &cells)?;
                }
                schema.extend([(name.into(), types::integers()), Types::guess(name)]);
                if field_type == types::floats() || !types::fit_floats(&cells) {
                    schema.extend([stored.entry(name, &field_type)]);
                }
                // A declared type that the field cannot have must still be refused.
                schema.extend(declared.get(name).map(|it| stored.entry(name, it)));
            } else if !says_nothing {
                schema.insert(name.into(), field_type.clone());
                let is_plain = known.is_none() && plain.contains(&name);
                if is_plain && field_type == types::integers() && types::fit_floats(&cells) {
                    schema.extend([Types::guess(name)]);
                }
            }
            let lengths = Self::measure(name, known, &field_type, indexes, &cells)?;
            if parts.insert(name, Part { field_type, keys, cells, lengths }).is_some() {
                return Err(Error::usage(format!("field '{name}' is given twice")));
            }
        }
        Ok(Prepared { schema, parts })
    }

    /// Each cell's length, if there is one for each sample and all are of the field's type.
    fn measure(
        name: &str,
        known: Option<&FieldType>,
        field_type: &FieldType,
        indexes: &[u64],
        cells: &[Cell],
    ) -> Result<Vec<u64>> {
        if cells.len() != indexes.len() {
            let (given, wanted) = (text::counted(cells.len() as u64, "sample"), indexes.len());
            return Err(Error::usage(format!("field '{name}' has {given}, not {wanted}")));
        }
        let lengths = lengths(name, field_type, cells, |at| format!("sample {}", indexes[at]));
        lengths.map_err(|error| match known {
            None => {
                Error::usage(format!("{error}; declare its type, as in 'float32[4,*]' or 'any'"))
            }
            Some(_) => error,
        })
    }

    /// Returns the store's metadata for each cell.
    fn write(&self, schema: &Schema, cells: &[(&str, Cell)]) -> Result<Vec<BackendMeta>> {
        let backend = self.backend.put(&self.partition, schema, cells)?;
        let backend = backend.unwrap_or_else(|| vec![None; cells.len()]);
        let (given, wanted) = (backend.len(), cells.len());
        if given != wanted {
            // No one could tell which belongs to which, so these cells must not look ready.
            let keys = Vec::from_iter(cells.iter().map(|(key, _)| *key));
            self.backend.clear(&self.partition, Some(&keys))?;
            return Err(self.fault(format!(
                "gave metadata for {given} cells, which does not match the {wanted} that were put"
            )));
        }
        Ok(backend)
    }
}

pub(crate) fn check_distinct(indexes: &[u64]) -> Result<()> {
    if indexes.is_sorted_by(|a, b| a < b) {
        return Ok(());
    }
    let mut seen = HashSet::with_capacity(indexes.len());
    match indexes.iter().find(|&index| !seen.insert(index)) {
        Some(index) => Err(Error::usage(format!("index {index} is given twice in one put"))),
        None => Ok(()),
    }
}
