"""The trainer's first step on a batch, from bytes to floats, in memory that is used again.

On the CPU, LeRobot's own conversion spends most of its time on fresh pages, and costs far more
than loading a batch from the frame cache.
"""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..torch._tensors import Batch

# For each camera, memory that no tensor uses any more.
_spares: dict[str, NDArray[np.float32]] = {}


def prepare_batch(theirs: Callable[..., Any], batch: Batch, cameras: list[str], *rest: Any) -> Any:
    for name in batch.keys() & cameras:
        if batch[name].dtype == torch.uint8 and batch[name].device.type == "cpu":
            batch[name] = _as_floats(name, batch[name].numpy())
    return theirs(batch, cameras, *rest)


def _as_floats(camera: str, pictures: NDArray[np.uint8]) -> torch.Tensor:
    memory = _spares.pop(camera, None)
    if memory is None or memory.shape != pictures.shape:
        memory = np.empty(pictures.shape, np.float32)
    floats = np.divide(pictures, np.float32(255), out=memory).view()
    weakref.finalize(floats, _spares.__setitem__, camera, memory)
    return torch.from_numpy(floats)
