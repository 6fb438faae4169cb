//! Samples as lines of JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use crate::store::{floats, integers};
use crate::{Cell, Column, Fetched, FieldType, Schema};
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Map, Value};
use tensormill_core::text;
use tensormill_files::{At, write_atomically};

use super::json::{self, CommonType};
use super::parts::Parts;
use super::{PART_BYTES, PART_CELLS, Part, SampleField, check_room, lines};

/// What the parser and the cell take for one value, at the most.
const VALUE_BYTES: usize = 160;
const CHANGED: &str = "the file has changed while it was read";

/// Counts the samples, and checks them. Fields that are not `known` get the type that their values
/// have in common, and `open` ones become floats unless all their values are integers.
pub fn scan(
    file: &File,
    known: &Schema,
    open: &BTreeSet<String>,
) -> Result<(usize, BTreeMap<String, SampleField>)> {
    let (mut count, mut fields) = (0, BTreeMap::<String, (usize, CommonType)>::new());
    lines::for_each(file, |line| {
        for (name, value) in parse(line)? {
            let (is_open, known) = (open.contains(&name), known.get(&name));
            if let Some(field_type) = known {
                to_cell(&name, &value, &if is_open { floats() } else { field_type.clone() })?;
            }
            let (samples, common) = fields.entry(name).or_default();
            *samples += 1;
            if is_open || known.is_none() {
                common.add(&value);
            }
        }
        count += 1;
        Ok(())
    })?;
    let describe = |(name, (count, common)): (String, (usize, CommonType))| {
        let field_type = match open.contains(&name) && common.get() != integers() {
            true => floats(),
            false => known.get(&name).cloned().unwrap_or_else(|| common.get()),
        };
        (name, SampleField { field_type: Some(field_type), count })
    };
    Ok((count, fields.into_iter().map(describe).collect()))
}

pub fn for_each_part(
    file: &File,
    count: usize,
    fields: &BTreeMap<String, SampleField>,
    visit: &mut dyn FnMut(Part) -> Result<()>,
) -> Result<()> {
    let (mut part, mut position, mut bytes, mut cells) = (Part::new(), 0, 0, 0);
    lines::for_each(file, |line| {
        ensure!(position < count, CHANGED);
        for (name, value) in parse(line)? {
            let field_type = fields.get(&name).and_then(|it| it.field_type.as_ref());
            let cell = to_cell(&name, &value, field_type.context(CHANGED)?)?;
            (bytes, cells) = (bytes + cell.stored().len(), cells + 1);
            let empty = || (Vec::new(), Column::Cells(Vec::new()));
            if let (positions, Column::Cells(column)) = part.entry(name).or_insert_with(empty) {
                positions.push(position);
                column.push(cell);
            }
        }
        position += 1;
        if position < count && (bytes >= PART_BYTES || cells >= PART_CELLS) {
            (bytes, cells) = (0, 0);
            visit(std::mem::take(&mut part))?;
        }
        Ok(())
    })?;
    ensure!(position == count, CHANGED);
    visit(part)
}

fn to_cell(name: &str, value: &Value, field_type: &FieldType) -> Result<Cell> {
    json::to_cell(value, field_type)
        .map_err(|cause| anyhow!("field '{name}' is {field_type}, but {cause}"))
}

fn parse(line: &str) -> Result<Map<String, Value>> {
    let values = line.bytes().filter(|byte| matches!(byte, b',' | b'[' | b':')).count();
    check_room(line.len().saturating_mul(4).saturating_add(values.saturating_mul(VALUE_BYTES)))?;
    let value = serde_json::from_str(line).map_err(|error| {
        let cause = error.to_string().replace(" at line 1 column", " at column");
        let rest = line.get(error.column().saturating_sub(1)..).unwrap_or_default();
        match ["NaN", "Infinity"].into_iter().find(|name| rest.starts_with(name)) {
            Some(name) => {
                anyhow!("{name} is not JSON; put it in quotes, and give its field a --type")
            }
            None => anyhow!("{cause}; each line must be one whole JSON object"),
        }
    })?;
    match (value, oversized_integer(line)) {
        (Value::Object(sample), None) => Ok(sample),
        (Value::Object(_), Some(number)) => {
            bail!("{} does not fit 64 bits; put it in quotes", text::shortened(number))
        }
        _ => bail!("it is not a JSON object"),
    }
}

/// An integer that is too large for the parser, which would silently round it to a float.
fn oversized_integer(json: &str) -> Option<&str> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let ends_number = |c: char| {
        is_quoted ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        is_quoted || !matches!(c, '0'..='9' | '-' | '+' | '.' | 'e' | 'E')
    };
    json.split(ends_number)
        .filter(|it| it.len() > 18 && !it.contains(['.', 'e', 'E']))
        .find(|it| it.parse::<i64>().is_err() && it.parse::<u64>().is_err())
}

pub fn write(path: &Path, parts: &Parts<'_>) -> tensormill_core::Result<()> {
    let mut failure = None;
    let written = write_atomically(path, |out| {
        let outcome = parts.for_each(&parts.fields(), |part| write_part(&part, out).at(path));
        outcome.map_err(|error| io::Error::other(failure.insert(error).clone()))
    });
    failure.map_or(written, Err)
}

fn write_part(part: &Fetched, out: &mut impl Write) -> io::Result<()> {
    for sample in 0..part.indexes().len() {
        out.write_all(b"{")?;
        for (at, (name, _, cells)) in part.fields().enumerate() {
            write!(out, "{}{}:", if at == 0 { "" } else { "," }, Value::from(name))?;
            json::write(&cells[sample], out)?;
        }
        out.write_all(b"}\n")?;
    }
    Ok(())
}
