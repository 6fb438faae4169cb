"""Masks that hide inputs, for a model to reconstruct."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from .. import _native
from ._tensors import ByDay, Tensor


@dataclass
class Masking:
    """How one graph's inputs are hidden, and how often that has been done."""

    masker: _native.graph.Masker
    blackouts: dict[str, bool]
    """For each mask, whether a blackout hides its group."""
    rates: Mapping[str, float]
    seed: int = 0
    draws: Iterator[int] = field(default_factory=itertools.count)


class Groups(ByDay):
    """A window's `groups_t`, which knows how its graph masks."""

    def __init__(self, wholes: Mapping[str, Tensor], masking: Masking) -> None:
        super().__init__(wholes)
        self.masking = masking
