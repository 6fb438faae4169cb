"""A loader that yields tensors."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import SupportsIndex, Unpack

import torch
import torch.distributed
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from .._arguments import PathLike, whole_number
from .._dataset import Dataset
from .._host import Host
from .._loader import Part, Resumable
from .._native import Position
from .._options import Options
from .._recipe import Recipe
from ._tensors import Batch, as_tensors, usable_device


class Loader(Resumable, IterableDataset[Batch]):
    """Like `tensormill.Loader`, but batches are dicts of tensors on `device`.

    Workers, its own or a `DataLoader`'s, take turns at the batches, so the order stays the same.
    """

    def __init__(
        self,
        dataset: Dataset,
        recipe: Recipe | PathLike | None = None,
        *,
        part: Part = "train",
        rank: int | None = None,
        world_size: int | None = None,
        device: torch.device | str = "cpu",
        num_workers: int = 0,
        multiprocessing_context: str | None = None,
        host: Host | None = None,
        **options: Unpack[Options],
    ) -> None:
        """`rank` and `world_size` default to those of `torch.distributed`, if it has started."""
        self.device = usable_device(device)
        self.num_workers = whole_number("num_workers", num_workers)
        self.multiprocessing_context = multiprocessing_context
        super().__init__(dataset, recipe, options, part, _share(rank, world_size), host)

    def __iter__(self) -> Iterator[Batch]:
        if worker := get_worker_info():
            position = self._begin_pass(skip=worker.id)
            return map(as_tensors, self._native.iterate(position, worker.num_workers))
        position = self._begin_pass()
        if self.num_workers == 0:
            batches: Iterator[Batch] = map(as_tensors, self._native.iterate(position, 1))
        else:
            batches = _counted(self._start_workers(), position)
        return batches if self.device.type == "cpu" else map(partial(_moved, self.device), batches)

    def take(self, indexes: Iterable[SupportsIndex]) -> Batch:
        """One batch of the windows at these places in the unshuffled order."""
        return _moved(self.device, as_tensors(self._take(indexes)))

    def _start_workers(self) -> Iterator[Batch]:
        workers = DataLoader(
            self,
            batch_size=None,
            num_workers=self.num_workers,
            multiprocessing_context=self.multiprocessing_context,
            # Seeding the workers would otherwise draw from the model's random numbers.
            generator=torch.Generator(),
        )
        return iter(workers)


def _share(rank: int | None, world_size: int | None) -> tuple[int, int]:
    is_started = torch.distributed.is_available() and torch.distributed.is_initialized()
    if world_size is None:
        world_size = torch.distributed.get_world_size() if is_started else 1
    if rank is None:
        rank = torch.distributed.get_rank() if is_started and world_size != 1 else 0
    return rank, world_size


def _counted(batches: Iterator[Batch], position: Position) -> Iterator[Batch]:
    for batch in batches:
        position.advance(1)
        yield batch
    position.end_epoch()


def _moved(device: torch.device, batch: Batch) -> Batch:
    def move(tensor: torch.Tensor) -> torch.Tensor:
        if device.type in ("cuda", "xpu"):
            # Only a copy from pinned memory can overlap with the model's work.
            return tensor.pin_memory().to(device, non_blocking=True)
        return tensor.to(device)

    return {name: one if isinstance(one, list) else move(one) for name, one in batch.items()}
