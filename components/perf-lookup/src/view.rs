//! A call's operands as a point on a table's axes.

use crate::mapping::Kind;
use crate::model::family::{ATTENTION_AXES, GEMM_AXES};
use crate::tensor::{Tensor, dtypes, elements};

/// More inputs than this share one axis.
const MOST_SEPARATE_INPUTS: usize = 8;

pub const PREFILL: &str = "attention-prefill";
pub const ENCODER: &str = "attention-encoder";

#[derive(Default)]
pub struct View {
    /// The table's operator, where the shapes decide it.
    pub operator: Option<&'static str>,
    pub axes: Vec<(String, f64)>,
    pub keys: Vec<(String, String)>,
    /// Why the shapes are not of the kernel's kind, so that each input has an axis of its own.
    pub misfit: Option<&'static str>,
    /// The one size that the cost mostly follows, for a table that has only the axis `elements`.
    principal: Vec<(String, f64)>,
}

impl View {
    pub fn of(kind: Kind, operator: &str, inputs: &[Tensor], outputs: &[Tensor]) -> Self {
        let special = match kind {
            Kind::Matmul => matmul(operator, inputs, outputs).ok_or("make no matrix product"),
            Kind::Attention => attention(inputs).ok_or(
                "are not queries and keys of [batch, heads, length, head_dim], with no more queries \
                 than keys, and values of that head_dim",
            ),
            Kind::Collective => inputs
                .first()
                .map(|it| Self::new([("size", it.elements())], [it]))
                .ok_or("are empty"),
            Kind::Elementwise => elementwise(inputs).ok_or("do not broadcast"),
            Kind::Norm | Kind::Embedding => return Self::by_principal(kind, inputs),
            Kind::Other => return Self::by_sizes(inputs),
        };
        special.unwrap_or_else(|misfit| Self { misfit: Some(misfit), ..Self::by_sizes(inputs) })
    }

    /// The axes on which a table with these axes sees the call.
    pub fn axes_for(&self, names: &[String]) -> &[(String, f64)] {
        if names == ["elements"] && !self.principal.is_empty() {
            &self.principal
        } else {
            &self.axes
        }
    }

    /// The axes of a new table. The size of an embedding's weights says nothing of its cost.
    pub fn own_axes(self, kind: Kind) -> Vec<(String, f64)> {
        if kind == Kind::Embedding && !self.principal.is_empty() {
            self.principal
        } else {
            self.axes
        }
    }

    /// Attention that is not causal has a table of its own.
    pub fn with_keys(mut self, keys: &[(String, String)]) -> Self {
        if self.operator == Some(PREFILL) && is_bidirectional(keys) {
            self.operator = Some(ENCODER);
        }
        self
    }

    fn by_principal(kind: Kind, inputs: &[Tensor]) -> Self {
        let size = match (kind, inputs) {
            (Kind::Embedding, [weights, ids, ..]) => {
                ids.elements() * elements(weights.shape.get(1..).unwrap_or_default())
            }
            (Kind::Norm, [values, _, ..]) => values.elements(),
            _ => return Self::by_sizes(inputs),
        };
        let Self { axes: principal, keys, .. } =
            Self::new([("elements", size.min(1e18))], &inputs[..1]);
        let by_sizes = Self { principal, ..Self::by_sizes(inputs) };
        if kind == Kind::Embedding { Self { keys, ..by_sizes } } else { by_sizes }
    }

    fn by_sizes(inputs: &[Tensor]) -> Self {
        let sizes = inputs.iter().map(Tensor::elements);
        if inputs.len() == 1 || inputs.len() > MOST_SEPARATE_INPUTS {
            return Self::new([("elements", sizes.sum())], inputs);
        }
        Self::new(sizes.enumerate().map(|(at, size)| (format!("elements_{at}"), size)), inputs)
    }

    fn new<'a>(
        axes: impl IntoIterator<Item = (impl Into<String>, f64)>,
        typed_by: impl IntoIterator<Item = &'a Tensor>,
    ) -> Self {
        let dtype = Some(dtypes(typed_by)).filter(|dtype| !dtype.is_empty());
        Self {
            operator: None,
            misfit: None,
            principal: Vec::new(),
            axes: axes.into_iter().map(|(name, value)| (name.into(), value)).collect(),
            keys: dtype.into_iter().map(|dtype| ("dtype".into(), dtype)).collect(),
        }
    }
}

