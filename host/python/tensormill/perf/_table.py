"""One table of a source, for estimates in bulk."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array
from ..errors import UsageError

if TYPE_CHECKING:
    from .._native import perf as native


class Estimates(NamedTuple):
    """An array for each property, shaped as the points are."""

    latency_us: Array
    low_us: Array
    high_us: Array
    confidence: Array
    source: Array
    """The values of `QuerySource`, with which it can be compared."""


@dataclass(frozen=True, eq=False)
class Table:
    """Measurements of one operator that differ only in their axes, with repeats merged."""

    operator: str
    keys: dict[str, str]
    axes: list[str]
    points: Array = field(repr=False)
    """`[rows, axes]`."""
    latencies_us: Array = field(repr=False)
    _source: "native.Source" = field(repr=False)
    _place: int = field(repr=False)

    def estimate(self, points: ArrayLike | None = None, /, **axes: ArrayLike) -> Estimates:
        """Estimates at `[..., axes]` points, or at named values, which are broadcast together."""
        if points is None and axes.keys() == set(self.axes):
            points = np.stack(np.broadcast_arrays(*(axes[name] for name in self.axes)), axis=-1)
        elif axes:
            points = None
        array = np.asarray(points, np.float64)
        if array.shape[-1:] != (len(self.axes),):
            raise UsageError(f"a point has a value for each of {', '.join(self.axes)}")
        values = self._source.estimate(self._place, array.ravel())
        latency, low, high, confidence, source = values.reshape(-1, 5).T.reshape(
            5, *array.shape[:-1]
        )
        return Estimates(latency, low, high, confidence, source.astype(np.uint8) + 1)
