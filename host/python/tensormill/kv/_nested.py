"""Cells that are dicts and lists. Each value crosses into the native module as a tag and a content."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ..errors import UsageError
from ._tensors import array, is_a, is_numeric, raw_tensor, torch_tensor

Tagged: TypeAlias = tuple[str, Any]

MOST_DEPTH = 64


@dataclass(frozen=True)
class Kept:
    """A cell that comes back as the kind of object that it is, whatever `get` is asked for."""

    value: object


def cell(name: str, value: object) -> tuple[str] | Tagged:
    """The text of a JSON value if that gives the value back, and otherwise a nested value."""
    try:
        if _is_json(value):
            return (json.dumps(value, allow_nan=False, separators=(",", ":")),)
    except (ValueError, RecursionError):
        pass
    return _tagged(name, value.value if isinstance(value, Kept) else value, 0)


def _is_json(value: object) -> bool:
    if type(value) is dict:
        return all(type(key) is str for key in value) and all(map(_is_json, value.values()))
    if type(value) is list:
        return all(map(_is_json, value))
    return value is None or type(value) in (str, int, float, bool)


def _tagged(name: str, value: Any, depth: int) -> Tagged:
    if depth > MOST_DEPTH:
        raise UsageError(f"field {name!r}: a cell can nest {MOST_DEPTH} levels deep")

    def each(items: Any) -> list[Tagged]:
        return [_tagged(name, item, depth + 1) for item in items]

    if is_a(value, "torch", "Tensor"):
        return "torch", raw_tensor(name, value)
    if is_numeric(value):
        return "array" if isinstance(value, np.ndarray) else "scalar", raw_tensor(name, value)
    if value is None or isinstance(value, bool | int | float | str | bytes):
        return "plain", value
    if isinstance(value, bytearray | memoryview):
        return "plain", bytes(value)
    if isinstance(value, np.ndarray):
        dtype = "T" if value.dtype.kind == "T" else value.dtype.str
        return "objects", (dtype, value.shape, each(value.ravel().tolist()))
    if is_a(value, "tensordict", "NonTensorData") or is_a(value, "tensordict", "NonTensorStack"):
        return _tagged(name, value.tolist() if value.batch_size else value.data, depth)
    if isinstance(value, Mapping):
        keys = [key.item() if isinstance(key, np.generic) else key for key in value.keys()]  # noqa: SIM118
        return "dict", list(zip(each(keys), each(value.values()), strict=True))
    if isinstance(value, list | tuple):
        return "list" if isinstance(value, list) else "tuple", each(value)
    raise UsageError(
        f"field {name!r}: a cell holds tensors, text, bytes, numbers, and dicts and lists of them, "
        f"but no {type(value).__name__}"
    )


def restored(tagged: Tagged) -> Any:
    tag, content = tagged
    match tag:
        case "plain":
            return content
        case "array":
            return array(content)
        case "scalar":
            return array(content)[()]
        case "torch":
            try:
                return torch_tensor(content)
            except ImportError:
                return array(content)
        case "dict":
            return {restored(key): restored(value) for key, value in content}
        case "objects":
            dtype, shape, items = content
            objects = np.fromiter(map(restored, items), object, len(items))
            return objects.astype(dtype, copy=False).reshape(shape)
    return (list if tag == "list" else tuple)(map(restored, content))
