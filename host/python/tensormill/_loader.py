"""Batches, epoch by epoch."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, SupportsIndex, TypeAlias, Unpack

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arguments import PathLike, instance, whole_number
from ._dataset import Dataset
from ._fields import Field, Statistics, parse_schema
from ._host import Host, native_host
from ._native import Position
from ._options import Options
from ._recipe import FrozenRecipe, Recipe
from .errors import UsageError

Part: TypeAlias = Literal["train", "validation"]
Batch: TypeAlias = dict[str, Any]
"""An array for each field, and for `task` and other text a list of str."""
# The cache of frames gains from knowing the order, but a sampler may be slow or endless.
_SAMPLES_FORESEEN = 1 << 16


@dataclass(frozen=True)
class Decoding:
    """The work that a camera's video has cost a loader so far, in this process."""

    decoder: str
    frames: int
    """The frames that were decoded, whether a batch wanted them or not."""
    seeks: int
    """How often a decoder started over at a keyframe."""


class Positioned:
    """An epoch, and a place in it."""

    _native: "_native.Loader | _native.graph.GraphLoader"
    _position: Position

    @property
    def epoch(self) -> int:
        """The epoch under way, or else the next."""
        return self._position.epoch

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order and the random draws. A state loaded for this epoch is kept."""
        epoch = whole_number("epoch", epoch)
        if epoch != self.epoch or self._position.is_under_way:
            self._position = Position(epoch, 0)

    def _begin_pass(self) -> Position:
        """A pass that has delivered a batch has used its epoch up, even if it was left early."""
        last = self._position
        epoch, batch = (last.epoch + 1, 0) if last.is_under_way else (last.epoch, last.batch)
        self._position = position = Position(epoch % 2**64, batch)
        return position

    def _state_at(self, epoch: int, batch: int) -> dict[str, Any]:
        return {"epoch": epoch, "batch": batch, "fingerprint": self._native.fingerprint}

    def _position_in(self, state: Mapping[str, Any]) -> Position:
        if not isinstance(state, Mapping) or {"epoch", "batch", "fingerprint"} - state.keys():
            raise UsageError("a loader's state has the keys 'epoch', 'batch' and 'fingerprint'")
        epoch, batch = (whole_number(key, state[key]) for key in ("epoch", "batch"))
        return self._native.position(epoch, batch, str(state["fingerprint"]))


class Stateful(Positioned):
    """One rank's passes over its batches."""

    _share: tuple[int, int]

    def _settle_share(self) -> tuple[int, int]:
        return self._share

    @property
    def rank(self) -> int:
        return self._settle_share()[0]

    @property
    def world_size(self) -> int:
        return self._settle_share()[1]

    @property
    def samples(self) -> int:
        """How many samples this rank gets in an epoch."""
        self._settle_share()
        return self._native.samples

    def __len__(self) -> int:
        """How many batches this rank gets in an epoch. All ranks get equally many."""
        self._settle_share()
        return self._native.batches

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch delivered. One rank's state serves every rank."""
        self._settle_share()
        return self._state_at(self._position.epoch, self._position.batch)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from there. Data, recipe and world size must be the same."""
        self._settle_share()
        self._position = self._position_in(state)


class Fitted(Positioned):
    """A recipe fitted to a dataset, with its fields in memory. Loaders and datasets build on it."""

    _native: _native.Loader
    _kinship: Literal["alone", "parent", "worker"] = "alone"
    """Whether it may get workers, or is one. Those share its memory budget."""

    def __init__(
        self,
        dataset: Dataset,
        recipe: Recipe | PathLike | None,
        options: Options,
        part: Part,
        share: tuple[int, int],
        host: Host | None,
    ) -> None:
        instance("dataset", dataset, Dataset, "a tensormill.Dataset, as from tensormill.open")
        if isinstance(recipe, str | os.PathLike):
            recipe = Recipe.load(recipe, host=host)
        recipe = Recipe() if recipe is None else recipe
        instance("recipe", recipe, Recipe, "a tensormill.Recipe or a path")
        frozen = recipe if isinstance(recipe, FrozenRecipe) else None
        if frozen:
            host = host or frozen._host
            recipe = Recipe()
            recipe._native = frozen._frozen.recipe_for(dataset._native)
        self.dataset, self.recipe, self.part = dataset, recipe.replace(**options), part
        self._share = whole_number("rank", share[0]), whole_number("world_size", share[1], least=1)
        self._host, self._position = host, Position(0, 0)
        self._load(self.recipe, frozen)

    def _load(self, recipe: Recipe, frozen: FrozenRecipe | None) -> None:
        self._native = _native.Loader(
            self.dataset._native,
            recipe._native,
            frozen._frozen if frozen else None,
            native_host(self._host, self.recipe._plugins),
            self.part,
            (*self._share, self._kinship),
        )

    @property
    def fields(self) -> dict[str, Field]:
        """The fields of a batch, each with the shape of one sample."""
        fields = parse_schema(self._native.schema())
        return fields | {name: Field("str", ()) for name in self._native.texts}

    @property
    def decoding(self) -> dict[str, Decoding]:
        """For each camera that is a video, its decoder and what that has done."""
        return {name: Decoding(**it) for name, it in json.loads(self._native.decoding()).items()}

    @property
    def episodes(self) -> NDArray[np.int64]:
        """The episodes that this part of the split draws on."""
        return np.array(self._native.episodes, np.int64)

    @property
    def total_samples(self) -> int:
        """How many windows those episodes have, over all ranks."""
        return self._native.windows

    def statistics(self, field: str, *, source: str | int | None = None) -> Statistics:
        """The statistics that a field is normalized with, which come from the training part."""
        return self.freeze().statistics(field, source=source)

    def freeze(self) -> FrozenRecipe:
        """The recipe with its statistics and plugins, to save or to use without the dataset."""
        return FrozenRecipe(self._native.freeze(), self._host)

    def _places(self, indexes: Iterable[SupportsIndex]) -> list[int]:
        try:
            # A range checks bounds and counts back from its end, as any sequence should.
            return list(map(range(self.total_samples).__getitem__, indexes))
        except IndexError:
            raise IndexError(f"an index lies outside the {self.total_samples} windows") from None

    def _take(self, indexes: Iterable[SupportsIndex]) -> Batch:
        return self._native.take(self.epoch, self._places(indexes))

    def __getstate__(self) -> tuple[Any, ...]:
        """Holds the statistics, so that a worker need not fit them again, but no field."""
        attributes = {name: value for name, value in vars(self).items() if name != "_native"}
        position = attributes.pop("_position")
        return attributes, self.freeze(), (position.epoch, position.batch, self._native.fingerprint)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        attributes, frozen, checkpoint = state
        vars(self).update(attributes, _kinship="worker")
        self._load(frozen, frozen)
        self._position = self._native.position(*checkpoint)


class Resumable(Stateful, Fitted):
    """One rank's passes over a dataset's batches."""

    _native: _native.Loader


class Loader(Resumable):
    """Batches as dicts of NumPy arrays, which are writable and the caller's to keep.

    Each pass is a new epoch, whether or not the last one reached its end.
    """

    def __init__(
        self,
        dataset: Dataset,
        recipe: Recipe | PathLike | None = None,
        *,
        part: Part = "train",
        rank: int = 0,
        world_size: int = 1,
        device: Literal["auto", "cpu"] = "auto",
        host: Host | None = None,
        **options: Unpack[Options],
    ) -> None:
        """Fits the recipe, with `options` in place of its own, and loads its fields."""
        if device not in ("auto", "cpu"):
            raise UsageError(f"arrays cannot be on device {device!r}; see tensormill.torch.Loader")
        super().__init__(dataset, recipe, options, part, (rank, world_size), host)

    def __iter__(self) -> Iterator[Batch]:
        return self._native.iterate(self._begin_pass(), 1)

    def take(self, indexes: Iterable[SupportsIndex]) -> Batch:
        """One batch of the windows at these places in the unshuffled order."""
        return self._take(indexes)

    def take_each(self, batches: Iterable[Iterable[SupportsIndex]]) -> Iterator[Batch]:
        """Like `take` for each list of indexes, as from a batch sampler. Threads work ahead."""
        return self._taken(map(self._places, batches), self.epoch)

    def _taken(self, batches: Iterator[list[int]], epoch: int) -> Iterator[Batch]:
        while True:
            coming, samples = [], 0
            while samples < _SAMPLES_FORESEEN and (batch := next(batches, None)) is not None:
                coming.append(batch)
                samples += max(len(batch), 1)
            if not coming:
                return
            yield from self._native.take_each(epoch, coming)


def digest(batches: Iterable[Mapping[str, Any]]) -> str:
    """The SHA-256 of some batches, which `tensormill batches` prints for an epoch."""
    hashed = _native.Digest()
    for batch in batches:
        instance("a batch", batch, Mapping, "a mapping of names to arrays")
        for name in sorted(batch):
            values = batch[name]
            if isinstance(values, np.ndarray) and values.dtype.kind in "OU":
                values = values.tolist()
            if isinstance(values, list | tuple) and values and isinstance(values[0], str):
                hashed.update_texts(name, values)
            else:
                hashed.update(name, values)
    return hashed.hex()
