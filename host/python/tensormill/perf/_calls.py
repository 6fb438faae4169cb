"""What a source is asked."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from .._arguments import whole_number
from ..errors import UsageError

if TYPE_CHECKING:
    from .._native import perf as native

Shapes: TypeAlias = Iterable[Sequence[int]] | None
DTypes: TypeAlias = object
"""A type in any spelling, such as `"bf16"` or `torch.bfloat16`, or a list with one for each shape."""


class TensorSpec(NamedTuple):
    """Stands in for a tensor, of which only these matter."""

    shape: Sequence[int]
    dtype: object = None
    format: str = ""


@dataclass
class OpInvokeInfo:
    """One call of an operator. TensorCast's class of this name serves as well."""

    func: object
    """A name such as `"aten.mm"`, or `torch.ops.aten.mm.default`."""
    args: Sequence[Any] = ()
    """Arguments with a `shape` and a `dtype` are the call's inputs, also inside lists."""
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    """Numbers are axes, such as `devices`, and strings are keys, such as `dtype`."""
    out: Any = None
    """What it returns, if that is known."""


@dataclass
class ModuleCall(OpInvokeInfo):
    """A call of a traced model, with all that is needed to run it again."""

    module: str = ""
    replay: tuple[Any, Any] = field(default=((), ()), repr=False)
    """The operator's own positional and keyword arguments."""
    is_weight: list[bool] = field(default_factory=list, repr=False)


def from_json(call: Mapping[str, Any]) -> OpInvokeInfo:
    """A call as Rust writes it."""
    inputs = [TensorSpec(it["shape"], it["dtype"] or None) for it in call["inputs"]]
    axes = {name: int(value) if value % 1 == 0 else value for name, value in call["axes"]}
    return OpInvokeInfo(call["operator"], inputs, axes | dict(call["keys"]))


def invocation(op: Any, shapes: Shapes, dtypes: DTypes, named: Mapping[str, Any]) -> OpInvokeInfo:
    """The call that the arguments of a `lookup` describe."""
    if hasattr(op, "func") and hasattr(op, "args"):
        if shapes is not None or dtypes is not None:
            raise UsageError("an OpInvokeInfo has its own shapes and dtypes")
        if not named:
            return op  # type: ignore[no-any-return]
        kwargs = {**(getattr(op, "kwargs", None) or {}), **named}
        return OpInvokeInfo(op.func, op.args, kwargs, getattr(op, "out", None))
    if shapes is None:
        return OpInvokeInfo(op, (), named if dtypes is None else {"dtype": dtypes, **named})
    shapes = list(shapes)
    if not isinstance(dtypes, list | tuple):
        dtypes = [named.get("dtype") if dtypes is None else dtypes] * len(shapes)
    if len(dtypes) != len(shapes):
        raise UsageError(f"there are {len(dtypes)} dtypes for {len(shapes)} shapes")
    return OpInvokeInfo(op, list(map(TensorSpec, shapes, dtypes)), named)


def lower(info: OpInvokeInfo) -> "native.Call":
    inputs, axes, keys = list(_operands(info.args)), [], []
    for name, value in (getattr(info, "kwargs", None) or {}).items():
        if value is None:
            continue
        if name.endswith("dtype"):
            keys.append((name, _dtype_name(value)))
        elif isinstance(value, str | bool):
            keys.append((name, str(value)))
        elif isinstance(value, int | float | Real):
            axes.append((name, float(value)))
        elif name != "out":
            inputs += _operands([value])
    out = getattr(info, "out", None)
    return str(info.func), inputs, [] if out is None else list(_operands([out])), axes, keys


def _operands(values: Iterable[Any]) -> Iterator["native.Operand"]:
    for value in values:
        if hasattr(value, "shape") and hasattr(value, "dtype"):
            if not isinstance(value.shape, Iterable):
                raise UsageError(f"a shape is a list of lengths, not {value.shape!r}")
            shape = [whole_number("a shape's length", length) for length in value.shape]
            yield shape, _dtype_name(value.dtype), getattr(value, "format", "")
        elif isinstance(value, list | tuple):
            yield from _operands(value)


def _dtype_name(dtype: object) -> str:
    return "" if dtype is None else dtype.__name__ if isinstance(dtype, type) else str(dtype)
