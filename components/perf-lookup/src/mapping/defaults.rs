//! The names that PyTorch, Ascend and plain tables have for the same work.

use super::Kind;

/// Each line's first name is the one for plain tables.
const SYNONYMS: &[(Kind, &str)] = &[
    (
        Kind::Matmul,
        "gemm aten.mm aten.addmm aten.linear aten.matmul aten.bmm aten.baddbmm aten._int_mm \
         aten._scaled_mm MatMul MatMulV2 MatMulV3 MatMulCommon BatchMatMul BatchMatMulV2 \
         BatchMatMulV3 BatchMatMulNd QuantBatchMatmulV3",
    ),
    (
        Kind::Attention,
        "attention aten.scaled_dot_product_attention aten._scaled_dot_product_flash_attention \
         aten._scaled_dot_product_efficient_attention aten._scaled_dot_product_cudnn_attention \
         aten._scaled_dot_product_flash_attention_for_cpu",
    ),
    (Kind::Collective, "all_reduce c10d.allreduce_ _c10d_functional.all_reduce hcom_allReduce_"),
    (Kind::Collective, "all_gather _c10d_functional.all_gather_into_tensor hcom_allGather_"),
    (Kind::Collective, "reduce_scatter _c10d_functional.reduce_scatter_tensor hcom_reduceScatter_"),
    (Kind::Collective, "alltoall all_to_all _c10d_functional.all_to_all_single hcom_alltoall_"),
    (Kind::Elementwise, "add aten.add aten.add_ Add"),
    (Kind::Elementwise, "sub aten.sub aten.sub_ aten.rsub Sub"),
    (Kind::Elementwise, "mul aten.mul aten.mul_ Mul Muls"),
    (Kind::Elementwise, "div aten.div aten.div_ Div RealDiv"),
    (Kind::Elementwise, "pow aten.pow aten.pow_ Pow Pows"),
    (Kind::Elementwise, "neg aten.neg aten.neg_ Neg"),
    (Kind::Elementwise, "abs aten.abs aten.abs_ Abs"),
    (Kind::Elementwise, "exp aten.exp aten.exp_ Exp"),
    (Kind::Elementwise, "log aten.log aten.log_ Log"),
    (Kind::Elementwise, "sqrt aten.sqrt aten.sqrt_ Sqrt"),
    (Kind::Elementwise, "rsqrt aten.rsqrt aten.rsqrt_ Rsqrt"),
    (Kind::Elementwise, "reciprocal aten.reciprocal Reciprocal"),
    (Kind::Elementwise, "sin aten.sin Sin"),
    (Kind::Elementwise, "cos aten.cos Cos"),
    (Kind::Elementwise, "tanh aten.tanh aten.tanh_ Tanh"),
    (Kind::Elementwise, "sigmoid aten.sigmoid aten.sigmoid_ Sigmoid"),
    (Kind::Elementwise, "relu aten.relu aten.relu_ aten.clamp_min aten.clamp_min_ Relu"),
    (Kind::Elementwise, "gelu aten.gelu Gelu GeluV2 FastGelu"),
    (Kind::Elementwise, "silu aten.silu aten.silu_ Swish"),
    (Kind::Elementwise, "eq aten.eq Equal"),
    (Kind::Elementwise, "ne aten.ne NotEqual"),
    (Kind::Elementwise, "gt aten.gt Greater"),
    (Kind::Elementwise, "ge aten.ge GreaterEqual"),
    (Kind::Elementwise, "lt aten.lt Less"),
    (Kind::Elementwise, "le aten.le LessEqual"),
    (Kind::Elementwise, "where aten.where SelectV2"),
    (Kind::Elementwise, "cast aten._to_copy Cast"),
    (Kind::Elementwise, "copy aten.copy_ aten.clone aten.contiguous TensorMove"),
    (Kind::Elementwise, "zeros aten.zero_ aten.zeros_like ZerosLike"),
    (Kind::Elementwise, "fill aten.fill_ aten.ones_like OnesLike"),
    (Kind::Other, "softmax aten.softmax aten._softmax SoftmaxV2"),
    (Kind::Norm, "layer_norm aten.layer_norm aten.native_layer_norm LayerNormV3 LayerNormV4"),
    (Kind::Norm, "rms_norm aten.rms_norm aten._fused_rms_norm RmsNorm"),
    (Kind::Embedding, "embedding aten.embedding"),
    (Kind::Other, "cat aten.cat ConcatD"),
    (Kind::Other, "sum aten.sum ReduceSumD"),
    (Kind::Other, "mean aten.mean ReduceMeanD"),
    (Kind::Other, "sort aten.sort Sort"),
];

/// The aten operators that make a view or allocate, and so launch nothing.
const ZERO_COST: &str = "_reshape_alias _unsafe_view alias as_strided chunk detach detach_ empty \
    empty_like empty_strided expand flatten lift_fresh narrow new_empty permute reshape select \
    slice split split_with_sizes squeeze t transpose unbind unflatten unsqueeze view view_as";

/// The kind of work that a name stands for, and all names for it.
pub fn synonyms() -> impl Iterator<Item = (Kind, Vec<&'static str>)> {
    SYNONYMS.iter().map(|&(kind, names)| (kind, names.split_whitespace().collect()))
}

pub fn is_zero_cost(operator: &str) -> bool {
    let name = operator.strip_prefix("aten.");
    name.is_some_and(|name| ZERO_COST.split_whitespace().any(|it| it == name))
}
