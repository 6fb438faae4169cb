"""Finding bad data, and the statistics that other tools keep in files."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from . import _native
from ._arguments import PathLike, instance
from ._dataset import Dataset
from ._host import Host, native_host
from ._recipe import FrozenRecipe, Recipe


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One thing that is wrong with a dataset. `docs/reference/findings.md` lists the codes."""

    code: str
    severity: Literal["error", "warning"]
    field: str | None
    episode: int | None
    episode_name: str | None
    """What the files call that episode, where that is not its number."""
    frame: int | None
    """The first that shows it, counted from the episode's start."""
    message: str
    dimension: int | None = None
    """The dimension of the field, if it names one."""
    trim: tuple[int, int] | None = None
    """The start and the stop of a trim of the episode that would mend it."""
    other_episodes: tuple[int, ...] = ()
    """Further episodes that the same damaged file makes unreadable."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "trim", self.trim and tuple(self.trim))
        object.__setattr__(self, "other_episodes", tuple(self.other_episodes))


def check(dataset: Dataset, *, host: Host | None = None) -> list[Finding]:
    """Reads all of a dataset in search of bad data. Errors come first."""
    instance("dataset", dataset, Dataset, "a tensormill.Dataset")
    return [Finding(**found) for found in json.loads(dataset._native.check(native_host(host)))]


def export_statistics(
    dataset: Dataset,
    path: PathLike,
    *,
    format: Literal["lerobot", "openpi"] | None = None,
    recipe: Recipe | None = None,
    host: Host | None = None,
) -> None:
    """Writes LeRobot's stats.json or openpi's norm_stats.json, by default as the name suggests.

    With a recipe, it holds what training with that uses. A frozen one fits nothing.
    """
    recipe = Recipe() if recipe is None else recipe
    instance("dataset", dataset, Dataset, "a tensormill.Dataset")
    instance("recipe", recipe, Recipe, "a tensormill.Recipe")
    native = native_host(host, recipe._plugins)
    frozen = recipe._frozen if isinstance(recipe, FrozenRecipe) else None
    dataset._native.export_statistics(path, format, recipe._native, frozen, native)


def correct_statistics(folder: PathLike, *, host: Host | None = None) -> Path | None:
    """Recomputes the statistics that a LeRobot dataset stores. Returns where the old file is."""
    return _native.correct_statistics(folder, native_host(host))
