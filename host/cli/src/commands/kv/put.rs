//! `tensormill kv put`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde_json::{Map, json};
use tensormill::front::text::{counted, suggest};
use tensormill::kv::{FieldType, SampleFile, Schema};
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
        let (format, declared) = (format_of(&self.file)?, Schema::from_iter(self.types.clone()));
        // A new store is made only once the file has proved good.
        let store = (!self.place.is_absent()).then(|| self.place.open(host)).transpose()?;
        let samples = format.open(&self.file, &declared, store.as_ref())?;
        self.check_fields(&samples, host)?;

        let store = store.map_or_else(|| self.place.open(host), Ok)?;
        let schema = samples.put(&store, self.indexes.as_ref().map(|it| &it.0[..]), self.start)?;
        let (count, cells) = (samples.count(), samples.fields().values().map(|it| it.count));
        let cells = cells.sum::<usize>();
        let types =
            Map::from_iter(schema.into_iter().map(|(name, it)| (name, json!({ "type": it }))));
        terminal.report(&json!({ "samples": count, "cells": cells, "fields": types }), || {
            let [count, fields] = [count, types.len()].map(|count| count as u64);
            format!("Put {} with {}", counted(count, "sample"), counted(fields, "field"))
        })
    }

    fn check_fields(&self, samples: &SampleFile, host: &Host) -> Result<()> {
        let (file, count, fields) = (self.file.display(), samples.count(), samples.fields());
        let names = || fields.keys().map(String::as_str);
        if let Some(Indexes(given)) = self.indexes.as_ref().filter(|it| it.0.len() != count) {
            let (samples, given) = (counted(count as u64, "sample"), given.len());
            bail!("{file}: it has {samples}, but {given} are indexed");
        }
        if count == 0 {
            return Ok(host.warn_or_refuse(Error::file(file, "it has no samples"))?);
        }
        for (name, _) in &self.types {
            let hint = suggest(name, names());
            ensure!(names().any(|it| it == name), "{file}: it has no field '{name}'; {hint}");
        }
        for (name, field) in fields.iter().filter(|(_, field)| field.count < count) {
            let cause = format!("only {} of the {count} samples have it", field.count);
            host.warn_or_refuse(Error::field(&file, name, cause))?;
        }
        Ok(())
    }
}
