"""Arrays on their way to and from PyTorch, which need not be installed."""

import functools
import importlib.util
import itertools
import operator
import sys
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
    def named(cls, device: Any, to: str | None) -> Self:
        if to not in (None, "torch", "numpy"):
            raise UsageError(f"to must be 'torch' or 'numpy', not {to!r}")
        if to == "numpy" or importlib.util.find_spec("torch") is None:
            if to == "torch" or str(device) not in ("auto", "cpu", "gpu"):
                raise UsageError(f"tensors on the device {device!r} need PyTorch")
            return cls(None)
        from ..torch._tensors import usable_device

        return cls(usable_device("auto" if device == "gpu" else device))

    @staticmethod
    def of(tensor: Tensor) -> "Destination":
        return _destination(None if isinstance(tensor, np.ndarray) else tensor.device)

    @functools.cached_property
    def _is_host(self) -> bool:
        return self.device is not None and self.device.type == "cpu"

    def deliver(self, array: Array) -> Tensor:
        if self.device is None:
            return array
        tensor = sys.modules["torch"].from_numpy(array)
        return tensor if self._is_host else _moved(tensor, self.device)

    def deliver_all(self, arrays: Mapping[str, Array]) -> dict[str, Tensor]:
        if self._is_host:
            return dict(
                zip(arrays, map(sys.modules["torch"].from_numpy, arrays.values()), strict=True)
            )
        return {name: self.deliver(array) for name, array in arrays.items()}

    def deliver_shared(self, arrays: Mapping[str, Array]) -> dict[str, Tensor]:
        """Tensors for many batches: read-only arrays, or PyTorch's that count their changes."""
        if self.device is None:
            for array in arrays.values():
                array.flags.writeable = False
            return dict(arrays)
        with sys.modules["torch"].inference_mode(False):
            return self.deliver_all(arrays)

    def move(self, tensor: Tensor) -> Tensor:
        """A tensor of the caller's, on this device."""
        if self.device is None or not hasattr(tensor, "to"):
            return self.deliver(on_host(tensor))
        return tensor if tensor.device == self.device else tensor.to(self.device)


@functools.cache
def _destination(device: Any) -> Destination:
    return Destination(device)


def _moved(tensor: Tensor, device: Any) -> Tensor:
    from ..torch._tensors import moved

    return moved(tensor, device)


def on_host(values: Tensor) -> Array:
    return np.asarray(values.numpy(force=True) if hasattr(values, "numpy") else values)


Days: TypeAlias = Sequence[Mapping[str, Tensor]]


class ByDay(list[dict[str, Tensor]]):
    """A dict for each day, of views into one tensor for each name."""

    def __init__(self, wholes: Mapping[str, Tensor]) -> None:
        views = {
            name: it.unbind() if hasattr(it, "unbind") else tuple(it) for name, it in wholes.items()
        }
        days = zip(*views.values(), strict=True)
        super().__init__(map(dict, map(zip, itertools.repeat(views), days)))
        self.wholes, self.views = wholes, views

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def stacked(days: Days, name: str) -> Tensor:
    """One name's tensors of all days, on their device."""
    try:
        tensors = [day[name] for day in days]
        first = tensors[0]
    except LookupError:
        raise UsageError(f"each day must have {name!r}") from None
    # Unless the caller has replaced some days, all are still views of one tensor.
    if isinstance(days, ByDay):
        views = days.views.get(name, ())
        if len(views) == len(tensors) and all(map(operator.is_, tensors, views)):
            return days.wholes[name]
    try:
        if hasattr(first, "unbind") and all(type(it) is type(first) for it in tensors):
            return sys.modules["torch"].stack([it.to(first.device) for it in tensors])
        return np.stack([on_host(tensor) for tensor in tensors])
    except (ValueError, RuntimeError):
        raise UsageError(f"{name!r} must have one shape on all days") from None
