"""Samples that one consumer of a task has to itself."""

import contextlib
import math
import numbers
from typing import TYPE_CHECKING, Self

from .._native import kv as _native
from ..errors import Error, UsageError

if TYPE_CHECKING:
    from ._store import Store


class ClaimLostError(Error):
    """A claim is no longer this consumer's, and another consumer may have its samples."""


class Claim:
    """What `Store.claim` returns. It pickles if its store does.

    As a context manager it is done when the block ends, and released if the block raises.
    """

    def __init__(
        self, store: "Store", id: str, task: str, indexes: list[int], lease: float
    ) -> None:
        self._store, self._id, self._lease, self._is_over = store, id, lease, False
        self.task = task
        self.indexes = indexes
        """The samples, ascending, so that each group's lie side by side."""

    def done(self) -> None:
        """Ends the claim, so that its task never gets these samples again.

        Raises `ClaimLostError` if the lease has run out. Calling it twice does no harm.
        """
        _unless_lost(self._native().done())
        self._is_over = True

    def release(self) -> None:
        """Returns the samples to the pool, unless they are back there already."""
        self._native().release()
        self._is_over = True

    def renew(self, lease: float | None = None) -> None:
        """Has the claim last for `lease` seconds from now, by default as long as at first.

        Raises `ClaimLostError` if the lease has run out.
        """
        lease = self._lease if lease is None else seconds("lease", lease)
        _unless_lost(self._native().renew(lease))

    def _native(self) -> _native.Claim:
        return self._store._native.resume_claim(self._id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if self._is_over:
            return
        if kind is None:
            self.done()
            return
        # The block's own exception matters more, and the lease will return the samples anyway.
        with contextlib.suppress(Error):
            self.release()

    def __len__(self) -> int:
        return len(self.indexes)

    def __repr__(self) -> str:
        return f"Claim(task={self.task!r}, samples={len(self)})"


def seconds(name: str, value: float) -> float:
    if not isinstance(value, numbers.Real) or not value >= 0:
        raise UsageError(f"{name} must be a number of seconds, not {value!r}")
    return float(value) if value < 2**64 else math.inf


def _unless_lost(message: str | None) -> None:
    if message is not None:
        raise ClaimLostError(message)
