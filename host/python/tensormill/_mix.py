"""Mixtures of datasets."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass

from . import _native
from ._arguments import instance
from ._dataset import Dataset
from .errors import UsageError


@dataclass(frozen=True)
class Source:
    """One dataset of a mixture."""

    dataset: Dataset
    weight: float | None = None
    """Its share of the samples, beside the others' weights. Without any, each has its natural one."""
    _: KW_ONLY
    rename: Mapping[str, str] | None = None
    """New names for its fields."""
    name: str | None = None
    """What messages and frozen recipes call it. By default that is its number."""
    robot: str | None = None
    """Sources that name the same robot are normalized by their pooled statistics."""


class Mix(Dataset):
    """Several datasets that a loader draws from by their weights. It has no fields of its own."""

    def __init__(self, sources: Iterable[Source | Dataset]) -> None:
        if isinstance(sources, Dataset | Source):
            raise UsageError("a Mix takes a list of sources")
        listed = [it if isinstance(it, Source) else Source(it) for it in sources]
        natives = []
        for source in listed:
            instance("a source", source.dataset, Dataset, "a tensormill.Dataset")
            dataset = source.dataset.rename(source.rename) if source.rename else source.dataset
            natives.append((dataset._native, (source.weight, source.name, source.robot)))
        try:
            self._native = _native.Dataset.mix(natives)
        except TypeError as error:
            raise UsageError(
                f"a weight is a number, and a name or robot is text: {error}"
            ) from None
        self._reopen = Mix, (listed,)

    @property
    def sources(self) -> list[Source]:
        """The sources, whose datasets have their new names."""
        return [
            Source(Dataset._wrap(native, (_dataset_of, (self, at))), weight, name=name, robot=robot)
            for at, (native, (weight, name, robot)) in enumerate(self._native.sources())
        ]

    def __repr__(self) -> str:
        return f"<tensormill.Mix of {len(self.sources)} sources and {self.frames} frames>"


def _dataset_of(mix: Mix, source: int) -> Dataset:
    return mix.sources[source].dataset
