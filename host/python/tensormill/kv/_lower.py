"""Columns on their way into a store, in the forms that the native module takes."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, cleaned, dtype_named
from ..errors import UsageError
from . import _nested
from ._columns import Padded, Ragged
from ._tensors import is_a, is_numeric, is_tensor, raw_tensor


class Types(NamedTuple):
    """What a put knows of its fields. The functions ask the store, so they are called sparingly."""

    of: Callable[[str], str | None]
    is_open: Callable[[str], bool]
    """Whether a field is `int64[]` only because it has had nothing but plain integers."""
    plain: list[str]
    """Gathers the fields whose type was guessed from Python's numbers."""


def column(name: str, given: Any, types: Types) -> object:
    if is_a(given, "torch", "Tensor"):
        return _nested_tensor(name, given) if given.is_nested else raw_tensor(name, given)
    if isinstance(given, Ragged):
        return _ragged(name, given.values, given.offsets, given.axis)
    if is_numeric(given):
        return raw_tensor(name, given)
    values = _listed(name, given)
    if not all(isinstance(value, str | bytes) or is_tensor(value) for value in values):
        values = _numbers_as_arrays(name, values, types)
    return [_cell(name, value) for value in values]


def _ragged(name: str, values: Any, offsets: Any, axis: int) -> object:
    tensor = raw_tensor(name, values)
    axes, offsets = len(tensor[1]), cleaned(name, offsets, np.dtype(np.uint64))
    if not isinstance(axis, int) or not -axes <= axis < axes or offsets.ndim != 1:
        raise UsageError(f"field {name!r} needs a list of offsets, and one of its {axes} axes")
    return tensor, axis % axes, offsets.tolist()


def _nested_tensor(name: str, tensor: Any) -> object:
    if tensor.layout != sys.modules["torch"].jagged:
        return [raw_tensor(name, row) for row in tensor.unbind()]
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


def _numbers_as_arrays(name: str, values: list[Any], types: Types) -> list[Any]:
    """Python's numbers and lists of them take the field's type, or else one that holds them all."""
    field_type = types.of(name)
    if field_type == "any":
        return values
    if field_type is None:
        if all(isinstance(value, list | tuple) and not value for value in values):
            raise UsageError(
                f'field {name!r} has only empty lists; declare it, as "int64[*]" or "any"'
            )
        types.plain.append(name)
        return _as_new_field(values) or values
    has_a_float = field_type == "int64[]" and any(isinstance(value, float) for value in values)
    if has_a_float and types.is_open(name):
        # The store turns the field and its integers into floats.
        return [np.asarray(value) if isinstance(value, int | float) else value for value in values]
    dtype, _, axes = field_type.partition("[")
    # An empty list cannot show the axes inside it.
    inner = [0 if axis == "*" else int(axis) for axis in axes[:-1].split(",")[1:]]

    def convert(value: Any) -> Array:
        array = cleaned(name, value, dtype_named(dtype))
        if dtype == "float64" and type(value) is int and array.item() != value:
            raise UsageError(f"field {name!r} is float64, which cannot hold {value}")
        return array.reshape(0, *inner) if array.shape == (0,) else array

    return [value if is_tensor(value) else convert(value) for value in values]


def _holds_arrays(value: object) -> bool:
    """Such a list is a nested cell, even if its arrays happen to have one shape."""
    if not isinstance(value, list | tuple) or set(map(type, value)) <= {int, float, bool}:
        return False
    return any(getattr(item, "ndim", 0) or _holds_arrays(item) for item in value)


def _as_new_field(values: list[Any]) -> list[Array] | None:
    try:
        if any(isinstance(value, Mapping) or _holds_arrays(value) for value in values):
            return None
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
    if is_tensor(value):
        return raw_tensor(name, value)
    return _nested.cell(name, value)
