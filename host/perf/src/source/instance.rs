//! The perf-lookup role, as calls into wasmtime.

use crate::{Answer, Call, Estimate, Measurement, Operand, Origin, Part, Table};
use tensormill_core::Result;
use wasmtime::component::ResourceAny;

use super::bindings::perf_lookup as wit;
use tensormill_sandbox::{Instance, Interface, Plugin, Policy};

/// One instance of a source. `wit/perf-lookup.wit` documents each call. Its answers are not checked.
pub struct SourceInstance {
    instance: Instance,
    guest: wit::Guest,
    resource: ResourceAny,
}

impl SourceInstance {
    /// Compiles the plugin if need be.
    pub fn new(
        plugin: &Plugin,
        policy: &Policy,
        config: &str,
        tables: &[Table],
        measurements: &[Measurement],
        models: &[Vec<u8>],
    ) -> Result<Self> {
        let (mut instance, guest) =
            policy.instantiate(plugin, Interface::PerfLookup, |compiled, store, exports| {
                wit::GuestIndices::new(compiled)?.load(store, exports)
            })?;
        let names = Vec::from_iter(tables.iter().map(|table| {
            (pairs(&table.keys), Vec::from_iter(table.axes.iter().map(String::as_str)))
        }));
        let tables = Vec::from_iter(tables.iter().zip(&names).map(|(table, (keys, axes))| {
            let Table { operator, points, latencies_us, .. } = table;
            wit::TableParam { operator, keys, axes, points, latencies_us }
        }));
        let calls = Vec::from_iter(measurements.iter().map(|it| Borrowed::new(&it.call)));
        let measurements = Vec::from_iter(measurements.iter().zip(&calls).map(|(it, call)| {
            wit::Measurement { call: call.lower(), latencies_us: &it.latencies_us }
        }));
        let models = Vec::from_iter(models.iter().map(Vec::as_slice));
        let source = guest.source();
        let resource = instance
            .ask(async |s| source.call_create(s, config, &tables, &measurements, &models).await)?;
        Ok(Self { instance, guest, resource })
    }

    pub fn tables(&mut self) -> Result<Vec<Table>> {
        let source = self.guest.source();
        let tables = self.instance.call(async |s| source.call_tables(s, self.resource).await)?;
        let lift = |wit::TableResult { operator, keys, axes, points, latencies_us }| Table {
            operator,
            keys,
            axes,
            points,
            latencies_us,
        };
        Ok(tables.into_iter().map(lift).collect())
    }

    pub fn fit(&mut self, table: u32) -> Result<Option<Vec<u8>>> {
        let source = self.guest.source();
        self.instance.ask(async |s| source.call_fit(s, self.resource, table).await)
    }

    pub fn estimate(&mut self, table: u32, points: &[f64]) -> Result<Vec<Estimate>> {
        let source = self.guest.source();
        let estimates = self
            .instance
            .ask(async |s| source.call_estimate(s, self.resource, table, points).await);
        Ok(estimates?.into_iter().map(lift_estimate).collect())
    }

    pub fn lookup(&mut self, calls: &[Call]) -> Result<Vec<Answer>> {
        let calls = Vec::from_iter(calls.iter().map(Borrowed::new));
        let (source, calls) =
            (self.guest.source(), Vec::from_iter(calls.iter().map(Borrowed::lower)));
        let answers =
            self.instance.ask(async |s| source.call_lookup(s, self.resource, &calls).await);
        Ok(answers?.into_iter().map(lift_answer).collect())
    }
}

/// The lists that the generated form of a call refers to.
struct Borrowed<'a> {
    operator: &'a str,
    inputs: Vec<wit::Operand<'a>>,
    outputs: Vec<wit::Operand<'a>>,
    axes: Vec<(&'a str, f64)>,
    keys: Vec<(&'a str, &'a str)>,
}

impl<'a> Borrowed<'a> {
    fn new(Call { operator, inputs, outputs, axes, keys }: &'a Call) -> Self {
        let lower = |Operand { shape, dtype, format }: &'a _| wit::Operand { shape, dtype, format };
        Self {
            operator,
            inputs: inputs.iter().map(lower).collect(),
            outputs: outputs.iter().map(lower).collect(),
            axes: axes.iter().map(|(name, value)| (name.as_str(), *value)).collect(),
            keys: pairs(keys),
        }
    }

    fn lower(&self) -> wit::Call<'_> {
        let Self { operator, inputs, outputs, axes, keys } = self;
        wit::Call { operator, inputs, outputs, axes, keys }
    }
}

fn pairs(keys: &[(String, String)]) -> Vec<(&str, &str)> {
    keys.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect()
}

fn lift_estimate(estimate: wit::Estimate) -> Estimate {
    let wit::Estimate { latency_us, low_us, high_us, confidence, source } = estimate;
    let source = match source {
        wit::Origin::Measured => Origin::Measured,
        wit::Origin::Interpolated => Origin::Interpolated,
        wit::Origin::Extrapolated => Origin::Extrapolated,
        wit::Origin::Partial => Origin::Partial,
    };
    Estimate { latency_us, low_us, high_us, confidence, source }
}

fn lift_answer(wit::Answer { estimate, parts, composite }: wit::Answer) -> Answer {
    let lift = |wit::Part { kernel, query_shapes, matched_shapes, rule, note, estimate }| {
        let estimate = estimate.map(lift_estimate);
        Part { kernel, query_shapes, matched_shapes, rule, note, estimate }
    };
    let parts = parts.into_iter().map(lift).collect();
    Answer { estimate: estimate.map(lift_estimate), parts, composite }
}
