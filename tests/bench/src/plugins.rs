//! What the sandbox costs a transform, and what the cache saves.

use anyhow::{Result, anyhow};
use serde_json::json;
use tensormill::front::{Setup, Step, text};
use tensormill::{Error, FieldSchema, Host, Plugin, Tensor, Tensors};
use tensormill_delta_actions::DeltaActions;
use tensormill_noise::Noise;
use tensormill_sdk as sdk;

use crate::python::Python;
use crate::race::{Line, Row, Target, race, seconds};

/// A two-armed robot's joints, in chunks of 16.
const JOINTS: usize = 14;
const STEPS: usize = 16;
const DELTA_ACTIONS: &[u8] = include_bytes!("../../../components/built/delta-actions.wasm");
const NOISE: &[u8] = include_bytes!("../../../components/built/noise.wasm");

pub fn run() -> Result<Vec<Line>> {
    let grippers_stay_absolute: Vec<bool> = (0..JOINTS).map(|joint| joint % 7 != 6).collect();
    let delta = json!({ "mask": grippers_stay_absolute }).to_string();
    let noise = json!({ "fields": ["action", "state"], "std": 0.1 }).to_string();
    let mut rows = Vec::new();
    for samples in [34, 256, 1050] {
        rows.push(transform::<DeltaActions>("delta-actions", 2.5, DELTA_ACTIONS, &delta, samples)?);
        rows.push(transform::<Noise>("noise", 1.5, NOISE, &noise, samples)?);
    }
    rows.push(cached_load()?);
    Ok(rows.into_iter().map(Line::from).chain(in_python()?).collect())
}

fn in_python() -> Result<[Line; 2]> {
    let start = || Python::start_with(include_str!("../plugins.py"));
    let (mut ours, mut peer, scratch) = (start()?, start()?, tempfile::tempdir()?);
    let [scaling, loading] = ["scaling", "loading"].map(|job| json!([job, scratch.path()]));
    let scaling = Row {
        job: "The Python template on 229 kB".into(),
        peer: "NumPy",
        seconds: race(15, || ours.time(&scaling), || peer.time(&json!(["numpy_scaling"])))?,
        work: None,
        target: Target::None,
    };
    let seconds = ours.time(&loading)?;
    let job = "Loading it from the cache, and a first call".into();
    let cells = [
        job,
        format!("{seconds:.2} s"),
        String::new(),
        String::new(),
        String::new(),
        "under 1 s".into(),
    ];
    Ok([scaling.into(), Line::new(cells, seconds < 1.0)])
}

fn transform<T: sdk::transform::Transform>(
    name: &str,
    target: f64,
    wasm: &[u8],
    config: &str,
    samples: usize,
) -> Result<Row> {
    let (mut schema, mut tensors, mut batch) = (Vec::new(), Tensors::new(), sdk::Batch::new());
    for (name, steps) in [("action", Some(STEPS)), ("state", None)] {
        let field = FieldSchema {
            name: name.into(),
            dtype: tensormill::DType::Float32,
            shape: vec![JOINTS],
            steps,
            anchor: Some(0),
        };
        let shape = field.batch_shape(samples);
        let values: Vec<f32> = (0..shape.iter().product()).map(|at: usize| at as f32).collect();
        let axes: Vec<u64> = shape.iter().map(|&axis| axis as u64).collect();
        batch.insert(name, sdk::Tensor::from_slice(&axes, &values));
        tensors.insert(name.into(), Tensor::from_slice(&shape, &values)?);
        schema.push(field);
    }
    let bytes: usize = tensors.values().map(|tensor| tensor.bytes().len()).sum();
    let calls = 20_000_000 / bytes;
    let per_call = |seconds: f64| seconds / calls as f64;

    let component = Host::new().cache(None).policy.load(&Plugin::from_bytes(name, wasm)?)?;
    let step = Step::new(component, Setup::new(config.into(), schema), |_, _| {
        Err(Error::usage("no statistics"))
    })?;
    let keys: Vec<u64> = (0..samples as u64).filter(|_| step.description().random).collect();
    let sandboxed = || {
        seconds(|| Ok((0..calls).try_for_each(|_| step.forward(&mut tensors, &keys))?))
            .map(per_call)
    };

    let (transform, mut batch) =
        (serde_json::from_str::<T>(config)?, batch.with_keys(keys.clone()));
    let mut calls_natively = || (0..calls).try_for_each(|_| transform.forward(&mut batch));
    let native =
        || seconds(|| calls_natively().map_err(|error| anyhow!(error.message))).map(per_call);

    let (job, seconds) =
        (format!("`{name}` on {}", text::bytes(bytes as u64)), race(15, sandboxed, native)?);
    Ok(Row {
        job,
        peer: "the same code, native",
        seconds,
        work: None,
        target: Target::CostsAtMost(target),
    })
}

fn cached_load() -> Result<Row> {
    let folder = tempfile::tempdir()?;
    let load = |host: &Host| seconds(|| Ok(host.compile(&Plugin::from_bytes("noise", NOISE)?)?));
    let (cached, uncached) =
        (Host::new().cache(Some(folder.path().into())), Host::new().cache(None));
    let seconds = race(7, || load(&cached), || load(&uncached))?;
    let job = "Loading `noise` from the cache".into();
    Ok(Row { job, peer: "compiling it", seconds, work: None, target: Target::Faster(10.0) })
}
