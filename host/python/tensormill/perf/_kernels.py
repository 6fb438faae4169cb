"""A call's description as something that PyTorch can run."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.nn import functional
from torch.utils._pytree import tree_leaves

from ._calls import ModuleCall, OpInvokeInfo, lower

DTYPES = {"bf16": "bfloat16", "fp16": "float16", "f16": "float16", "fp32": "float32"}
DTYPES |= {"f32": "float32", "fp64": "float64", "f64": "float64"}
# A table by elements does not say how long its rows are.
ROW_LENGTH = 1024
VOCABULARY = 32_000
UNARY = [
    "gelu",
    "silu",
    "relu",
    "tanh",
    "sigmoid",
    "exp",
    "log",
    "sqrt",
    "rsqrt",
    "neg",
    "abs",
    "sin",
    "cos",
    "reciprocal",
]
BINARY = ["add", "sub", "mul", "div"]
# The keys that a measurement by PyTorch is true to. Others, such as `layout`, it cannot honour.
HONOURED = {"dtype", "kv_dtype", "window", "operands"}
# The keys that say where other rows were measured.
PLACES = {"device", "framework", "version"}


class CannotMeasureError(Exception):
    """The reason why one call is left out."""


class Kernel(NamedTuple):
    """A function, and its arguments with tensors on the meta device."""

    function: Callable[..., Any]
    args: Any
    kwargs: dict[str, Any]
    is_weight: list[bool]
    """For each tensor, whether a model reads it from memory and not from a cache."""


def kernel(info: OpInvokeInfo) -> Kernel:
    try:
        return _kernel(info)
    except RuntimeError as error:
        raise CannotMeasureError(f"PyTorch refused it: {str(error).splitlines()[0]}") from error


def _kernel(info: OpInvokeInfo) -> Kernel:
    if isinstance(info, ModuleCall):
        return Kernel(info.func, *info.replay, info.is_weight)  # type: ignore[arg-type]
    operator, inputs, _, named_axes, named_keys = lower(info)
    name = operator.removeprefix("torch.ops.").replace("::", ".").removeprefix("aten.")
    name, keys = name.partition(".")[0], dict(named_keys)
    for axis, value in named_axes:
        if axis != "window" and not (1 <= value <= 1e18 and value % 1 == 0):
            raise CannotMeasureError(f"{axis} cannot be {value:g}")
    axes = {axis: int(value) for axis, value in named_axes}
    if strange := sorted(keys.keys() - HONOURED - PLACES):
        raise CannotMeasureError(f"PyTorch cannot be told the {strange[0]}")
    if str(axes.pop("window", keys.get("window", 0))) != "0":
        raise CannotMeasureError("PyTorch has no attention kernel with a sliding window")
    if inputs:
        function = getattr(torch.ops.aten, "matmul" if name == "gemm" else name, None)
        if function is None or axes:
            raise CannotMeasureError(f"{operator} is not one of PyTorch's operators")
        args = [_tensor(_dtype(dtype or "float32"), *shape) for shape, dtype, _ in inputs]
        return Kernel(function, args, {}, [False] * len(args))
    dtype = _dtype(keys.get("dtype", "float32"))
    if "kv_dtype" in keys and _dtype(keys["kv_dtype"]) != dtype:
        raise CannotMeasureError("PyTorch has no attention kernel for two types")
    function, args, weights = _by_axes(name, axes, partial(_tensor, dtype), keys)
    return Kernel(function, args, {}, [at in weights for at in range(len(tree_leaves(args)))])


def _by_axes(
    name: str, axes: dict[str, int], tensor: Callable[..., torch.Tensor], keys: dict[str, str]
) -> tuple[Callable[..., Any], list[torch.Tensor], list[int]]:
    """The function, its inputs, and the places of the weights among those."""
    match name, axes:
        case "gemm" | "bmm" | "matmul", {"batch": b, "m": m, "n": n, "k": k} if len(axes) == 4:
            return torch.bmm, [tensor(b, m, k), tensor(b, k, n)], []
        case "gemm" | "linear", {"m": m, "n": n, "k": k} if len(axes) == 3:
            return functional.linear, [tensor(m, k), tensor(n, k)], [1]
        case "mm" | "matmul", {"m": m, "n": n, "k": k} if len(axes) == 3:
            return torch.mm, [tensor(m, k), tensor(k, n)], [1]
        case "addmm", {"m": m, "n": n, "k": k} if len(axes) == 3:
            return torch.addmm, [tensor(n), tensor(m, k), tensor(k, n)], [2]
        case (
            "attention-prefill" | "attention-decode" | "attention-encoder",
            {"batch": b, "seq": seq, "heads": heads, "kv_heads": kv_heads, "head_dim": dim},
        ) if len(axes) == 5:
            is_decode, cache = name.endswith("decode"), [tensor(b, kv_heads, seq, dim)] * 2
            options = {"is_causal": name.endswith("prefill"), "enable_gqa": heads != kv_heads}
            attend = partial(functional.scaled_dot_product_attention, **options)  # type: ignore[arg-type]
            return (
                attend,
                [tensor(b, heads, 1 if is_decode else seq, dim), *cache],
                [1, 2] * is_decode,
            )
        case _, {"elements": elements} if len(axes) == 1:
            return *_streaming(name, elements, tensor, keys.get("operands", "2")), []
    raise CannotMeasureError(f"no kernel is known for {name} by {', '.join(axes) or 'nothing'}")


def _streaming(
    name: str, elements: int, tensor: Callable[..., torch.Tensor], operands: str
) -> tuple[Callable[..., Any], list[torch.Tensor]]:
    width = next(it for it in range(min(ROW_LENGTH, elements), 0, -1) if elements % it == 0)
    width = width if width % 2 == 0 or elements % 2 else math.gcd(elements, ROW_LENGTH)
    rows = tensor(elements // width, width)
    if name in UNARY:
        return getattr(torch.ops.aten, name), [rows]
    if name in BINARY:
        return getattr(torch, name), [rows, rows if operands == "2" else tensor()]
    match name:
        case "layer_norm" | "rms_norm":
            norm = getattr(functional, name)
            return lambda values, scale: norm(values, [width], scale), [rows, tensor(width)]
        case "softmax":
            return partial(torch.softmax, dim=-1), [rows]
        case "silu_and_mul" | "gelu_and_mul":
            gate, half = getattr(functional, name[:4]), width // 2
            return lambda both: gate(both[:, :half]) * both[:, half : 2 * half], [rows]
        case "rope":
            return _rotate, [rows, tensor(width), tensor(width)]
        case "embedding":
            return torch.ops.aten.embedding, [
                tensor(VOCABULARY, width),
                _tensor(torch.int64, len(rows)),
            ]
    raise CannotMeasureError(f"no kernel is known for {name} by elements")


def _rotate(values: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    first, second = values.chunk(2, -1)
    return values * cos + torch.cat([-second, first], -1) * sin


def _tensor(dtype: torch.dtype, *shape: int) -> torch.Tensor:
    return torch.empty(shape, dtype=dtype, device="meta")


def _dtype(name: str) -> torch.dtype:
    bare = name.lower().removeprefix("torch.").removeprefix("c10::").removeprefix("dt_")
    dtype = getattr(torch, DTYPES.get(bare, bare), None)
    if not isinstance(dtype, torch.dtype):
        raise CannotMeasureError(f"PyTorch has no kernel in {name}")
    return dtype
