//! A transform keeps to its scope, is undone by its inverse, and makes no NaN.

use anyhow::{Context, Result, bail, ensure};
use tensormill::front::{Layout, Scope, Step};
use tensormill::{DType, Loader, Tensor, Tensors};

use crate::compare::{Tolerance, place, rows, same, samples, trimmed};
use crate::report::Checks;

/// The samples or frames of each batch that are also run alone.
const PROBES: usize = 8;

/// The plugin is the loader's last step. It has turned `inputs` into `outputs`.
pub fn check(loader: &Loader, inputs: &[Tensors], outputs: &[Tensors], checks: &mut Checks<'_>) {
    let frozen = loader.freeze();
    let Some(step) = frozen.last_step() else { return };
    let description = step.description();
    let each_batch = |check: &dyn Fn(&Tensors, &Tensors, usize) -> Result<()>| {
        let next =
            |first, (input, output)| check(input, output, first).map(|()| first + samples(input));
        inputs.iter().zip(outputs).try_fold(0, next).map(drop)
    };
    checks.check("changes a field", || {
        let is_idle = description.writes.is_empty() && description.drops.is_empty();
        ensure!(!is_idle, "it leaves all of these fields alone, so nothing of it is checked");
        Ok(())
    });
    match description.scope {
        Scope::Batch => checks.skip("keeps to its scope", "it may see whole batches"),
        Scope::Frame if !description.random => checks.check("keeps to its scope", || {
            let by_frames =
                each_batch(&|input, output, first| frames_stand_alone(step, input, output, first));
            by_frames.context("a frame's result depends on other frames")
        }),
        _ => checks.check("keeps to its scope", || {
            let by_samples = each_batch(&|input, _, first| samples_stand_alone(step, input, first));
            by_samples.context("a sample's result depends on other samples")
        }),
    }
    if description.invertible {
        checks.check("inverse undoes it", || {
            each_batch(&|input, output, first| round_trip(step, input, output, first))
        });
    } else {
        checks.skip("inverse undoes it", "it declares none");
    }
    checks.check("no new NaN or infinity", || {
        each_batch(&|input, output, first| stays_finite(step, input, output, first))
    });
}

fn probes(count: usize) -> impl Iterator<Item = usize> {
    (0..count).step_by(count.div_ceil(PROBES).max(1)).chain(count.checked_sub(1))
}

fn samples_stand_alone(step: &Step, input: &Tensors, first: usize) -> Result<()> {
    let key = |at: usize| step.description().random.then_some(at as u64);
    let mut together = input.clone();
    step.forward(&mut together, &Vec::from_iter((0..samples(input)).filter_map(key)))?;
    probes(samples(input)).try_for_each(|at| {
        let mut alone = rows(input, at..at + 1)?;
        step.forward(&mut alone, key(at).as_slice())?;
        let is_text = |name: &str| step.output_layouts().get(name) == Some(&Layout::Text);
        let together = trimmed(rows(&together, at..at + 1)?, is_text)?;
        same(&together, &trimmed(alone, is_text)?, Tolerance::EXACT, first + at)
    })
}

/// The loader mapped the frames in the dataset's order. Here each is mapped with no neighbours.
fn frames_stand_alone(step: &Step, input: &Tensors, output: &Tensors, first: usize) -> Result<()> {
    for field in step.inputs().iter().filter(|field| step.replaces(&field.name)) {
        let (name, steps) = (&field.name, field.steps.unwrap_or(1));
        for at in probes(samples(input)) {
            let frames =
                input[name].rows(at..at + 1).to_tensor()?.reshape(field.frames_shape(steps))?;
            let mut bytes = Vec::new();
            for frame in 0..steps {
                let mut alone =
                    Tensors::from([(name.clone(), frames.rows(frame..frame + 1).to_tensor()?)]);
                step.forward(&mut alone, &[])?;
                bytes.extend_from_slice(alone[name].bytes());
            }
            let together = output[name].rows(at..at + 1).to_tensor()?;
            let alone = Tensor::from_bytes(together.dtype(), together.shape().into(), bytes)?;
            let [together, alone] =
                [together, alone].map(|tensor| Tensors::from([(name.clone(), tensor)]));
            same(&together, &alone, Tolerance::EXACT, first + at)?;
        }
    }
    Ok(())
}

/// Rounding is forgiven in proportion to the largest value that the step read.
fn round_trip(step: &Step, input: &Tensors, output: &Tensors, first: usize) -> Result<()> {
    let mut restored = output.clone();
    step.inverse(&mut restored)?;
    let read = step.description().reads.iter().filter(|name| !step.is_given_text(name));
    let read = read.flat_map(|name| input[name].to_f64());
    let largest =
        read.filter(|value| value.is_finite()).fold(0.0, |most, value| value.abs().max(most));
    let is_narrow = |tensor: &Tensor| matches!(tensor.dtype(), DType::Float16 | DType::BFloat16);
    let precision = if input.values().chain(output.values()).any(is_narrow) { 2e-2 } else { 1e-5 };
    let mut expected = input.clone();
    // A field that was dropped unread is gone for good.
    expected.retain(|name, _| restored.contains_key(name));
    same(&restored, &expected, Tolerance { absolute: largest * precision, relative: 0.0 }, first)
}

fn stays_finite(step: &Step, input: &Tensors, output: &Tensors, first: usize) -> Result<()> {
    let spoilt_at = |tensor: &Tensor| -> Vec<(usize, usize, f64)> {
        let values = tensor.to_f64();
        let per_sample = (values.len() / samples(input).max(1)).max(1);
        let spoilt = values.into_iter().enumerate().filter(|(_, value)| !value.is_finite());
        spoilt.map(|(at, value)| (at / per_sample, at, value)).collect()
    };
    let description = step.description();
    let mut is_excused = vec![false; samples(input)];
    for (sample, ..) in description.reads.iter().flat_map(|name| spoilt_at(&input[name])) {
        is_excused[sample] = true;
    }
    if description.scope == Scope::Batch && is_excused.contains(&true) {
        return Ok(());
    }
    for name in description.writes.iter().map(|field| &field.name) {
        let new = spoilt_at(&output[name]).into_iter().find(|&(sample, ..)| !is_excused[sample]);
        if let Some((_, at, value)) = new {
            bail!("{}: {value}, from finite inputs", place(name, &output[name], at, first).1);
        }
    }
    Ok(())
}
