"""Keyword arguments as shorthand for a recipe."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from difflib import get_close_matches
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arguments import PathLike, instance, to_json
from ._native import Plugin
from .errors import UsageError

Mode: TypeAlias = Literal["none", "mean-std", "min-max", "quantile", "quantile10"]
Residency: TypeAlias = Literal["exact", "float16"]
Window: TypeAlias = int | str | Sequence[int] | NDArray[np.integer[Any]]
Episodes: TypeAlias = int | str | Sequence[int] | NDArray[np.integer[Any]]


@dataclass(frozen=True)
class Transform:
    """A step of a recipe: a built-in's name, a `Plugin` or its path, and what that is told."""

    plugin: Plugin | PathLike
    config: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    sha256: str | None = None
    """What the plugin must hash to. A `Plugin` is pinned to its own by default."""
    validation: bool = False
    """Whether a random step runs in the validation part too."""


class Image(TypedDict, total=False):
    """The form in which a field's images are wanted. What is left out stays as it is stored."""

    size: Sequence[int]
    """The height and the width."""
    fit: Literal["stretch", "crop", "pad"]
    """What is done where that size has other proportions."""
    dtype: Literal["uint8", "float32"]
    """From 0 to 255, or from 0 to 1."""
    channels: Literal["first", "last"]
    range: tuple[float, float]
    """The stored values of black and of white. Only uint8 and uint16 have a default."""


class Options(TypedDict, total=False):
    """All that decides the bits of a batch. `docs/reference/python-api.md` describes each."""

    preset: Literal["lerobot", "openpi", "diffusion-policy"] | None
    windows: Mapping[str, Window]
    delta_timestamps: Mapping[str, Sequence[float]]
    fps: float | None
    cameras: Sequence[str] | None
    image: Image | None
    images: Mapping[str, Image]
    statistics: PathLike | Mapping[str, PathLike] | None
    normalize: Mode | Mapping[str, Mode] | None
    resident: Residency | Mapping[str, Residency]
    masks: Mapping[str, str]
    transforms: Sequence[Transform | Plugin | PathLike]
    batch_size: int
    shuffle: bool
    shuffle_block: int | None
    shuffle_pool: int | None
    seed: int
    drop_last: bool
    pad: Literal["none", "edge"] | None
    pad_before: int | None
    pad_after: int | None
    episodes: Episodes | None
    validation: float
    split_seed: int
    fit_episodes: Episodes | None
    edits: Sequence[Mapping[str, Any]]
    widths: Mapping[str, int]
    absent_cameras: Literal["zeros"] | None


def applied(recipe: _native.Recipe, options: Options) -> _native.Recipe:
    """The recipe with these options in place of its own."""
    known = list(Options.__annotations__)
    for name in options.keys() - known:
        hint = "".join(f"; did you mean {near!r}?" for near in get_close_matches(name, known, 1))
        raise UsageError(f"there is no option {name!r}{hint}")
    # A file's steps have paths relative to that file, and steps given here do not.
    recipe = _without_origin(recipe) if "transforms" in options else recipe
    # One at a time, so that an error can name its option. Windows come before all that needs them.
    for name, value in sorted(options.items(), key=lambda item: known.index(item[0])):
        try:
            recipe = _with(recipe, name, value)
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from None
    return recipe


def plugins_in(options: Options) -> list[Plugin]:
    steps = map(_as_transform, options.get("transforms", ()))
    return [step.plugin for step in steps if isinstance(step.plugin, Plugin)]


def written_episodes(episodes: Episodes | None) -> Episodes | None:
    if isinstance(episodes, range) and episodes.step == 1:
        return f"{episodes.start}:{episodes.stop}"
    if isinstance(episodes, Sequence | np.ndarray) and np.size(episodes) == 0:
        raise UsageError("no episode is chosen")
    return episodes


