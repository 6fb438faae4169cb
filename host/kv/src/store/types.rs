//! The types of a partition's fields, among them the ones that were only guessed.
//!
//! The reward `0`, in Python or JSON, may be followed by `0.5`. So a field of such plain integers
//! is **open**: it is `int64[]` until a float arrives, and then `float64[]`. A store's schema only
//! ever gains entries, so two more beside the field's own say this, under names that no field can
//! have. The store then refuses a rival's other choice, as it would for any type.

use std::collections::BTreeSet;

use tensormill_core::{DType, Error, Result, TensorView};

use crate::{Cell, FieldType, Scalar, Schema};

/// After a field's name: its type was guessed from plain integers.
const GUESSED: &str = "\0guessed";
/// After a field's name: the type that it has from now on.
const SETTLED: &str = "\0settled";

/// A schema as a backend keeps it.
#[derive(Clone, Default)]
pub struct Types(pub Schema);

pub fn integers() -> FieldType {
    FieldType::dense(DType::Int64, &[])
}

pub fn floats() -> FieldType {
    FieldType::dense(DType::Float64, &[])
}

impl Types {
    /// Each field's type as users see it.
    pub fn schema(&self) -> Schema {
        let fields = self.0.keys().filter(|name| !name.contains('\0'));
        fields.filter_map(|name| Some((name.clone(), self.get(name)?.clone()))).collect()
    }

    pub fn get(&self, name: &str) -> Option<&FieldType> {
        self.0.get(&format!("{name}{SETTLED}")).or(self.0.get(name))
    }

    /// The fields that are integers so far, and would take a float.
    pub fn open(&self) -> BTreeSet<String> {
        let guessed = self.0.keys().filter_map(|name| name.strip_suffix(GUESSED));
        let is_open = |name: &&str| !self.0.contains_key(&format!("{name}{SETTLED}"));
        guessed.filter(is_open).map(String::from).collect()
    }

    /// Whether a field may hold both integers and floats.
    pub fn was_guessed(&self, name: &str) -> bool {
        self.0.contains_key(&format!("{name}{GUESSED}"))
    }

    /// The entry that makes a new field open.
    pub fn guess(name: &str) -> (String, FieldType) {
        (format!("{name}{GUESSED}"), integers())
    }

    /// The entry that gives a field a type. It conflicts with the stored ones unless that may be.
    pub fn entry(&self, name: &str, field_type: &FieldType) -> (String, FieldType) {
        let may_settle = self.was_guessed(name) && [integers(), floats()].contains(field_type);
        (format!("{name}{}", if may_settle { SETTLED } else { "" }), field_type.clone())
    }
}

fn scalar(cell: &Cell) -> Option<Scalar> {
    let dtype = cell.dtype().filter(|&dtype| dtype != DType::Bool && cell.axes().len() == 0)?;
    Some(Scalar::read(dtype, cell.payload()))
}

pub fn has_a_float(cells: &[Cell]) -> bool {
    cells.iter().any(|cell| matches!(scalar(cell), Some(Scalar::Float(_))))
}

/// Whether float64 holds each of the integers among these cells.
pub fn fit_floats(cells: &[Cell]) -> bool {
    let is_exact = |it| !matches!(it, Scalar::Int(whole) if whole.unsigned_abs() > 1 << 53);
    cells.iter().filter_map(scalar).all(is_exact)
}

/// The same numbers as float64. Other cells stay, for the field's type to refuse.
pub fn as_floats(name: &str, cells: &[Cell]) -> Result<Vec<Cell>> {
    if !fit_floats(cells) {
        let cause = "is float64[], which cannot hold an integer above 2^53";
        return Err(Error::usage(format!("field '{name}' {cause}")));
    }
    let convert = |cell: &Cell| {
        let float = match scalar(cell).filter(|_| cell.dtype() != Some(DType::Float64)) {
            Some(Scalar::Int(whole)) => whole as f64,
            Some(Scalar::Float(float)) => float,
            None => return Ok(cell.clone()),
        };
        let (dtype, bytes) = (DType::Float64, &float.to_le_bytes());
        Cell::tensor(&TensorView { dtype, shape: Vec::new(), bytes })
    };
    cells.iter().map(convert).collect()
}
