"""Recipes: how a dataset becomes batches."""

import json
import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arguments import PathLike, instance, to_json
from ._arrays import Array
from ._dataset import Dataset
from ._fields import Field, Statistics, parse_schema
from ._host import Host, native_host
from ._native import Plugin
from ._options import Options, applied, plugins_in
from ._pixels import check_pixels, pictures
from .errors import UsageError


class Recipe:
    """Fields, windows, normalization and transforms. It never changes once it is made."""

    def __init__(self, **options: Unpack[Options]) -> None:
        self._native = applied(_native.Recipe("{}", None), options)
        self._plugins: list[Plugin] = plugins_in(options)

    @staticmethod
    def load(path: PathLike, *, host: Host | None = None) -> "Recipe":
        """Reads a TOML file, or a frozen recipe, whose plugins then run under `host`."""
        if _native.is_frozen(path):
            return FrozenRecipe.load(path, host=host)
        recipe = Recipe()
        recipe._native = _native.Recipe.read(os.path.abspath(path))
        return recipe

    def save(self, path: PathLike) -> None:
        """Writes the TOML file, atomically."""
        self._native.save(path)

    def replace(self, **options: Unpack[Options]) -> "Recipe":
        """A copy with other options, never a frozen one. Windows are added to its own."""
        recipe = Recipe()
        recipe._native = applied(self._native, options)
        recipe._plugins = plugins_in(options) if "transforms" in options else self._plugins
        return recipe

    def freeze(self, dataset: Dataset, *, host: Host | None = None) -> "FrozenRecipe":
        """Fits the statistics on a dataset's training episodes."""
        instance("dataset", dataset, Dataset, "a tensormill.Dataset")
        native = _native.Frozen.fit(dataset._native, self._native, native_host(host, self._plugins))
        return FrozenRecipe(native, host)

    def to_dict(self) -> dict[str, Any]:
        """The recipe under the keys of its TOML file."""
        return dict(json.loads(self._native.to_json()))

    def to_toml(self) -> str:
        return self._native.to_toml()

    def __repr__(self) -> str:
        return f"<tensormill.{type(self).__name__} {self.to_dict()}>"


class FrozenRecipe(Recipe):
    """A recipe with its fitted statistics and its plugins. It needs no dataset.

    Get one from `Loader.freeze`, `Recipe.freeze`, `GraphData.freeze` or `load`. Threads may share it.
    """

    def __init__(self, frozen: _native.Frozen, host: Host | None) -> None:
        self._frozen, self._host = frozen, host
        self._native, self._plugins = frozen.recipe(), []
        self._sources: dict[str, FrozenRecipe | None] = dict.fromkeys(frozen.sources())
        self._raw_pictures = pictures(self.inputs, self._white)
        for alias, own in frozen.aliases().items():
            if own in self._raw_pictures:
                self._raw_pictures[alias] = self._raw_pictures[own]
        self._model_pictures = pictures(self.outputs, lambda _: None)

    @staticmethod
    def load(path: PathLike, *, host: Host | None = None) -> "FrozenRecipe":
        """Reads the file. Its plugins run under the host's limits, like any others."""
        return FrozenRecipe(_native.Frozen.load(path, native_host(host)), host)

    @classmethod
    def from_bytes(cls, data: bytes, *, host: Host | None = None) -> Self:
        return cls(_native.Frozen.from_bytes(data, native_host(host)), host)

    @classmethod
    def from_checkpoint(
        cls,
        folder: PathLike,
        *,
        normalize: Literal["mean-std", "quantile"] | None = None,
        relative: Sequence[bool] | None = None,
        host: Host | None = None,
    ) -> Self:
        """Reads the processors of a LeRobot checkpoint, or openpi's `norm_stats.json`.

        openpi's file says neither its mode nor which dimensions of the action are relative.
        """
        options = to_json({"normalize": normalize, "relative": relative})
        return cls(_native.Frozen.from_checkpoint(folder, options, native_host(host)), host)

    def export(self, folder: PathLike, format: Literal["lerobot", "openpi"]) -> None:
        """Writes the tool's files into a checkpoint, or refuses a recipe that it cannot express."""
        self._frozen.export(folder, format)

    def to_dict(self) -> dict[str, Any]:
        """The recipe under the keys of its TOML file."""
        of_graph = self._frozen.graph_recipe()
        return dict(json.loads(of_graph[0])) if of_graph else super().to_dict()

    def to_toml(self) -> str:
        of_graph = self._frozen.graph_recipe()
        return of_graph[1] if of_graph else super().to_toml()

    def save(self, path: PathLike) -> None:
        """Writes the frozen file, atomically."""
        self._frozen.save(path)

    def to_bytes(self) -> bytes:
        """The bytes of the file, to keep inside a checkpoint."""
        return self._frozen.to_bytes()

    @property
    def sources(self) -> list[str]:
        """The names of the sources, if this is a mixture."""
        return list(self._sources)

    def source(self, source: str | int | None) -> "FrozenRecipe":
        """One source of a mixture, by its name or its number. It pads as the mixture's batches do."""
        if not isinstance(source, str | int | np.integer):
            raise UsageError(f"the recipe is of a mixture; name one source among {self.sources}")
        is_place = not isinstance(source, str) and 0 <= source < len(self._sources)
        name = self.sources[int(source)] if is_place else str(source)
        own = self._sources.get(name) or FrozenRecipe(self._frozen.source(name), self._host)
        self._sources[name] = own
        return own

    def normalize(
        self, fields: Mapping[str, ArrayLike], *, source: str | int | None = None
    ) -> dict[str, Array]:
        """Takes any of the raw fields, of one sample or a batch, to what training fed the model.

        A camera's frame may be its own uint8 `[height, width, 3]`, and a text is a `str` or a list. Random steps run as they do in
        validation.
        """
        if self._sources or source is not None:
            return self.source(source).normalize(fields)
        if self._raw_pictures:
            check_pixels(fields, self._raw_pictures)
        return self._frozen.normalize(fields)

    def denormalize(
        self,
        fields: Mapping[str, ArrayLike],
        *,
        raw: Mapping[str, ArrayLike] | None = None,
        source: str | int | None = None,
    ) -> dict[str, Array]:
        """Takes a model's fields back to raw values, through each step's inverse.

        `raw` is the observation that the model acted on. Its state undoes relative actions.
        """
        if self._sources or source is not None:
            return self.source(source).denormalize(fields, raw=raw)
        if self._model_pictures:
            check_pixels(fields, self._model_pictures)
        return self._frozen.denormalize(fields, raw)

    def _white(self, field: str) -> float | None:
        """About the largest value of a picture's stored floats, if the recipe tells."""
        image = self.to_dict()["fields"][field]["image"] or {}
        if image.get("range"):
            return float(image["range"][1])
        summary = None if image.get("dtype") else self._frozen.statistics(field)
        return None if summary is None else float(Statistics._parse(summary).max.max())

    def statistics(self, field: str, *, source: str | int | None = None) -> Statistics:
        """The statistics that a field is normalized with."""
        if self._sources or source is not None:
            return self.source(source).statistics(field)
        summary = self._frozen.statistics(field)
        if summary is None:
            raise UsageError(f"no step of the recipe has statistics of field {field!r}")
        return Statistics._parse(summary)

    @property
    def inputs(self) -> dict[str, Field]:
        """One sample's fields as they are stored."""
        return parse_schema(self._frozen.inputs())

    @property
    def outputs(self) -> dict[str, Field]:
        """One sample's fields as the model gets them."""
        return parse_schema(self._frozen.outputs())

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(FrozenRecipe.from_bytes, host=self._host), (self.to_bytes(),)
