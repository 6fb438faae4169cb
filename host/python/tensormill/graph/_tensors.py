"""Arrays on their way to and from PyTorch, which need not be installed."""

import importlib.util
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

    @classmethod
    def of(cls, tensor: Tensor) -> Self:
        return cls(None if isinstance(tensor, np.ndarray) else tensor.device)

    @property
    def is_host(self) -> bool:
        return self.device is None or self.device.type == "cpu"

    def deliver(self, array: Array) -> Tensor:
        if self.device is None:
            return array
        tensor = sys.modules["torch"].from_numpy(array)
        return tensor if self.device.type == "cpu" else tensor.to(self.device)

    def deliver_all(self, arrays: Mapping[str, Array]) -> dict[str, Tensor]:
        return {name: self.deliver(array) for name, array in arrays.items()}

    def move(self, tensor: Tensor) -> Tensor:
        """A tensor of the caller's, on this device."""
        is_ours = self.device is not None and hasattr(tensor, "to")
        return tensor.to(self.device) if is_ours else self.deliver(on_host(tensor))


def on_host(values: Tensor) -> Array:
    return np.asarray(values.numpy(force=True) if hasattr(values, "numpy") else values)


Days: TypeAlias = Sequence[Mapping[str, Tensor]]


class ByDay(list[dict[str, Tensor]]):
    """A dict for each day, of views into one tensor for each name."""

    def __init__(self, wholes: Mapping[str, Tensor]) -> None:
        views = {
            name: it.unbind() if hasattr(it, "unbind") else tuple(it) for name, it in wholes.items()
        }
        super().__init__(
            dict(zip(views, day, strict=True)) for day in zip(*views.values(), strict=True)
        )
        self.wholes, self.views = wholes, views

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def stacked(days: Days, name: str) -> Array:
    """One name's tensors of all days, in host memory."""
    if not days or any(name not in day for day in days):
        raise UsageError(f"each day must have {name!r}")
    tensors = [day[name] for day in days]
    # Unless the caller has replaced some days, all are still views of one tensor.
    if isinstance(days, ByDay) and list(map(id, tensors)) == list(
        map(id, days.views.get(name, ()))
    ):
        return on_host(days.wholes[name])
    try:
        return np.stack([on_host(tensor) for tensor in tensors])
    except ValueError:
        raise UsageError(f"{name!r} must have one shape on all days") from None
