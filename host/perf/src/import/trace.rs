//! Traces of PyTorch's profiler.
//!
//! An operator takes what its kernels take on the device. In a trace without kernels, each
//! outermost aten operator takes its own time on the processor.

use std::collections::BTreeMap;

use crate::{Call, Operand};
use serde::Deserialize;
use serde_json::Value;

use super::{Format, Outcome, Reading, Timed};

const OPERATORS: [&str; 2] = ["cpu_op", "operator"];
const LAUNCHES: [&str; 3] = ["cuda_runtime", "cuda_driver", "runtime"];
const KERNELS: [&str; 5] = ["kernel", "gpu_memcpy", "gpu_memset", "memcpy", "memset"];

#[derive(Deserialize)]
struct Trace {
    #[serde(rename = "traceEvents")]
    events: Vec<Event>,
    #[serde(rename = "deviceProperties", default)]
    devices: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    cat: String,
    name: String,
    pid: Value,
    tid: Value,
    ts: f64,
    dur: Option<f64>,
    args: Arguments,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    #[serde(rename = "External id", alias = "external id")]
    external_id: Option<i64>,
    correlation: Option<i64>,
    device: Value,
    #[serde(rename = "Input Dims", alias = "Input dims")]
    shapes: Option<Vec<Value>>,
    #[serde(rename = "Input type")]
    dtypes: Vec<String>,
}

pub fn read(text: &str) -> Outcome<Reading> {
    let trace = match text.trim_start().starts_with('[') {
        true => serde_json::from_str(text).map(|events| Trace { events, devices: Value::Null }),
        false => serde_json::from_str(text),
    };
    let Trace { events, devices } =
        trace.map_err(|error| format!("it is not a PyTorch trace: {error}"))?;
    if events.iter().all(|event| event.args.shapes.is_none()) {
        return Err("its operators have no shapes; profile with record_shapes=True".into());
    }
    let of = |categories: &'static [&str]| {
        events.iter().enumerate().filter(move |(_, event)| event.is(categories))
    };
    let parents = parents(&events);
    let mut reading = Reading::new(Format::Trace);
    let (mut latencies, mut launched_on) = (BTreeMap::new(), BTreeMap::new());
    if of(&KERNELS).next().is_none() {
        let is_aten = |at: usize| events[at].name.starts_with("aten::");
        let is_inner =
            |at: usize| std::iter::successors(parents[at], |&it| parents[it]).any(is_aten);
        let outermost = of(&OPERATORS).filter(|&(at, _)| is_aten(at) && !is_inner(at));
        latencies.extend(outermost.map(|(at, event)| (at, event.duration())));
    }
    let launchers = of(&LAUNCHES).filter_map(|(at, it)| Some((it.args.correlation?, parents[at]?)));
    let by_correlation = BTreeMap::from_iter(launchers);
    let by_id =
        BTreeMap::from_iter(of(&OPERATORS).filter_map(|(at, it)| Some((it.args.external_id?, at))));
    for (at, kernel) in of(&KERNELS) {
        let Arguments { external_id, correlation, .. } = kernel.args;
        // Some versions write the correlation there, which may by chance be an operator's id.
        let external_id = external_id.filter(|_| external_id != correlation);
        let launcher = correlation.and_then(|it| by_correlation.get(&it));
        match launcher.or_else(|| by_id.get(&external_id?)) {
            Some(&operator) => {
                *latencies.entry(operator).or_default() += kernel.duration();
                launched_on.insert(operator, &kernel.args.device);
            }
            None => {
                reading.add_or_skip(at + 1, Err("no recorded operator launched the kernel".into()))
            }
        }
    }
    for (at, latency_us) in latencies {
        let device = launched_on.get(&at).and_then(|id| name_of(&devices, id));
        let timed = events[at].call().map(|mut call| {
            call.keys.extend(device.map(|name| ("device".into(), name.into())));
            Timed { call, latency_us: Some(latency_us) }
        });
        reading.add_or_skip(at + 1, timed);
    }
    Ok(reading)
}

/// A kernel that gives no known id ran on the first device.
fn name_of<'a>(devices: &'a Value, id: &Value) -> Option<&'a str> {
    let devices = devices.as_array()?;
    let device = devices.iter().find(|it| it["id"] == *id).or(devices.first())?;
    device["name"].as_str().filter(|name| !name.is_empty())
}

/// For each operator and each launch, the innermost operator that was running on its thread.
fn parents(events: &[Event]) -> Vec<Option<usize>> {
    let mut threads = BTreeMap::<_, Vec<usize>>::new();
    for (at, event) in events.iter().enumerate() {
        if event.is(&OPERATORS) || event.is(&LAUNCHES) {
            threads.entry((event.pid.to_string(), event.tid.to_string())).or_default().push(at);
        }
    }
    let mut parents = vec![None; events.len()];
    for mut thread in threads.into_values() {
        thread.sort_by(|&a, &b| {
            let (a, b) = (&events[a], &events[b]);
            let launch_last = a.is(&LAUNCHES).cmp(&b.is(&LAUNCHES));
            a.ts.total_cmp(&b.ts).then(launch_last).then(b.duration().total_cmp(&a.duration()))
        });
        let mut running: Vec<usize> = Vec::new();
        for at in thread {
            while running
                .pop_if(|it| events[*it].ts + events[*it].duration() <= events[at].ts)
                .is_some()
            {}
            parents[at] = running.last().copied();
            running.extend(events[at].is(&OPERATORS).then_some(at));
        }
    }
    parents
}

impl Event {
    fn is(&self, categories: &[&str]) -> bool {
        categories.iter().any(|category| self.cat.eq_ignore_ascii_case(category))
    }

    fn duration(&self) -> f64 {
        self.dur.unwrap_or(0.0)
    }

    fn call(&self) -> Outcome<Call> {
        let shapes = self.args.shapes.as_ref().ok_or("the operator has no shapes")?;
        let mut inputs = Vec::new();
        for (shape, dtype) in shapes.iter().zip(&self.args.dtypes) {
            match dtype.as_str() {
                "" | "Scalar" | "ScalarList" | "GenericList" => {}
                "TensorList" => {
                    let listed = Vec::<Vec<u64>>::deserialize(shape).unwrap_or_default();
                    if listed.is_empty() {
                        return Err("a list of tensors has no shapes".into());
                    }
                    inputs.extend(listed.into_iter().map(|shape| Operand::new(shape, "")));
                }
                _ => inputs.extend(Vec::deserialize(shape).map(|it| Operand::new(it, dtype))),
            }
        }
        Ok(Call { inputs, ..Call::new(&self.name) })
    }
}
