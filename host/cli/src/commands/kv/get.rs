//! `tensormill kv get`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::{Map, json};
use tensormill::front::text::{counted, printable};
use tensormill::kv::{Fetched, Padding, SampleFormat, Scalar, Side, Wanted};
use tensormill::{Error, Host};

use super::{Indexes, PartitionOptions, chosen, format_of};
use crate::commands::refuse_to_overwrite;
use crate::terminal::Terminal;

#[derive(Args)]
pub struct Get {
    #[command(flatten)]
    place: PartitionOptions,
    /// The samples, in order, such as 2,0,1 or 0:256 [default: all that are ready]
    #[arg(long, value_name = "LIST")]
    indexes: Option<Indexes>,
    /// A field to get [default: all]
    #[arg(long, value_name = "NAME")]
    field: Vec<String>,
    /// The file to write
    #[arg(long, value_name = "FILE.jsonl|FILE.safetensors")]
    out: PathBuf,
    /// Wait this long for the samples to be ready
    #[arg(long, value_name = "SECONDS", requires = "indexes", value_parser = seconds)]
    wait: Option<Duration>,
    /// Pad the ragged fields of a safetensors file, and add their masks
    #[arg(long, value_name = "left|right")]
    pad: Option<Side>,
    /// Round the padded width up to a multiple of this
    #[arg(long, value_name = "N", default_value_t = 1, requires = "pad")]
    pad_multiple: u64,
    /// Pad to this width, and not to the longest cell's
    #[arg(long, value_name = "N", requires = "pad")]
    pad_length: Option<u64>,
    /// What to pad all fields with, or one of them [default: 0]
    #[arg(long, value_name = "[FIELD=]NUMBER", requires = "pad", allow_hyphen_values = true)]
    #[arg(value_parser = fill)]
    pad_value: Vec<(Option<String>, Scalar)>,
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

fn fill(text: &str) -> Result<(Option<String>, Scalar)> {
    let (name, number) = text.rsplit_once('=').map_or((None, text), |(name, it)| (Some(name), it));
    let value = number.parse().map(Scalar::Int).or_else(|_| number.parse().map(Scalar::Float));
    Ok((name.map(String::from), value.ok().context("it is not a number")?))
}

impl Get {
    pub fn run(self, host: &Host, terminal: &Terminal) -> Result<()> {
        let format = format_of(&self.out)?;
        ensure!(
            self.pad.is_none() || format == SampleFormat::Safetensors,
            "only safetensors are padded"
        );
        refuse_to_overwrite(&self.out, [&self.place.store])?;
        // A consumer that waits may well start before the first producer.
        let store = match self.wait {
            Some(_) => self.place.open(host)?,
            None => self.place.open_existing(host)?,
        };
        let fields = chosen(&self.field);
        let indexes = match &self.indexes {
            Some(Indexes(given)) => given,
            None => &store.first_ready(fields.as_deref(), usize::MAX)?,
        };
        if indexes.is_empty() && self.indexes.is_none() {
            let partition = &self.place.partition;
            host.warn_or_refuse(Error::usage(format!(
                "no sample of partition '{partition}' is ready"
            )))?;
        }
        if let Some(limit) = self.wait {
            store.wait(fields.as_deref(), Wanted::Indexes(indexes), limit)??;
        }
        let samples = (&indexes[..], fields.as_deref());
        let schema = format.write(&self.out, &store, samples, &|it| self.padded(it))?;
        let types =
            Map::from_iter(schema.into_iter().map(|(name, it)| (name, json!({ "type": it }))));
        terminal.report(&json!({ "samples": indexes.len(), "fields": types }), || {
            let (samples, out) =
                (counted(indexes.len() as u64, "sample"), self.out.to_string_lossy());
            let fields = counted(types.len() as u64, "field");
            format!("Wrote {samples} with {fields} to {}", printable(&out))
        })
    }

    fn padded(&self, fetched: Fetched) -> tensormill::Result<Fetched> {
        let Some(side) = self.pad else { return Ok(fetched) };
        let with =
            |value| Padding { side, multiple: self.pad_multiple, length: self.pad_length, value };
        let for_all = self.pad_value.iter().rfind(|(name, _)| name.is_none());
        let fetched = fetched.pad_all(with(for_all.map_or(Scalar::Int(0), |&(_, value)| value)));
        let mut for_one =
            self.pad_value.iter().filter_map(|(name, value)| Some((name.as_ref()?, value)));
        for_one.try_fold(fetched, |fetched, (name, &value)| fetched.pad(name, with(value)))
    }
}
