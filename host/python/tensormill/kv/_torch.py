"""Columns on their way out of a store, as PyTorch tensors over the same memory."""

from typing import Any

import torch
from torch.nested._internal.nested_tensor import NestedTensor

from .._arrays import Array
from ..errors import UsageError
from . import _lift
from ._columns import Padded
from ._tensors import torch_tensor


def batch(columns: _lift.RawColumns) -> dict[str, Any]:
    return _lift.batch(columns, torch_tensor, _jagged)


def tensordict(columns: _lift.RawColumns, samples: int) -> Any:
    """A padded field's mask is `<field>_mask`."""
    from tensordict import TensorDict

    entries = {}
    for name, column in batch(columns).items():
        if isinstance(column, Padded):
            if f"{name}_mask" in columns:
                raise UsageError(
                    f"the mask of {name!r} would take the place of field '{name}_mask'"
                )
            entries[name], entries[f"{name}_mask"] = column
        else:
            entries[name] = _stack(column) if isinstance(column, list) else column
    return TensorDict(entries, batch_size=[samples])


def _stack(cells: list[Any]) -> Any:
    from tensordict import NonTensorData, NonTensorStack

    wrapped = [NonTensorData(data=cell, batch_size=[]) for cell in cells]
    return NonTensorStack(*wrapped) if cells else NonTensorData(data=None, batch_size=[0])


def _jagged(values: torch.Tensor, offsets: Array, axis: int) -> torch.Tensor:
    """What `nested_tensor_from_jagged` makes, without its trip through the dispatcher.

    Attention and padding need the extreme lengths, which it keeps as the sizes of empty tensors.
    """
    lengths = offsets[1:] - offsets[:-1]
    shortest, longest = (lengths.min(), lengths.max()) if len(lengths) else (0, 0)
    extremes = {"min_seqlen": torch.empty(shortest, 0), "max_seqlen": torch.empty(longest, 0)}
    return NestedTensor(
        values, torch.from_numpy(offsets), _ragged_idx=axis + 1, _metadata_cache=extremes
    )
