//! Operands as they are compared: in the plain layout, and without scalars.

use tensormill_sdk::perf_lookup::Operand;

use crate::names;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tensor {
    pub shape: Vec<u64>,
    /// Empty for any.
    pub dtype: String,
}

impl Tensor {
    fn new(operand: &Operand) -> Self {
        let shape = match operand.shape[..] {
            [ref batch @ .., h, w, block_h, block_w] if operand.format.ends_with("FRACTAL_NZ") => {
                [batch, &[h.saturating_mul(block_w), w.saturating_mul(block_h)]].concat()
            }
            _ => operand.shape.clone(),
        };
        Self { shape, dtype: names::dtype(&operand.dtype) }
    }

    pub fn elements(&self) -> f64 {
        elements(&self.shape)
    }

    pub fn has_dtype_of(&self, other: &Self) -> bool {
        self.dtype == other.dtype || self.dtype.is_empty() || other.dtype.is_empty()
    }
}

/// An empty tensor counts as one element, since its kernel is still launched.
pub fn elements(shape: &[u64]) -> f64 {
    shape.iter().map(|&length| length as f64).product::<f64>().clamp(1.0, 1e18)
}

/// Profiles leave scalars out. A call on nothing else keeps one, for its type.
pub fn tensors(operands: &[Operand]) -> Vec<Tensor> {
    let shaped = Vec::from_iter(operands.iter().filter(|it| !it.shape.is_empty()).map(Tensor::new));
    if shaped.is_empty() { operands.iter().take(1).map(Tensor::new).collect() } else { shaped }
}

/// In the order that kernels take them, which has a product's bias last.
pub fn inputs(operator: &str, operands: &[Operand]) -> Vec<Tensor> {
    let mut inputs = tensors(operands);
    if matches!(operator, "aten.addmm" | "aten.baddbmm") && inputs.len() == 3 {
        inputs.rotate_left(1);
    }
    inputs
}

pub fn shapes(tensors: &[Tensor]) -> Vec<Vec<u64>> {
    tensors.iter().map(|tensor| tensor.shape.clone()).collect()
}

/// Their distinct types, as in `bfloat16+int64`.
pub fn dtypes<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> String {
    let mut dtypes = Vec::from_iter(tensors.into_iter().map(|tensor| tensor.dtype.as_str()));
    dtypes.retain(|dtype| !dtype.is_empty());
    dtypes.sort_unstable();
    dtypes.dedup();
    dtypes.join("+")
}
