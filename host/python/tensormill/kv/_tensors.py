"""Arrays and tensors in the form in which they cross into the native module, and back."""

import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from .._arrays import Array, dtype_named
from ..errors import UsageError

RawTensor: TypeAlias = tuple[str, Sequence[int], Array]
"""The element type, the shape and the bytes."""


def is_a(value: object, module: str, kind: str) -> bool:
    """Like `isinstance`, without importing a package that the caller has no use for."""
    # Another thread may be halfway through importing it.
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def is_numeric(value: object) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "OSTU"


def is_tensor(value: object) -> bool:
    return is_numeric(value) or is_a(value, "torch", "Tensor")


def raw_tensor(name: str, value: Any) -> RawTensor:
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


def array(raw: RawTensor) -> Array:
    dtype, shape, data = raw
    return data.view(dtype_named(dtype)).reshape(shape)


def torch_tensor(raw: RawTensor) -> Any:
    import torch

    dtype, shape, data = raw
    if dtype == "bfloat16":
        return torch_tensor(("int16", shape, data)).view(torch.bfloat16)
    return torch.from_numpy(array(raw))