def _with(recipe: _native.Recipe, name: str, value: Any) -> _native.Recipe:
    if (overrides := _overrides(name, value)) is not None:
        return recipe.with_overrides(to_json(overrides))
    table = json.loads(recipe.to_json())
    match name:
        case "cameras" if isinstance(value, str):
            raise UsageError(f"it must be a list of names, such as [{value!r}]")
        case "transforms":
            if isinstance(value, str) or not isinstance(value, Sequence):
                raise UsageError("it must be a list of steps")
            table["transform"] = [written_step(_as_transform(step)) for step in value]
        case "edits":
            table["edit"] = value
        case "episodes" | "fit_episodes":
            table[name] = written_episodes(value)
        case _:
            table[name] = value
    return _native.Recipe(to_json(table), recipe.origin)


def _overrides(name: str, value: Any) -> list[dict[str, Any]] | None:
    """The option as the library's `Override`s, unless it only replaces one value."""
    match name:
        case "windows":
            instance("it", value, Mapping, 'a mapping such as {"action": range(16)}')
            return [{"window": [key, _written_window(it)]} for key, it in value.items()]
        case "delta_timestamps":
            instance("it", value, Mapping, 'a mapping such as {"action": [0, 0.1, 0.2]}')
            return [{"window": [key, _written_seconds(it)]} for key, it in value.items()]
        case "image":
            return [{"image": [None, dict(value) if isinstance(value, Mapping) else value]}]
        case "images":
            instance("it", value, Mapping, 'a mapping such as {"img": {"channels": "first"}}')
            return [{"image": [key, it]} for key, it in value.items()]
        case "statistics" if isinstance(value, Mapping):
            return [{name: [key, _written_source(it)]} for key, it in value.items()]
        case "statistics":
            return [{name: [None, None if value is None else _written_source(value)]}]
        case "normalize" | "resident" if isinstance(value, Mapping):
            return [{name: [key, it]} for key, it in value.items()]
        case "normalize":
            return [{name: [None, "none" if value is None else value]}]
        case "masks":
            instance("it", value, Mapping, 'a mapping such as {"depth": "depth_is_valid"}')
            return [{"mask": [key, it]} for key, it in value.items()]
        case "pad":
            return [{name: value}]
    return None


def _written_window(window: Window) -> Window:
    if isinstance(window, range) and window.step > 0:
        return f"{window.start}:{window.stop}:{window.step}"
    return window


def _written_seconds(offsets: Sequence[float]) -> str:
    try:
        return "".join(f"{float(offset)!r}s," for offset in offsets)
    except (TypeError, ValueError):
        raise UsageError(f"a window must be a list of seconds, not {offsets!r}") from None


def _written_source(source: PathLike) -> str:
    if not isinstance(source, str | os.PathLike):
        raise UsageError(f"it must be 'fitted', 'stored', 'imagenet' or a path, not {source!r}")
    return _from_folder(os.curdir, os.fspath(source))


def _from_folder(folder: str, source: str) -> str:
    return os.path.abspath(os.path.join(folder, source)) if source.endswith(".json") else source


def _without_origin(recipe: _native.Recipe) -> _native.Recipe:
    """The recipe without its origin, with its paths of statistics made absolute."""
    table, folder = json.loads(recipe.to_json()), os.path.dirname(recipe.origin or "")
    for part in table, *table["fields"].values():
        if part["statistics"]:
            part["statistics"] = _from_folder(folder, part["statistics"])
    return _native.Recipe(to_json(table), None)


def _as_transform(step: Transform | Plugin | PathLike) -> Transform:
    return step if isinstance(step, Transform) else Transform(step)


def written_step(step: Transform) -> dict[str, Any]:
    plugin, sha256 = step.plugin, step.sha256
    instance("a step's config", step.config, Mapping, "a mapping")
    if isinstance(plugin, Plugin):
        use, sha256 = plugin.name, sha256 or plugin.sha256
    elif isinstance(plugin, str | os.PathLike):
        use = os.fspath(plugin)
    else:
        raise UsageError(f"a step must be a Transform, a Plugin, a name or a path, not {plugin!r}")
    config = {
        key: {"file": os.path.abspath(value)} if isinstance(value, os.PathLike) else value
        for key, value in step.config.items()
    }
    return {"use": use, "sha256": sha256, "config": config, "validation": step.validation}
