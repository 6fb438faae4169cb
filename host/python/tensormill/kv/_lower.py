"""Columns on their way into a store, in the forms that the native module takes."""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._arrays import Array, cleaned, dtype_named
from ..errors import UsageError
from ._columns import Padded, Ragged

RawTensor: TypeAlias = tuple[str, Sequence[int], Array]
"""The element type, the shape and the bytes."""


def column(name: str, given: Any, field_type: Callable[[], str | None]) -> object:
    """`field_type` asks the store, so it is called only if the values have no type of their own."""
    if is_a(given, "torch", "Tensor"):
        return _nested(name, given) if given.is_nested else _tensor(name, given)
    if isinstance(given, Ragged):
        return _ragged(name, given.values, given.offsets, given.axis)
    if _is_numeric(given):
        return _tensor(name, given)
    values = _listed(name, given)
    if not all(isinstance(value, str | bytes) or _is_tensor(value) for value in values):
        values = _numbers_as_arrays(name, values, field_type())
    return [_cell(name, value) for value in values]


def is_a(value: object, module: str, kind: str) -> bool:
    """Like `isinstance`, without importing a package that the caller has no use for."""
    # Another thread may be halfway through importing it.
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def _is_numeric(value: object) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "OSTU"


def _is_tensor(value: object) -> bool:
    return _is_numeric(value) or is_a(value, "torch", "Tensor")


def _tensor(name: str, value: Any) -> RawTensor:
    if is_a(value, "torch", "Tensor"):
        torch, dtype = sys.modules["torch"], str(value.dtype).removeprefix("torch.")
        if value.is_nested or value.layout != torch.strided:
            raise UsageError(f"field {name!r}: a cell cannot be a nested or sparse tensor")
        # NumPy may lack the type, but not an integer of its size.
        alike = {1: torch.uint8, 2: torch.int16}.get(value.element_size(), value.dtype)
        array = value.detach().view(alike).numpy(force=True)
    elif np.ma.is_masked(value):
        raise UsageError(f"field {name!r}: a masked array would lose its mask")
    else:
        array = np.asarray(value)
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("<"))
        dtype = array.dtype.name
    return dtype, array.shape, array.ravel().view(np.uint8)


def _ragged(name: str, values: Any, offsets: Any, axis: int) -> object:
    tensor = _tensor(name, values)
    axes, offsets = len(tensor[1]), cleaned(name, offsets, np.dtype(np.uint64))
    if not isinstance(axis, int) or not -axes <= axis < axes or offsets.ndim != 1:
        raise UsageError(f"field {name!r} needs a list of offsets, and one of its {axes} axes")
    return tensor, axis % axes, offsets.tolist()


def _nested(name: str, tensor: Any) -> object:
    if tensor.layout != sys.modules["torch"].jagged:
        return [_tensor(name, row) for row in tensor.unbind()]
    axis = next(at for at, size in enumerate(tensor.shape[1:]) if not isinstance(size, int))
    values, offsets = tensor.values(), tensor.offsets().cpu()
    if tensor.lengths() is not None:
        # This nested tensor's rows have gaps between them.
        values = sys.modules["torch"].cat(tensor.unbind(), axis)
        offsets = np.cumsum([0, *tensor.lengths().tolist()])
    start, stop = int(offsets[0]), int(offsets[-1])
    return _ragged(name, values.narrow(axis, start, stop - start), offsets - start, axis)


def _listed(name: str, given: Any) -> list[Any]:
    if isinstance(given, Padded):
        raise UsageError(f"field {name!r}: a store takes ragged cells without their padding")
    if is_a(given, "tensordict", "NonTensorStack") or is_a(given, "tensordict", "NonTensorData"):
        given = given.tolist()
    elif isinstance(given, Mapping):
        raise UsageError(f"field {name!r} is a mapping; flatten it into fields of its own")
    elif hasattr(given, "tolist"):
        given = given.tolist()
    if not isinstance(given, Sequence) or isinstance(given, str | bytes | bytearray):
        kind = type(given).__name__
        raise UsageError(f"field {name!r} must be an array or a list of samples, not {kind}")
    return list(given)


def _numbers_as_arrays(name: str, values: list[Any], field_type: str | None) -> list[Any]:
    """Python's numbers and lists of them take the field's type, or else one that holds them all."""
    if field_type == "any":
        return values
    if field_type is None:
        if all(isinstance(value, list | tuple) and not value for value in values):
            raise UsageError(
                f'field {name!r} has only empty lists; declare it, as "int64[*]" or "any"'
            )
        return _as_new_field(values) or values
    dtype, _, axes = field_type.partition("[")
    # An empty list cannot show the axes inside it.
    inner = [0 if axis == "*" else int(axis) for axis in axes[:-1].split(",")[1:]]

    def convert(value: Any) -> Array:
        array = cleaned(name, value, dtype_named(dtype))
        return array.reshape(0, *inner) if array.shape == (0,) else array

    return [value if _is_tensor(value) else convert(value) for value in values]


def _as_new_field(values: list[Any]) -> list[Array] | None:
    try:
        arrays = [np.asarray(value) for value in values]
    except (ValueError, TypeError, RuntimeError):
        return None
    filled = [array for array in arrays if array.size]
    kinds = {array.dtype.kind for array in filled}
    forms = {(array.ndim, array.shape[1:]) for array in arrays if array.shape != (0,)}
    is_scalar = any(array.ndim == 0 for array in arrays)
    if kinds not in ({"b"}, {"i"}, {"f"}, {"i", "f"}) or len(forms) != 1:
        return None
    if is_scalar and len(filled) < len(arrays):
        return None
    dtype, inner = np.result_type(*{array.dtype for array in filled}), filled[0].shape[1:]
    typed = [
        array.astype(dtype) if array.size else np.empty((0, *inner), dtype) for array in arrays
    ]
    # NumPy turns a large integer beside a float into the nearest float.
    is_exact = dtype.kind != "f" or all(
        not (np.abs(array) >= 2**53).any() or array.tolist() == np.asarray(value, object).tolist()
        for array, value in zip(typed, values, strict=True)
    )
    return typed if is_exact else None


def _cell(name: str, value: object) -> object:
    if isinstance(value, str | bytes):
        return value
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if _is_tensor(value):
        return _tensor(name, value)
    try:
        text = json.dumps(value, allow_nan=False, default=_plain, separators=(",", ":"))
        _check_keys(value)
    except (TypeError, ValueError, RecursionError) as error:
        kinds = "a tensor, text, bytes or a JSON value"
        raise UsageError(f"field {name!r}: a cell must be {kinds}, and {error}") from None
    return (text,)


def _plain(value: object) -> object:
    if isinstance(value, np.bool_ | np.integer | np.float16 | np.float32):
        return value.item()
    raise TypeError(f"JSON has no {type(value).__name__}")


def _check_keys(value: object) -> None:
    """`json` would turn the key 1 into "1" without a word."""
    if isinstance(value, dict):
        if not all(isinstance(key, str) for key in value):
            raise TypeError("JSON's keys are strings")
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            _check_keys(item)
