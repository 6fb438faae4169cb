"""Arrays as tensors, and batches as the lists of samples that a `DataLoader` expects."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from .._arrays import Array
from ..errors import UsageError

Batch: TypeAlias = dict[str, Any]
"""A tensor for each field, and for `task` and other text a list of str."""


def usable_device(device: torch.device | str) -> torch.device:
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise UsageError(f"device {device!r} cannot be used: {error}") from None


def as_tensors(arrays: Mapping[str, Any]) -> Batch:
    """Tensors over the arrays' own memory."""
    return {name: as_tensor(array) for name, array in arrays.items()}


def moved(tensor: Tensor, device: torch.device) -> Tensor:
    if device.type in ("cuda", "xpu"):
        # Only a copy from pinned memory can overlap with the model's work.
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def as_tensor(array: Array | list[str]) -> Any:
    try:
        return torch.from_numpy(array)
    except TypeError:
        if isinstance(array, list):
            return array
        if array.dtype.name != "bfloat16":
            raise
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)


class _NamedSample(dict[str, Tensor]):
    pass


class _TupleSample(tuple[Tensor, ...]):
    pass


class Samples(Sequence[Any]):
    """A batch that is cut into samples only if asked.

    The default `collate_fn` takes it whole, and any other sees the samples that it expects.
    """

    def __init__(self, batch: Batch | list[Tensor], size: int) -> None:
        self.batch, self._size = batch, size

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [self[one] for one in range(self._size)[index]]
        if isinstance(self.batch, dict):
            return _NamedSample({name: tensor[index] for name, tensor in self.batch.items()})
        return _TupleSample(tensor[index] for tensor in self.batch)


def _collate(samples: Sequence[Any], *, collate_fn_map: Any) -> Any:
    if isinstance(samples, Samples):
        return samples.batch
    plain = [dict(sample) if isinstance(sample, dict) else tuple(sample) for sample in samples]
    return collate(plain, collate_fn_map=collate_fn_map)


# PyTorch documents this table as the way to extend its collation, by the type of the first sample.
default_collate_fn_map.update({_NamedSample: _collate, _TupleSample: _collate})
