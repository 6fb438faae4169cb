//! Arguments on their way into a guest. They borrow, so that a tensor is copied only once.

use tensormill_core::component::{Inputs, Layout, Port, Window};
use tensormill_core::{FieldSchema, Quantile, Summary, TensorView};

use super::lower_dtype;
use crate::bindings::{sampler, types as wit};

/// A shape as the WIT has it.
pub fn shape(shape: &[usize]) -> Vec<u64> {
    shape.iter().map(|&axis| axis as u64).collect()
}

pub fn tensor<'a>(view: &TensorView<'a>, shape: &'a [u64]) -> wit::TensorParam<'a> {
    wit::TensorParam { dtype: lower_dtype(view.dtype), shape, data: view.bytes }
}

pub fn field<'a>(field: &'a FieldSchema, layout: Layout, shape: &'a [u64]) -> wit::FieldParam<'a> {
    let (dtype, steps) = (lower_dtype(field.dtype), field.steps.map(|steps| steps as u32));
    let anchor = field.anchor.map(|step| step as u32);
    let layout = match layout {
        Layout::Dense => wit::Layout::Dense,
        Layout::Ragged => wit::Layout::Ragged(0),
        Layout::Text => wit::Layout::Bytes,
    };
    wit::FieldParam { name: &field.name, dtype, layout, shape, steps, anchor }
}

pub fn window(window: &Window) -> sampler::Window<'_> {
    sampler::Window { field: &window.field, offsets: &window.offsets }
}

pub fn with_fields<T>(fields: &[Port], call: impl FnOnce(&[wit::FieldParam<'_>]) -> T) -> T {
    let shapes: Vec<_> = fields.iter().map(|port| shape(&port.field.shape)).collect();
    call(
        &fields
            .iter()
            .zip(&shapes)
            .map(|(it, shape)| field(&it.field, it.layout, shape))
            .collect::<Vec<_>>(),
    )
}

pub fn with_columns<T>(inputs: &Inputs<'_>, call: impl FnOnce(&[wit::ColumnParam<'_>]) -> T) -> T {
    let shapes: Vec<_> = inputs.iter().map(|(_, view)| shape(&view.shape)).collect();
    let columns = inputs.iter().zip(&shapes).map(|((name, view), shape)| wit::ColumnParam {
        name,
        values: wit::ValuesParam::Dense(tensor(view, shape)),
    });
    call(&columns.collect::<Vec<_>>())
}

pub fn with_summaries<T>(
    summaries: &[Summary],
    call: impl FnOnce(&[wit::SummaryParam<'_>]) -> T,
) -> T {
    fn quantile(Quantile { level, values }: &Quantile) -> wit::QuantileParam<'_> {
        wit::QuantileParam { level: *level, values }
    }
    let parts: Vec<(_, Vec<_>)> = (summaries.iter())
        .map(|summary| (shape(&summary.shape), summary.quantiles.iter().map(quantile).collect()))
        .collect();
    let summaries = summaries.iter().zip(&parts).map(|(summary, (shape, quantiles))| {
        let Summary { used, non_finite, masked, mean, std, min, max, .. } = summary;
        wit::SummaryParam { shape, used, non_finite, masked, mean, std, min, max, quantiles }
    });
    call(&summaries.collect::<Vec<_>>())
}
