"""Datasets, stored or in memory."""

import builtins
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NoReturn, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arguments import PathLike, instance, to_json
from ._arrays import Array, cleaned
from ._fields import Field, Statistics, parse_schema
from ._host import Host, native_host
from ._options import Episodes, written_episodes
from ._viewer import Viewer
from .errors import UsageError

_Call: TypeAlias = tuple[Callable[..., "Dataset"], tuple[Any, ...]]


class Dataset:
    """Named fields over the same frames, cut into episodes. Threads may share it.

    A method that returns a dataset returns a view, which copies nothing. It numbers episodes as the
    dataset that it is called on does.
    """

    _edits: tuple[dict[str, Any], ...] = ()
    _path: str | None = None

    def __init__(
        self, arrays: Mapping[str, ArrayLike], episode_ends: ArrayLike | None = None
    ) -> None:
        """Copies arrays whose first axis is time. Without `episode_ends` they are one episode."""
        instance("arrays", arrays, Mapping, "a mapping of names to arrays (`open` takes a path)")
        ends = None if episode_ends is None else checked_ends(episode_ends).tolist()
        self._native = _native.Dataset.from_arrays(dict(arrays), ends)
        self._reopen: _Call | None = None

    @classmethod
    def _wrap(cls, native: _native.Dataset, reopen: _Call) -> Self:
        dataset = cls.__new__(cls)
        dataset._native, dataset._reopen = native, reopen
        return dataset

    @property
    def frames(self) -> int:
        return self._native.frames()

    @property
    def episode_ends(self) -> NDArray[np.int64]:
        """The frame after each episode's last."""
        return np.array(self._native.episode_ends(), np.int64)

    @property
    def fields(self) -> dict[str, Field]:
        """The fields that can be read, in name order, each with the shape of one frame."""
        return parse_schema(self._native.schema())

    @cached_property
    def _metadata(self) -> dict[str, Any]:
        return dict(json.loads(self._native.metadata()))

    @property
    def fps(self) -> float | None:
        fps = self._metadata["fps"]
        return None if fps is None else float(fps)

    @property
    def names(self) -> dict[str, list[str]]:
        """The names of the dimensions, for each field that has them."""
        return dict(self._metadata["names"])

    @property
    def tasks(self) -> list[list[str]]:
        """What the robot was told to do, for each episode."""
        return list(self._metadata["tasks"]) or [[] for _ in self.episode_ends]

    @property
    def task_texts(self) -> dict[int, str]:
        """The text that each value of the field `task_index` stands for."""
        return {int(index): text for index, text in self._metadata["task_texts"].items()}

    @property
    def splits(self) -> dict[str, list[int]]:
        """Named sets of episodes, such as robomimic's `train`, to pass as `episodes`."""
        return dict(self._metadata["splits"])

    def stored_statistics(self) -> dict[str, dict[str, NDArray[np.float64]]]:
        """Flat arrays such as `mean` by field, if any came with it. They may well be wrong."""
        return {
            field: {name: np.array(values) for name, values in measures.items()}
            for field, measures in (self._native.stored_statistics() or {}).items()
        }

    @property
    def edits(self) -> list[dict[str, Any]]:
        """The edits that made this view, for a recipe's `edits`."""
        return list(json.loads(to_json(self._edits)))

    def edited(self, edits: Sequence[Mapping[str, Any]]) -> "Dataset":
        """A view with a recipe's edits."""
        made = json.loads(to_json(edits))
        # From the first dataset on, so that a long chain does not pickle as a deep one.
        base = self._reopen[1][0] if self._edits and self._reopen else self
        reopen = Dataset.edited, (base, [*self._edits, *made])
        view = Dataset._wrap(self._native.edited(to_json(made)), reopen)
        view._edits = *self._edits, *made
        return view

    def select(self, episodes: Episodes | Iterable[int]) -> "Dataset":
        """Keeps these episodes, in the dataset's order."""
        return self.edited([{"select": _listed(episodes)}])

    def drop(self, episodes: Episodes | Iterable[int]) -> "Dataset":
        """Leaves these episodes out."""
        return self.edited([{"drop": _listed(episodes)}])

    def trim(self, bounds: Mapping[int, tuple[int | None, int | None]]) -> "Dataset":
        """Keeps, of each listed episode, the frames from a start to just before a stop.

        As in a slice, `None` is the episode's own bound, and one below 0 counts back from its end.
        """
        instance("bounds", bounds, Mapping, "a mapping such as {2: (7, 40)}")
        return self.edited([{"trim": {str(key): _bounds(it) for key, it in bounds.items()}}])

    def trim_idle(self) -> "Dataset":
        """Cuts off each idle start that `check` reports."""
        return self.edited([{"trim_idle": True}])

    def rename(self, names: Mapping[str, str]) -> "Dataset":
        """Gives fields new names."""
        instance("names", names, Mapping, 'a mapping such as {"old": "new"}')
        return self.edited([{"rename": dict(names)}])

    def without(self, fields: Sequence[str]) -> "Dataset":
        """Leaves these fields out."""
        return self.edited([{"without": [fields] if isinstance(fields, str) else fields}])

    def slice(self, name: str, field: str, dimensions: Sequence[str | int]) -> "Dataset":
        """Adds or replaces the field `name` with some dimensions of a vector, by name or place."""
        listed = [dimensions] if isinstance(dimensions, str) else list(dimensions)
        return self.edited([{"slice": {"name": name, "field": field, "dimensions": listed}}])

    def join(self, name: str, fields: Sequence[str]) -> "Dataset":
        """Adds or replaces the field `name` with several vectors or numbers, one after another."""
        return self.edited([{"join": {"name": name, "fields": fields}}])

    def modality(self) -> "Dataset":
        """Adds the slices that GR00T's `meta/modality.json` names, such as `state.left_arm`."""
        return self.edited([{"modality": True}])

    def save(
        self,
        folder: PathLike,
        *,
        fps: float | None = None,
        pictures: Literal["video", "embed"] = "video",
        task: str | None = None,
        keep_camera_statistics: bool = False,
        host: Host | None = None,
    ) -> None:
        """Writes it as LeRobot v3.0, into a folder that is new or empty.

        `fps` and `task` are for data that has none. Videos are copied, whatever `pictures` says.
        """
        options = {"fps": fps, "pictures": pictures, "task": task}
        kept = {"keep_camera_statistics": keep_camera_statistics}
        self._native.save(folder, to_json(options | kept), native_host(host))

    def view(self, *, port: int = 0, browser: bool | None = None) -> Viewer:
        """Shows it in the viewer, until that is closed or this process ends.

        `browser` says whether to start one. By default one starts, except in a notebook.
        """
        if self._native.sources():
            raise UsageError("the viewer shows no mixture; view each of its sources")
        base = self._reopen[1][0] if self._edits and self._reopen else self
        browser = "ipykernel" not in sys.modules if browser is None else browser
        return Viewer(base._path or base, self.edits, port, browser)

    def __iter__(self) -> Iterator[str]:
        return iter(self.fields)

    def __getitem__(self, field: str) -> Array:
        """Reads a whole field into a new array."""
        instance("a dataset's key", field, str, "a field's name")
        return self._native.read(field, native_host(None))

    def statistics(
        self,
        field: str,
        *,
        quantiles: Sequence[float] = (),
        episodes: Episodes | None = None,
        mask: str | None = None,
        host: Host | None = None,
    ) -> Statistics:
        """Computes a field's statistics in bounded memory, without cells where `mask` is 0."""
        chosen = to_json(written_episodes(episodes))
        summary = self._native.statistics(field, list(quantiles), chosen, mask, native_host(host))
        return Statistics._parse(summary)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._reopen is not None:
            return self._reopen
        return Dataset, ({name: self[name] for name in self}, self.episode_ends)

    def __repr__(self) -> str:
        size = f"{self.frames} frames in {len(self.episode_ends)} episodes"
        return f"<tensormill.Dataset of {size}: {list(self)}>"


