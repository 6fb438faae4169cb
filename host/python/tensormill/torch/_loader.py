"""A loader that yields tensors."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any, SupportsIndex, Unpack

import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from .. import _ranks
from .._arguments import PathLike, whole_number
from .._dataset import Dataset
from .._host import Host
from .._loader import Part, Resumable
from .._native import Position
from .._options import Options
from .._recipe import Recipe
from ..errors import UsageError
from ._callers import AcceleratedPass, is_dealt_out, is_dispatched, lightning_progress
from ._passes import BATCH, EPOCH, SERIAL, Followed
from ._resident import ResidentFields, room_on
from ._tensors import Batch, as_tensors, moved, usable_device


class Loader(Followed, Resumable, IterableDataset[Batch]):
    """Like `tensormill.Loader`, but batches are dicts of tensors on `device`.

    Workers, its own or a `DataLoader`'s, take turns at the batches, so the order stays the same.
    """

    _serial: int | None = None
    """In a worker, that of the parent's pass which it took up last."""
    _next_in_worker: Position | None = None
    """In a worker, where its own code has told it to go on."""
    _is_dealt_out = False
    _resident: ResidentFields | None = None

    def __init__(
        self,
        dataset: Dataset,
        recipe: Recipe | PathLike | None = None,
        *,
        part: Part = "train",
        rank: int | None = None,
        world_size: int | None = None,
        device: torch.device | str = "cpu",
        device_bytes: int | None = None,
        num_workers: int = 0,
        multiprocessing_context: str | None = None,
        host: Host | None = None,
        **options: Unpack[Options],
    ) -> None:
        """`rank` and `world_size` default to those of `torch.distributed`, once it has started.

        Fields stay on the device within `device_bytes`: by default a quarter of what CUDA has free.
        """
        self.device = usable_device(device)
        is_given = device_bytes is not None
        self.device_bytes = whole_number("device_bytes", device_bytes or 0) if is_given else None
        self.num_workers = whole_number("num_workers", num_workers)
        self.multiprocessing_context = multiprocessing_context
        self._given_share, self._process = (rank, world_size), os.getpid()
        super().__init__(dataset, recipe, options, part, _ranks.share(rank, world_size), host)

    def __iter__(self) -> Iterator[Batch]:
        if worker := get_worker_info():
            self._position = self._start_in_worker(worker.id)
            return self._in_worker(self._position, worker.num_workers)
        if self.num_workers == 0:
            self._is_counted = True
            self._prepare_pass()
            if resident := self._resident_fields():
                plans = self._native.iterate_numbering(self._begin_pass(), list(resident.tensors))
                return map(
                    resident.gather, map(partial(_moved, self.device), map(as_tensors, plans))
                )
            batches: Iterator[Batch] = map(as_tensors, self._native.iterate(self._begin_pass(), 1))
        else:
            batches = self._start_workers()
        return batches if self.device.type == "cpu" else map(partial(_moved, self.device), batches)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order and the random draws. A state loaded for this epoch is kept."""
        super().set_epoch(epoch)
        if worker := get_worker_info():
            self._next_in_worker = Position(self.epoch, worker.id)

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch delivered. One rank's state serves every rank."""
        epoch, batch, count = self._position.epoch, self._position.batch, len(self)
        if worker := get_worker_info():
            return self._state_at(epoch, min(batch, count)) | {"worker": worker.id}
        if self._accelerated and not AcceleratedPass.running() and not is_dealt_out():
            running, epoch, first = self._accelerated
            batch = first + running.batches
            # accelerate cannot begin a pass that has no batch left.
            if running.has_ended or batch >= count:
                epoch, batch = epoch + 1, 0
        if batch > 0 and not self._is_counted:
            raise UsageError(
                "workers are reading this loader through another dataset, so only they know its "
                "place; use torchdata's StatefulDataLoader, and have that dataset's state_dict "
                "and load_state_dict call the loader's"
            )
        dealing = {"is_dealt_out": True} if self._is_dealt_out else {}
        return self._state_at(epoch, min(batch, count)) | dealing

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from there. Data, recipe and world size must be the same."""
        if isinstance(state, Mapping) and state.get("fingerprint") != self._native.fingerprint:
            self._is_dealt_out = self._is_dealt_out or "is_dealt_out" in state
            self._settle_share()
        position, worker = self._position_in(state), get_worker_info()
        if worker:
            turn = 0 if "worker" in state else worker.id
            self._next_in_worker = Position(position.epoch, position.batch + turn)
            self._tell_parent(position.epoch)
        elif (progress := lightning_progress()) and progress.is_after_epoch and position.batch > 0:
            # Lightning leaves a pass at its last step, and resumes with the next epoch.
            position = Position(position.epoch + 1, 0)
        self._drop_early_pass()
        self._position, self._is_fresh, self._accelerated = position, False, None

    def take(self, indexes: Iterable[SupportsIndex]) -> Batch:
        """One batch of the windows at these places in the unshuffled order."""
        return _moved(self.device, as_tensors(self._take(indexes)))

    @property
    def resident_fields(self) -> list[str]:
        """The fields that stay on the device, and are gathered there."""
        resident = self._resident_fields()
        return sorted(resident.tensors) if resident else []

    def _resident_fields(self) -> ResidentFields | None:
        """They are copied for the first pass, by when the model has taken its room."""
        is_due = self._resident is None and self.num_workers == 0
        if is_due and (room := room_on(self.device, self.device_bytes)):
            self._resident = ResidentFields(self._native, self.device, room)
        return self._resident if self._resident and self._resident.tensors else None

    def __getstate__(self) -> tuple[Any, ...]:
        attributes, *rest = super().__getstate__()
        return attributes | {"_resident": None}, *rest

    def _settle_share(self) -> tuple[int, int]:
        """A launcher may start `torch.distributed` after the loader was made."""
        if get_worker_info():
            return self._share
        self._is_dealt_out = self._is_dealt_out or is_dealt_out()
        if self._is_dealt_out and self._given_share[1] not in (None, 1):
            raise UsageError(
                "accelerate deals a prepared loader's batches out itself; leave rank and "
                "world_size unset, or leave the loader out of prepare()"
            )
        share = self._share
        if self._is_dealt_out:
            share = 0, 1
        elif _ranks.has_started():
            share = _ranks.share(*self._given_share)
        if share != self._share:
            self._share, frozen = share, self.freeze()
            self._load(frozen, frozen)
            self._resident = None
        return share

    def _prepare_pass(self) -> None:
        share, was_dealt_out, self._is_dealt_out = self._share, self._is_dealt_out, False
        is_inside_epoch = self._position.batch > 0 and not self._position.is_under_way
        if self._settle_share() != share and was_dealt_out and is_inside_epoch:
            raise UsageError("this state is of a loader that accelerate prepared; prepare it again")
        if self._native.texts and is_dispatched():
            raise UsageError(
                f"accelerate cannot deal out the text {self._native.texts[0]!r}; leave the loader "
                "out of prepare() and give it device=accelerator.device, since it takes its own "
                "share of each epoch"
            )
        if self._is_fresh and (progress := lightning_progress()):
            own = [
                it for it in progress.states if it.get("fingerprint") == self._native.fingerprint
            ]
            if own:
                self.load_state_dict(own[0])
        super()._prepare_pass()

    def _start_in_worker(self, turn: int) -> Position:
        serial, last = self._announced(SERIAL), self._serial
        chosen, self._next_in_worker, self._serial = self._next_in_worker, None, serial or 0
        if chosen:
            return chosen
        if serial is not None and serial != last:
            return Position(self._announced(EPOCH) or 0, (self._announced(BATCH) or 0) + turn)
        if last is not None:
            return Position(self._position.epoch + 1, turn)
        if self._is_fresh and self._process != os.getpid():
            raise UsageError(
                "this loader cannot tell one pass of its DataLoader from the next; make it an "
                "attribute of that one's dataset, or call its set_epoch before each pass"
            )
        return Position(self._position.epoch, self._position.batch + turn)

    def _in_worker(self, position: Position, workers: int) -> Iterator[Batch]:
        """A worker's batches. It stays in the epoch at the end, since other workers may lag."""
        for batch in self._native.iterate(Position(position.epoch, position.batch), workers):
            position.advance(workers)
            yield as_tensors(batch)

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


def _moved(device: torch.device, batch: Batch) -> Batch:
    return {name: it if isinstance(it, list) else moved(it, device) for name, it in batch.items()}
