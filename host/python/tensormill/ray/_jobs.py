"""Statistics, checks and saving. This process leads, and the cluster reads, decodes and encodes."""

import json
from collections.abc import Sequence
from typing import Literal

from .. import _checking
from .._arguments import PathLike
from .._checking import Finding
from .._dataset import Dataset
from .._fields import Statistics
from .._host import Host
from .._options import Episodes
from .._recipe import FrozenRecipe, Recipe
from ._cluster import on_cluster


def statistics(
    dataset: Dataset,
    field: str,
    *,
    quantiles: Sequence[float] = (),
    episodes: Episodes | None = None,
    mask: str | None = None,
    host: Host | None = None,
) -> Statistics:
    """Like `dataset.statistics`."""
    host = on_cluster(dataset, host)
    return dataset.statistics(field, quantiles=quantiles, episodes=episodes, mask=mask, host=host)


def freeze(dataset: Dataset, recipe: Recipe, *, host: Host | None = None) -> FrozenRecipe:
    """Like `recipe.freeze`. The cluster fits the fields that no step has changed."""
    edits = json.loads(recipe._native.to_json()).get("edit")
    frozen = recipe.freeze(
        dataset, host=on_cluster(dataset.edited(edits) if edits else dataset, host)
    )
    return FrozenRecipe(frozen._frozen, host)


def check(dataset: Dataset, *, host: Host | None = None) -> list[Finding]:
    """Like `tensormill.check`."""
    return _checking.check(dataset, host=on_cluster(dataset, host))


def convert(
    dataset: Dataset,
    folder: PathLike,
    *,
    fps: float | None = None,
    pictures: Literal["video", "embed"] = "video",
    task: str | None = None,
    keep_camera_statistics: bool = False,
    host: Host | None = None,
) -> None:
    """Like `dataset.save`. This process writes the files."""
    dataset.save(
        folder,
        fps=fps,
        pictures=pictures,
        task=task,
        keep_camera_statistics=keep_camera_statistics,
        host=on_cluster(dataset, host),
    )