def _listed(episodes: Episodes | Iterable[int]) -> Any:
    is_lazy = isinstance(episodes, Iterable) and not isinstance(episodes, str | np.ndarray)
    return list(episodes) if is_lazy else episodes  # type: ignore[arg-type]


def _bounds(bounds: Any) -> list[int]:
    if isinstance(bounds, range | builtins.slice) and bounds.step in (None, 1):
        bounds = bounds.start, bounds.stop
    if isinstance(bounds, str) or np.shape(bounds) != (2,):
        raise UsageError(f"a trim is a start and a stop, such as (7, 40), not {bounds!r}")
    start, stop = bounds
    return [start or 0] if stop is None else [start or 0, stop]


def open(path: PathLike) -> Dataset:
    """Opens a LeRobot, HDF5, Zarr or NumPy dataset, or a mixture's file. No field is read yet.

    It also takes an address: `hf://datasets/USER/NAME@REVISION`, `s3://`, `gs://` or `http(s)://`.
    """
    return _open_pinned(path, [])


def _open_pinned(path: PathLike, pins: list[str | None]) -> Dataset:
    from ._mix import Mix

    native = _native.Dataset.open(path, pins, native_host(None))
    is_secret = _native.is_secret_address(path)
    place = os.path.abspath(path) if is_secret is None else os.fspath(path)
    reopen = _open_pinned, (_SecretAddress() if is_secret else place, native.pins())
    dataset = (Mix if native.sources() else Dataset)._wrap(native, reopen)
    dataset._path = place
    return dataset


class _SecretAddress:
    def __reduce__(self) -> NoReturn:
        raise UsageError(
            "this dataset's address has a password or a query, which no pickle may hold; start "
            "workers with `fork`, or open the dataset in each"
        )


def demo_dataset() -> Dataset:
    """A small synthetic dataset with the fields `state` and `action`, and the camera `img`."""
    return Dataset._wrap(_native.Dataset.demo(), (demo_dataset, ()))


def checked_ends(episode_ends: ArrayLike) -> NDArray[np.int64]:
    ends = cleaned("episode_ends", episode_ends, np.dtype(np.int64))
    if ends.ndim != 1 or (ends < 0).any():
        raise UsageError("episode_ends must be a flat list of frame numbers, none negative")
    return ends


def fetch_pusht(folder: PathLike, *, url: str | None = None, sha256: str | None = None) -> Path:
    """Downloads and unpacks whatever `folder` lacks, and returns the store's path."""
    return _native.fetch_pusht(folder, url, sha256, native_host(None))
