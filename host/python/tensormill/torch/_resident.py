"""Fields that stay on a device as tensors, so that a batch uploads only its frames' numbers."""

import json
import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from .. import _native
from .._arguments import whole_number
from .._arrays import Array
from ._tensors import Batch, as_tensor

_PIECE_BYTES = 16 << 20
# PyTorch cannot index these on every device, and a gather only moves their bits.
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def room_on(device: torch.device, device_bytes: int | None, share: float = 0.25) -> int:
    """The bytes that arrays may take. By default, most of a CUDA device is left to the model."""
    if device_bytes is not None:
        return whole_number("device_bytes", device_bytes)
    return int(torch.cuda.mem_get_info(device)[0] * share) if device.type == "cuda" else 0


def copied(
    read: Callable[[int, int], Array], shape: tuple[int, ...], dtype: str, device: torch.device
) -> Tensor:
    """A tensor that is filled a piece at a time, so that host memory need not hold it all."""
    with torch.inference_mode(False):
        tensor = torch.empty(shape, dtype=getattr(torch, dtype), device=device)
        rows = max(_PIECE_BYTES // max(math.prod(shape[1:]) * tensor.itemsize, 1), 1)
        for start in range(0, shape[0], rows):
            tensor[start : start + rows] = as_tensor(read(start, min(start + rows, shape[0])))
    return tensor


class ResidentFields:
    """The smallest of a loader's plain fields, as many as fit."""

    def __init__(self, native: _native.Loader, device: torch.device, room: int) -> None:
        self.tensors: dict[str, Tensor] = {}
        self._dtypes = {it["name"]: it["dtype"] for it in json.loads(native.schema())}
        plain = []
        for field, frames in json.loads(native.plain_fields()):
            shape, dtype = (frames, *field["shape"]), field["dtype"]
            size = math.prod(shape) * getattr(torch, dtype).itemsize
            plain.append((size, field["name"], shape, dtype))
        for size, name, shape, dtype in sorted(plain):
            if (room := room - size) < 0:
                break
            try:
                self.tensors[name] = copied(
                    partial(native.plain_frames, name), shape, dtype, device
                )
            except torch.OutOfMemoryError:
                break

    def gather(self, batch: Batch) -> Batch:
        """Replaces each resident field's frame numbers, which are on the device, by the frames."""
        for name, frames in self.tensors.items():
            numbers, bits = batch[name], frames.view(_SIGNED.get(frames.dtype, frames.dtype))
            chosen = bits.index_select(0, numbers.reshape(-1)).view(frames.dtype)
            chosen = chosen.view((*numbers.shape, *frames.shape[1:]))
            batch[name] = chosen.to(getattr(torch, self._dtypes[name]))
        return batch
