"""The forms that a ragged field takes in a batch."""

import itertools
import numbers
import operator
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple

from .._arguments import instance, whole_number
from .._arrays import Array


@dataclass(frozen=True, eq=False)
class Ragged:
    """Cells that are joined along the axis on which they differ. Indexing gives a view of one."""

    values: Array
    offsets: Array
    """Cell `i` spans `offsets[i]` to `offsets[i + 1]` on that axis."""
    axis: int = 0

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, position: int) -> Array:
        position = range(len(self))[operator.index(position)]
        return self._between(self.offsets[position], self.offsets[position + 1])

    def __iter__(self) -> Iterator[Array]:
        return itertools.starmap(self._between, itertools.pairwise(self.offsets))

    def _between(self, start: int, stop: int) -> Array:
        return self.values[(slice(None),) * (self.axis % self.values.ndim) + (slice(start, stop),)]


class Padded(NamedTuple):
    """Ragged cells at one width, as arrays or as tensors."""

    values: Any
    mask: Any
    """`[samples, width]` bools, which are false for padding."""


@dataclass(frozen=True)
class Padding:
    """How ragged cells are brought to one width."""

    side: Literal["left", "right"] = "right"
    _: KW_ONLY
    multiple: int = 1
    """The width is rounded up to a multiple of this."""
    length: int | None = None
    """The width before rounding, which no cell may exceed. By default, the longest cell's."""
    value: float = 0

    def _native(self) -> tuple[str, int, int | None, float]:
        instance("side", self.side, str, '"left" or "right"')
        instance("value", self.value, numbers.Real, "a number")
        length = None if self.length is None else whole_number("length", self.length)
        return self.side, whole_number("multiple", self.multiple, least=1), length, self.value
