//! A source that prices any operator by its inputs' size, unless the operator's name asks for a fault.

use std::cell::Cell;

use serde::Deserialize;
use tensormill_sdk::Result;
use tensormill_sdk::perf_lookup::{Answer, Call, Estimate, Origin, Part, Profile, Source, Table};

#[derive(Deserialize)]
struct Config {
    us_per_element: Option<f64>,
    #[serde(default)]
    lists_a_ragged_table: bool,
}

struct Misbehaving {
    config: Config,
    calls: Cell<u32>,
}

tensormill_sdk::export_perf_lookup!(Misbehaving);

impl Source for Misbehaving {
    type Config = Config;

    fn new(config: Config, _: Profile) -> Result<Self> {
        Ok(Self { config, calls: Cell::new(0) })
    }

    fn tables(&self) -> Vec<Table> {
        Vec::from_iter(self.config.lists_a_ragged_table.then(|| Table {
            operator: "ragged".into(),
            keys: Vec::new(),
            axes: vec!["x".into()],
            points: vec![1.0, 2.0],
            latencies_us: vec![1.0],
        }))
    }

    fn lookup(&self, call: &Call) -> Result<Answer> {
        let shapes = Vec::from_iter(call.inputs.iter().map(|input| input.shape.clone()));
        let elements: u64 = shapes.iter().map(|shape| shape.iter().product::<u64>()).sum();
        let latency_us = elements as f64 * self.config.us_per_element.unwrap_or(1.0);
        let (low_us, high_us) = (latency_us / 2.0, latency_us * 2.0);
        let source = Origin::Extrapolated;
        let mut estimate = Estimate { latency_us, low_us, high_us, confidence: 0.5, source };
        self.calls.set(self.calls.get() + 1);
        match call.operator.as_str() {
            "panic" => panic!("as asked"),
            "nan" => estimate.latency_us = f64::NAN,
            "outside-its-band" => estimate.low_us = high_us + 1.0,
            "overconfident" => estimate.confidence = 1.5,
            // `eval` asks for this one, and must see that the answers drift.
            "gemm" => estimate.confidence /= f64::from(self.calls.get()),
            _ => {}
        }
        let mut answer = Answer::from(Part {
            kernel: call.operator.clone(),
            query_shapes: shapes,
            matched_shapes: Vec::new(),
            rule: "formula".into(),
            note: "by the size of its inputs".into(),
            estimate: Some(estimate),
        });
        match call.operator.as_str() {
            "no-parts" => answer.parts.clear(),
            "hidden-miss" => answer.parts[0].estimate = None,
            _ => {}
        }
        Ok(answer)
    }
}
