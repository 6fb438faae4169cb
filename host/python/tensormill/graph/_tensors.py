"""Arrays on their way to and from PyTorch, which need not be installed."""

import importlib.util
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np

from .._arrays import Array
from ..errors import UsageError

Tensor: TypeAlias = Any
"""A `torch.Tensor`, or a NumPy array."""


@dataclass(frozen=True)
class Destination:
    """Where tensors are delivered."""

    device: Any
    """A `torch.device`, or `None` for NumPy."""

    @classmethod
    def named(cls, device: Any, tensors: str | None) -> Self:
        if tensors not in (None, "torch", "numpy"):
            raise UsageError(f"tensors must be 'torch' or 'numpy', not {tensors!r}")
        if tensors == "numpy" or importlib.util.find_spec("torch") is None:
            if tensors == "torch" or str(device) not in ("auto", "cpu", "gpu"):
                raise UsageError(f"tensors on the device {device!r} need PyTorch")
            return cls(None)
        import torch

        if device in ("auto", "gpu"):
            device = "cuda" if torch.cuda.is_available() else "cpu"
        try:
            return cls(torch.empty(0, device=device).device)
        except (AssertionError, RuntimeError, TypeError) as error:
            raise UsageError(f"PyTorch cannot use the device {device!r}: {error}") from None

    @classmethod
    def of(cls, tensor: Tensor) -> Self:
        return cls(None if isinstance(tensor, np.ndarray) else tensor.device)

    @property
    def is_host(self) -> bool:
        return self.device is None or self.device.type == "cpu"

    def deliver(self, values: Tensor) -> Tensor:
        if self.device is None:
            return on_host(values)
        import torch

        return torch.as_tensor(values, device=self.device)

    def deliver_all(self, arrays: Mapping[str, Array]) -> dict[str, Tensor]:
        return {name: self.deliver(array) for name, array in arrays.items()}

    def stack(self, tensors: Sequence[Tensor]) -> Tensor:
        if self.device is None:
            return np.stack(tensors)
        import torch

        return torch.stack(tuple(tensors))

    def columns(self, matrix: Tensor, picks: Sequence[int]) -> Tensor:
        """A new matrix of these columns, in C order."""
        if self.is_host:
            return self.deliver(np.ascontiguousarray(on_host(matrix)).take(picks, 1))
        return matrix.index_select(1, self.deliver(np.array(picks)))


def on_host(values: Tensor) -> Array:
    return np.asarray(values.numpy(force=True) if hasattr(values, "numpy") else values)


def by_step(tensors: Mapping[str, Tensor]) -> list[dict[str, Tensor]]:
    """From a tensor for each name to a dict for each step. They share their memory."""
    steps = zip(*tensors.values(), strict=True)
    return [dict(zip(tensors, step, strict=True)) for step in steps]
