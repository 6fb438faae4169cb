//! Results on their way out of a guest. An error says what is wrong with one.

use tensormill_core::component::{Description, Layout, Layouts, Outline, Request, Scope};
use tensormill_core::plan::{FieldPlan, Plan, Starts};
use tensormill_core::{FieldSchema, Quantile, Summary, Tensor};

use super::lift_dtype;
use crate::bindings::{sampler, types as wit};

/// A shape from a guest. An axis that is too long for this machine stays too long.
pub fn shape(shape: Vec<u64>) -> Vec<usize> {
    shape.into_iter().map(|axis| usize::try_from(axis).unwrap_or(usize::MAX)).collect()
}

fn not_dense(name: &str) -> String {
    format!("field '{name}' is not dense, as only a packed transform's may be")
}

pub fn columns(columns: Vec<wit::ColumnResult>) -> Result<Vec<(String, Tensor)>, String> {
    let column = |wit::ColumnResult { name, values }| {
        let wit::ValuesResult::Dense(tensor) = values else { return Err(not_dense(&name)) };
        match Tensor::from_bytes(lift_dtype(tensor.dtype), shape(tensor.shape), tensor.data) {
            Ok(tensor) => Ok((name, tensor)),
            Err(error) => Err(format!("in field '{name}', {error}")),
        }
    };
    columns.into_iter().map(column).collect()
}

pub fn description(description: wit::Description) -> Result<Description, String> {
    let wit::Description { scope, random, invertible, reads, writes, drops, statistics } =
        description;
    let scope = match scope {
        wit::Scope::Frame => Scope::Frame,
        wit::Scope::Sample => Scope::Sample,
        wit::Scope::Batch => Scope::Batch,
    };
    let mut layouts = Layouts::new();
    for wit::FieldResult { name, layout, .. } in &writes {
        match layout {
            wit::Layout::Dense => None,
            wit::Layout::Ragged(0) => layouts.insert(name.clone(), Layout::Ragged),
            wit::Layout::Ragged(_) => {
                return Err(format!("field '{name}' is ragged beyond its first axis"));
            }
            wit::Layout::Bytes => layouts.insert(name.clone(), Layout::Text),
        };
    }
    let writes = writes.into_iter().map(field).collect();
    let request = |wit::Request { field, config }| Request { field, config };
    let statistics = statistics.into_iter().map(request).collect();
    Ok(Description { scope, random, invertible, reads, writes, layouts, drops, statistics })
}

fn field(field: wit::FieldResult) -> FieldSchema {
    let (dtype, steps) = (lift_dtype(field.dtype), field.steps.map(|steps| steps as usize));
    let anchor = field.anchor.map(|step| step as usize);
    FieldSchema { name: field.name, dtype, shape: shape(field.shape), steps, anchor }
}

pub fn summary(summary: wit::SummaryResult) -> Summary {
    let wit::SummaryResult { used, non_finite, masked, mean, std, min, max, .. } = summary;
    let quantile = |wit::QuantileResult { level, values }| Quantile { level, values };
    let quantiles = summary.quantiles.into_iter().map(quantile).collect();
    Summary {
        shape: shape(summary.shape),
        used,
        non_finite,
        masked,
        mean,
        std,
        min,
        max,
        quantiles,
    }
}

pub fn outline(outline: sampler::Outline) -> Outline {
    let sampler::Outline { episodes, short_episodes, windows, samples, padded } = outline;
    Outline { episodes, short_episodes, windows, samples, padded }
}

pub fn plan(sampler::Plan { ids, fields }: sampler::Plan) -> Plan {
    let field = |sampler::Runs { lengths, starts, before, after }| FieldPlan {
        lengths,
        starts: match starts {
            sampler::Starts::Listed(starts) => Starts::Listed(starts),
            sampler::Starts::FromIds(shift) => Starts::FromIds(shift),
        },
        before,
        after,
    };
    Plan { ids, fields: fields.into_iter().map(field).collect() }
}
