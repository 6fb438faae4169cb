//! `tensormill kv put`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::{Map, json};
use tensormill::front::text::{counted, suggest};
use tensormill::kv::{FieldType, SampleField, Samples, Schema};
use tensormill::{Error, Host};

use super::{Indexes, PartitionOptions, format_of};
use crate::terminal::Terminal;

#[derive(Args)]
pub struct Put {
    #[command(flatten)]
    place: PartitionOptions,
    /// JSON objects, a line for each sample, or tensors with the samples on their first axis
    #[arg(value_name = "FILE.jsonl|FILE.safetensors")]
    file: PathBuf,
    /// The first sample's index, from which the others count up
    #[arg(long, value_name = "N", default_value_t = 0)]
    start: u64,
    /// Each sample's index, such as 2,0,1 or 256:512
    #[arg(long, value_name = "LIST", conflicts_with = "start")]
    indexes: Option<Indexes>,
    /// A field's type, such as 'reward=float32[]', 'ids=int32[*]' or meta=any
    #[arg(long = "type", value_name = "FIELD=TYPE", value_parser = typed_field)]
    types: Vec<(String, FieldType)>,
}

fn typed_field(text: &str) -> Result<(String, FieldType)> {
    let (name, field_type) = text.rsplit_once('=').context("it is written FIELD=TYPE")?;
    Ok((name.into(), field_type.parse()?))
}

impl Put {
    pub fn run(self, host: &Host, terminal: &Terminal) -> Result<()> {
        let (format, file) = (format_of(&self.file)?, self.file.display());
        let bytes = fs::read(&self.file).with_context(|| file.to_string())?;
        // A new store is made only once the file has proved good.
        let store = (!self.place.is_absent()).then(|| self.place.open(host)).transpose()?;
        let mut known = store.as_ref().map_or(Ok(Schema::new()), |store| store.schema())?;
        known.extend(self.types.clone());
        let Samples { count, fields, .. } = format.read(&file.to_string(), &bytes, &known)?;
        self.check_fields(count, &fields, host)?;

        let indexes = self.indexes(count)?;
        let pick =
            |field: &SampleField<'_>| Vec::from_iter(field.positions.iter().map(|&at| indexes[at]));
        let places = Vec::from_iter(fields.iter().map(pick));
        let own_types =
            fields.iter().filter_map(|it| Some((it.name.clone(), it.field_type.clone()?)));
        let declared = Schema::from_iter(own_types.chain(self.types));
        let parts =
            fields.iter().zip(&places).map(|(it, at)| (&it.name[..], &at[..], it.column.clone()));
        let store = store.map_or_else(|| self.place.open(host), Ok)?;
        let columns = store.put_fields(&declared, parts)?;

        let cells = places.iter().map(Vec::len).sum::<usize>();
        let types = Map::from_iter(
            columns.into_iter().map(|(name, it)| (name, json!({ "type": it.field_type }))),
        );
        terminal.report(&json!({ "samples": count, "cells": cells, "fields": types }), || {
            let [count, fields] = [count, types.len()].map(|count| count as u64);
            format!("Put {} with {}", counted(count, "sample"), counted(fields, "field"))
        })
    }

    fn indexes(&self, count: usize) -> Result<Vec<u64>> {
        let indexes = self.indexes.clone().map(|given| given.0);
        let indexes = indexes.unwrap_or_else(|| (self.start..=u64::MAX).take(count).collect());
        let (file, samples) = (self.file.display(), counted(count as u64, "sample"));
        ensure!(
            indexes.len() == count,
            "{file}: it has {samples}, but {} are indexed",
            indexes.len()
        );
        Ok(indexes)
    }

    fn check_fields(&self, count: usize, fields: &[SampleField<'_>], host: &Host) -> Result<()> {
        let (file, names) = (self.file.display(), || fields.iter().map(|field| &field.name[..]));
        if count == 0 {
            return Ok(host.warn_or_refuse(Error::file(file, "it has no samples"))?);
        }
        for (name, _) in &self.types {
            let hint = suggest(name, names());
            ensure!(names().any(|it| it == name), "{file}: it has no field '{name}'; {hint}");
        }
        for SampleField { name, positions, .. } in
            fields.iter().filter(|it| it.positions.len() < count)
        {
            let cause = format!("only {} of the {count} samples have it", positions.len());
            host.warn_or_refuse(Error::field(&file, name, cause))?;
        }
        Ok(())
    }
}
