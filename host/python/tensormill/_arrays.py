"""The slow ways into an array, which the native module takes when it is given anything unusual."""

import importlib
import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import UsageError

Array: TypeAlias = NDArray[Any]


def dtype_named(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        try:
            importlib.import_module("ml_dtypes")
        except ImportError:
            raise UsageError("NumPy needs the ml_dtypes package for a bfloat16 field") from None
    return np.dtype(name)


def _is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _is_bfloat16(value: Any) -> bool:
    return _is_tensor(value) and str(value.dtype) == "torch.bfloat16"


def unmasked(value: Any) -> Any:
    """NaN in each masked cell, where NumPy would hand over whatever lies beneath the mask."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        return np.ma.filled(value.astype(np.result_type(value, np.float32)), np.nan)
    return value


def as_numbers(field: str, value: Any) -> Array:
    if _is_bfloat16(value):
        bits = value.detach().view(sys.modules["torch"].int16).numpy(force=True)
        return np.asarray(bits).view(dtype_named("bfloat16"))
    try:
        # A model's output may be on a GPU, and may need gradients.
        array = np.asarray(value.numpy(force=True) if _is_tensor(value) else value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"field {field!r} is not an array: {error}") from None
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise UsageError(f"field {field!r} holds {array.dtype}, not real numbers")
    return array


def cleaned(field: str, value: Any, dtype: np.dtype[Any]) -> Array:
    """The values in C order and of this type. Floats may be rounded, but not to infinity."""
    array = as_numbers(field, value.float() if _is_bfloat16(value) else unmasked(value))
    if array.dtype == dtype and array.flags.c_contiguous:
        return array
    with np.errstate(invalid="ignore", over="ignore"):
        clean = array.astype(dtype, order="C", copy=False)
    if np.can_cast(array.dtype, dtype):
        return clean
    kept = (array, clean) if dtype.kind in "biu" else (np.isinf(array), np.isinf(clean))
    if not np.array_equal(*kept):
        raise UsageError(
            f"field {field!r} is {dtype}, which cannot hold these {array.dtype} values"
        )
    return clean


def as_float32(name: str, value: ArrayLike) -> Array:
    """A copy in C order. What is too large becomes infinite, which its reader then refuses."""
    with np.errstate(over="ignore"):
        return as_numbers(name, value).astype(np.float32, order="C")
