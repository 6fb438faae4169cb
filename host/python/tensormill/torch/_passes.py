"""Following a `DataLoader`'s passes, so that each is a new epoch.

A `DataLoader` tells its dataset nothing: workers get a copy, and the original never learns that a
pass has begun or how far it has come. So importing this module wraps the constructor of
PyTorch's iterators. One whose dataset holds nothing of ours is left as it is.
"""

import functools
import weakref
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import Dataset, IterableDataset, get_worker_info
from torch.utils.data.dataloader import _BaseDataLoaderIter

from .._loader import Fitted
from .._native import Position
from ..errors import UsageError
from ._callers import AcceleratedPass, close_lightning_epoch, lightning_progress

# The cells of the memory that a pass shares with its workers.
EPOCH, BATCH, SERIAL, IS_RESTORED = range(4)
_DEEPEST_WRAPPER = 6
_MOST_WRAPPED = 10_000


class Followed(Fitted):
    """A loader or dataset that a `DataLoader` may be reading."""

    _kinship = "parent"
    _shared: torch.Tensor | None = None
    """Set in workers, and in their parent while they start."""
    _is_fresh = True
    """Whether nothing has chosen an epoch for it yet."""
    _accelerated: tuple[AcceleratedPass, int, int] | None = None
    """Accelerate's pass, with the epoch and the batch at which it began."""
    _is_counted = True
    """False if it lies inside another dataset, whose batches need not be its own."""
    _stateful: "weakref.ref[Any] | None" = None
    """The `StatefulDataLoader` that read it last."""

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order and the random draws. A state loaded for this epoch is kept."""
        last, self._accelerated = self._accelerated, None
        # Only one rank reads, and the others must keep up with its epochs.
        if last and self._position.epoch == last[1] and not self._position.is_under_way:
            self._position = Position(last[1] + 1, 0)
        if running := AcceleratedPass.running():
            # accelerate sets its own count, which restarts with a program and skips short passes.
            position = self._begin_pass() if self._position.is_under_way else self._position
            self._accelerated = running, position.epoch, position.batch
        else:
            if epoch != self._position.epoch:
                self._drop_early_pass()
            super().set_epoch(epoch)
        self._is_fresh = False

    def _prepare_pass(self) -> None:
        """A loader that Lightning has just made, or has no state of, starts where that is."""
        close_lightning_epoch()
        if self._is_fresh and (progress := lightning_progress()):
            batch = progress.batch if self._is_counted else 0
            self._position = Position(progress.epoch, min(batch, self._native.batches))
        self._is_fresh = False

    def _drop_early_pass(self) -> None:
        """A `StatefulDataLoader` begins a pass once it is asked for its state, as in `prepare`."""
        outer = self._stateful() if self._stateful else None
        if outer is not None and outer._initial_iter_for_state_dict and not get_worker_info():
            outer.load_state_dict({})

    def _tell_parent(self, epoch: int) -> None:
        """Tells the parent process the epoch that a worker's own state has."""
        if self._shared is not None:
            self._shared[EPOCH], self._shared[IS_RESTORED] = _signed(epoch), 1

    def _announced(self, cell: int) -> int | None:
        """What the parent has told this worker, if this is one."""
        if self._shared is None or get_worker_info() is None:
            return None
        return int(self._shared[cell]) % 2**64

    def __getstate__(self) -> tuple[Any, ...]:
        attributes, *rest = super().__getstate__()
        return attributes | {"_accelerated": None, "_stateful": None}, *rest


def _signed(number: int) -> int:
    return number - 2**64 * (number >= 2**63)