fn is_bidirectional(keys: &[(String, String)]) -> bool {
    keys.iter().any(|(name, value)| name == "causal" && value.eq_ignore_ascii_case("false"))
}

/// The batch, m, n and k of a product. Profiles do not say which factor is transposed, so that
/// follows from the sizes that must agree, and from the output if it is known.
pub fn product(operator: &str, inputs: &[Tensor], outputs: &[Tensor]) -> Option<[f64; 4]> {
    let [left, right, ..] = inputs else { return None };
    let (left_batch, &[a, b]) = match left.shape[..] {
        [length] => (&[][..], &[1, length]),
        _ => left.shape.split_last_chunk()?,
    };
    let (right_batch, &[c, d]) = right.shape.split_last_chunk()?;
    let mut readings = vec![[a, d, b, c], [a, c, b, d], [b, d, a, c], [b, c, a, d]];
    if operator == "aten.linear" {
        readings.swap(0, 1);
    }
    readings.retain(|[_, _, k, also_k]| k == also_k);
    let output = outputs.first().and_then(|output| output.shape.last_chunk());
    let confirmed = readings.iter().find(|&&[m, n, ..]| output == Some(&[m, n]));
    let [m, n, k, _] = confirmed.or(readings.first())?.map(|length| elements(&[length]));
    Some(match (elements(left_batch), elements(right_batch)) {
        (rows, 1.0) => [1.0, rows * m, n, k],
        (left, right) => [left.max(right), m, n, k],
    })
}

fn matmul(operator: &str, inputs: &[Tensor], outputs: &[Tensor]) -> Option<View> {
    let [batch, sizes @ ..] = product(operator, inputs, outputs)?;
    let batch = (batch > 1.0).then_some(("batch", batch));
    Some(View::new(batch.into_iter().chain(GEMM_AXES.into_iter().zip(sizes)), &inputs[..2]))
}

/// Queries and keys are `[batch, heads, length, head_dim]`, as PyTorch has them.
fn attention(inputs: &[Tensor]) -> Option<View> {
    let [query, key, ..] = inputs else { return None };
    let [batch, heads, new, head_dim] = query.shape[..] else { return None };
    let [_, kv_heads, seq, _] = key.shape[..] else { return None };
    if inputs.get(2).and_then(|values| values.shape.last()).is_some_and(|&it| it != head_dim) {
        return None;
    }
    let operator = match new {
        _ if new == seq => PREFILL,
        1 => "attention-decode",
        _ if new < seq => "attention-chunk",
        _ => return None,
    };
    let (seq, cached) = if 1 < new && new < seq { (new, Some(seq - new)) } else { (seq, None) };
    let sizes = [batch, seq, heads, kv_heads, head_dim].map(|length| elements(&[length]));
    let mut view = View::new(ATTENTION_AXES.into_iter().zip(sizes), [query]);
    view.axes.extend(cached.map(|it| ("cached".into(), elements(&[it]))));
    view.keys.extend(Some(("kv_dtype".into(), key.dtype.clone())).filter(|it| !it.1.is_empty()));
    Some(View { operator: Some(operator), ..view })
}

/// Inputs that are broadcast stay in the cache, so only the largest count.
fn elementwise(inputs: &[Tensor]) -> Option<View> {
    let length = |from_end: usize| {
        inputs.iter().filter_map(|input| input.shape.iter().nth_back(from_end).copied()).max()
    };
    let reversed = Vec::from_iter((0..).map_while(length));
    let mut pairs = inputs.iter().flat_map(|input| input.shape.iter().rev().zip(&reversed));
    let output = pairs.all(|(own, full)| *own <= 1 || own == full).then(|| elements(&reversed))?;
    let largest = inputs.iter().map(Tensor::elements).reduce(f64::max)?;
    let streamed = Vec::from_iter(inputs.iter().filter(|input| input.elements() == largest));
    let operands = ("operands".into(), streamed.len().to_string());
    let mut view = View::new([("elements", output)], streamed);
    view.keys.push(operands);
    Some(view)
}
