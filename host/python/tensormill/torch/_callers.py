"""What accelerate and Lightning are doing with a loader, which neither tells it."""

import math
import sys
from dataclasses import dataclass
from types import FrameType
from typing import Any


def _caller(*prefixes: str) -> FrameType | None:
    """The outermost running method whose qualified name starts so."""
    frame: FrameType | None = sys._getframe(1)
    found = None
    while frame:
        if frame.f_code.co_qualname.startswith(prefixes):
            found = frame
        frame = frame.f_back
    return found


def is_dealt_out() -> bool:
    """Whether accelerate is calling, which takes all batches and shares them among ranks itself."""
    return _caller("DataLoaderDispatcher.", "IterableDatasetShard.") is not None


def is_dispatched() -> bool:
    """Whether those batches are also joined and cut, as only tensors can be."""
    return _caller("DataLoaderDispatcher.") is not None


class AcceleratedPass:
    """A pass of a loader that accelerate has prepared. That reads a step ahead of its user."""

    def __init__(self, frame: FrameType) -> None:
        self._frame, self._loader = frame, frame.f_locals["self"]
        self._iteration = self._loader.iteration

    @staticmethod
    def running() -> "AcceleratedPass | None":
        frame = _caller("DataLoaderDispatcher.__iter__", "DataLoaderShard.__iter__")
        return frame and AcceleratedPass(frame)

    @property
    def has_ended(self) -> bool:
        return bool(self._loader.iteration > self._iteration)

    @property
    def batches(self) -> int:
        """How many its user has had, over all ranks."""
        is_joined = not getattr(self._loader, "split_batches", True)
        steps = self._frame.f_locals.get("batch_index", -1) + 1
        return int(steps * (self._loader.state.num_processes if is_joined else 1))


@dataclass(frozen=True)
class Progress:
    """Where Lightning is about to go on."""

    epoch: int
    batch: int
    is_after_epoch: bool
    """Whether its last step was the last of an epoch."""
    states: list[dict[str, Any]]
    """The loaders' states in the checkpoint. Lightning hands them over only inside an epoch."""


def lightning_progress() -> Progress | None:
    """Set while Lightning sets up its training data."""
    frame = _caller("_FitLoop.setup_data")
    if frame is None:
        return None
    loop = frame.f_locals["self"]
    begun, steps = loop.epoch_progress.total.started, loop.epoch_loop.batch_progress
    # Lightning keeps the states that it has not handed over, also on reloading in a later epoch.
    is_resuming = getattr(loop, "is_resuming", True)
    states = getattr(loop, "_combined_loader_states_to_load", []) if is_resuming else []
    # Lightning's count of begun epochs falls behind in a run resumed after an epoch's last step.
    longest = max(getattr(loop._combined_loader, "limits", None) or [0])
    whole, rest = divmod(steps.total.processed, longest) if 0 < longest < math.inf else (0, 0)
    if rest and is_resuming and not steps.is_last_batch and not loop.restarting:
        return Progress(whole, rest, False, states)
    if steps.is_last_batch or not loop.restarting:
        return Progress(max(begun, whole), 0, steps.is_last_batch, states)
    return Progress(max(begun - 1, whole), steps.current.processed, False, states)


def close_lightning_epoch() -> None:
    """Has Lightning resume after a finished epoch as it does without `max_steps`.

    With that, it keeps the old epoch's count of batches, and so leaves the new one after a batch.
    """
    if frame := _caller("_FitLoop.setup_data"):
        loop = frame.f_locals["self"]
        epochs = loop.epoch_progress.total
        if loop.epoch_loop.batch_progress.is_last_batch and epochs.processed >= epochs.started:
            loop._restarting = loop.epoch_loop.restarting = False
