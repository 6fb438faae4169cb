//! Samples as lines of JSON.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use crate::{Column, Fetched, Schema};
use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Map, Value};
use tensormill_core::text;
use tensormill_files::write_atomically;

use super::json;
use super::{SampleField, Samples};

/// Fields that are not `known` get the type that their values have in common.
pub fn read(bytes: &[u8], known: &Schema) -> Result<Samples<'static>> {
    let text = text::decode(bytes).map_err(anyhow::Error::msg)?;
    let (mut lines, mut columns) = (Vec::new(), BTreeMap::<String, (Vec<_>, Vec<_>)>::new());
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        for (name, value) in parse(line).with_context(|| format!("line {number}"))? {
            let (positions, values) = columns.entry(name).or_default();
            positions.push(lines.len());
            values.push(value);
        }
        lines.push(number);
    }
    let field = |(name, (positions, values)): (String, (Vec<usize>, Vec<Value>))| {
        let field_type = known.get(&name).cloned().unwrap_or_else(|| json::common_type(&values));
        let cell = |(&at, value): (&usize, &Value)| {
            let place = || format!("line {}: field '{name}' is {field_type}", lines[at]);
            json::to_cell(value, &field_type).map_err(|cause| anyhow!("{}, but {cause}", place()))
        };
        let column = Column::Cells(positions.iter().zip(&values).map(cell).collect::<Result<_>>()?);
        Ok(SampleField { name, field_type: Some(field_type), positions, column })
    };
    Ok(Samples {
        count: lines.len(),
        fields: columns.into_iter().map(field).collect::<Result<_>>()?,
    })
}

fn parse(line: &str) -> Result<Map<String, Value>> {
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

pub fn write(path: &Path, fetched: &Fetched) -> tensormill_core::Result<()> {
    write_atomically(path, |out| {
        for sample in 0..fetched.indexes().len() {
            out.write_all(b"{")?;
            for (at, (name, _, cells)) in fetched.fields().enumerate() {
                write!(out, "{}{}:", if at == 0 { "" } else { "," }, Value::from(name))?;
                json::write(&cells[sample], out)?;
            }
            out.write_all(b"}\n")?;
        }
        Ok(())
    })
}