class _Follower:
    """Keeps one source's position in step with one of PyTorch's iterators."""

    def __init__(self, source: Followed, has_workers: bool) -> None:
        self._source = source
        self._shared = torch.zeros(4, dtype=torch.int64, device="cpu") if has_workers else None
        if self._shared is not None:
            self._shared.share_memory_()  # type: ignore[no-untyped-call]
        source._shared = self._shared
        self.begin()

    def begin(self) -> None:
        source = self._source
        keeps_place = source._is_counted or source._stateful is not None
        progress = lightning_progress() if source._is_fresh and not keeps_place else None
        self._has_lost_place = progress is not None and progress.batch > 0
        source._prepare_pass()
        self._position = position = source._begin_pass()
        self._first = position.batch
        if self._shared is not None:
            self._shared[EPOCH], self._shared[BATCH] = _signed(position.epoch), position.batch
            self._shared[SERIAL] += 1

    def note_start_of_workers(self) -> None:
        """Once they have started, a `StatefulDataLoader`'s workers have restored their states."""
        self._source._shared = None
        if self._shared is not None and self._shared[IS_RESTORED]:
            self._position, self._first = Position(int(self._shared[EPOCH]) % 2**64, 0), 0
            self._position.advance(0)
            self._source._position, self._source._accelerated = self._position, None

    def note_batches(self, count: int) -> None:
        # Not in `begin`, where Lightning would hide the error behind one of its own.
        if self._has_lost_place:
            raise UsageError(
                "Lightning cannot resume this DataLoader inside an epoch, and would repeat some "
                "samples and skip others; give it a tensormill.torch.Loader, or resume from a "
                "checkpoint at an epoch's end"
            )
        self._position.advance(max(self._first + count - self._position.batch, 0))

    def note_end(self) -> None:
        if self._position.is_under_way or self._position.batch > 0:
            self._position.end_epoch()


@functools.cache
def _followed(kind: Any) -> type[Any]:
    class FollowedIterator(kind):  # type: ignore[misc]
        _followers: list[_Follower]

        def _reset(self, loader: Any, first_iter: bool = False, **options: Any) -> None:
            for follower in [] if first_iter else self._followers:
                follower.begin()
            super()._reset(loader, first_iter, **options)
            for follower in self._followers if first_iter else []:
                follower.note_start_of_workers()

        def __next__(self) -> Any:
            try:
                batch = super().__next__()
            except StopIteration:
                for follower in self._followers:
                    follower.note_end()
                raise
            for follower in self._followers:
                follower.note_batches(self._num_yielded)
            return batch

    return FollowedIterator


def _sources(held: object, depth: int, seen: set[int]) -> Iterator[Followed]:
    """Ours among the attributes of a dataset, and of the datasets in those."""
    if id(held) in seen or depth < 0:
        return
    seen.add(id(held))
    if isinstance(held, Followed):
        yield held
        return
    if isinstance(held, Dataset) or depth == _DEEPEST_WRAPPER:
        held = getattr(held, "__dict__", None)
    if isinstance(held, list | tuple | dict) and len(held) <= _MOST_WRAPPED:
        for inner in held.values() if isinstance(held, dict) else held:
            is_nested = isinstance(inner, list | tuple | dict) and isinstance(held, dict)
            if isinstance(inner, Dataset) or is_nested:
                yield from _sources(inner, depth - 1, seen)


_construct = _BaseDataLoaderIter.__init__


@functools.wraps(_construct)
def _construct_and_follow(iterator: Any, loader: Any) -> None:
    _construct(iterator, loader)
    has_workers, followers = loader.num_workers > 0, []
    sources = list(_sources(loader.dataset, _DEEPEST_WRAPPER, set()))
    stateful = weakref.ref(loader) if hasattr(loader, "_initial_iter_for_state_dict") else None
    for source in sources:
        source._stateful = stateful
        # Without workers, a loader sees its passes for itself.
        if has_workers or not isinstance(source, IterableDataset):
            source._is_counted = source is loader.dataset and loader.batch_size is None
            followers.append(_Follower(source, has_workers))
    state = getattr(loader, "next_iter_state", None)
    if sources and state and (progress := lightning_progress()) and progress.is_after_epoch:
        # Lightning leaves a pass before it ends, and would take its empty rest for an epoch.
        state["_iterator_finished"] = True
    if followers:
        iterator.__class__, iterator._followers = _followed(iterator.__class__), followers


_BaseDataLoaderIter.__init__ = _construct_and_follow  # type: ignore[method-assign,assignment]
