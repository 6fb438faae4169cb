"""A mixture as one LeRobot dataset: one set of features, one rate and one set of statistics."""

import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np
from accelerate import PartialState

from .. import _native
from .._arguments import to_json
from .._dataset import Dataset
from .._host import Host, native_host
from .._mix import Mix, Source
from ..errors import UsageError
from ._metadata import described
from ._statistics import Statistics, needed_measures

# A policy counts its windows in frames, so any rate serves for sources that state none.
_USUAL_FPS = 30
_POOLED_FOR_CAMERAS = {"mean", "std", "min", "max"}


def mixture_metadata(mixture: Mix, file: Path, config: Any) -> Any:
    """Describes the fields that the policy takes. Every source must have a name."""
    sources = mixture.sources
    if len(robots := {source.robot for source in sources} - {None}) > 1:
        raise UsageError(
            f"{file}: a LeRobot policy has one set of statistics, so it cannot be trained on the "
            f"robots {sorted(map(str, robots))} together"
        )
    if len(rates := {source.dataset.fps or 0.0 for source in sources} - {0.0}) > 1:
        raise UsageError(
            f"{file}: a LeRobot policy acts at one rate, and not at {sorted(rates)} fps"
        )
    inputs = config.policy.input_features
    taken = {
        name
        for source in sources
        for name in source.dataset.fields
        if name == "action" or name.startswith("observation.")
        if name == "action" or not inputs or config.rename_map.get(name, name) in inputs
    }
    features = {name: _feature(name, sources) for name in sorted(taken | {"action"})}
    fps = next(iter(rates), _USUAL_FPS)
    info = {"codebase_version": "v3.0", "fps": fps, "features": features}
    return described(mixture, info, file.parent, config.dataset.repo_id)


def refuse_leak(training: list[Source], held_out: list[Source], file: Path) -> None:
    """Each source is split by itself, so two views of one recording could disagree."""
    for own, other in itertools.product(training, held_out):
        if own.dataset._native.common_episode(other.dataset._native) is not None:
            raise UsageError(
                f"{file}: source '{own.name}' would train on an episode that source "
                f"'{other.name}' holds out; give each episode to one source"
            )


def refuse_change_on_resuming(sources: list[Source], file: Path, config: Any) -> None:
    """A run's folder notes its sources, since a checkpoint has only the file's path."""
    note = Path(config.output_dir, "tensormill_mixture.json")
    now = [[it.weight, _native.likeness(it.dataset._native)] for it in sources]
    if not config.resume:
        if PartialState().is_main_process:
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(json.dumps(now))
    elif note.exists() and json.loads(note.read_text()) != now:
        raise UsageError(
            f"{file}: its sources or weights have changed since the run began; undo that, or "
            f"remove {note} to go on with the new mixture and the old statistics"
        )


def _feature(name: str, sources: list[Source]) -> dict[str, Any]:
    if lacking := [source.name for source in sources if name not in source.dataset.fields]:
        raise UsageError(
            f"source '{lacking[0]}' lacks field '{name}'; rename one of its own to that, or list "
            "the other inputs in --policy.input_features"
        )
    shapes = [source.dataset.fields[name].shape or (1,) for source in sources]
    if all(len(shape) == 3 for shape in shapes):
        shape = _camera_shape(name, shapes)
        axes = {"names": ["height", "width", "channels"], "white": _white(name, sources)}
        return {"dtype": "video", "shape": shape} | axes
    named = {tuple(it.dataset.names[name]) for it in sources if name in it.dataset.names}
    for what, found in ("shapes", set(shapes)), ("dimensions", named):
        if len(found) > 1:
            first, second, *_ = sorted(found)
            raise UsageError(
                f"field '{name}' has the {what} {list(first)} and {list(second)} in the sources, "
                "and a LeRobot policy is of one robot"
            )
    return {"dtype": "float32", "shape": shapes[0], "names": list(*named) or None}


def _white(name: str, sources: list[Source]) -> int:
    """The stored value of white. A first frame shows whether floats run to 1 or to 255."""

    def of(dataset: Dataset) -> int:
        if dataset.fields[name].dtype == "uint8":
            return 255
        return 255 if dataset.select([0]).trim({0: (0, 1)})[name].max() > 1 else 1

    if len(whites := {of(source.dataset) for source in sources}) > 1:
        raise UsageError(f"camera '{name}' runs to 1 in one source, and to 255 in another")
    return whites.pop()


def _camera_shape(name: str, shapes: list[tuple[int, ...]]) -> tuple[int, ...]:
    """The smallest of the sources' sizes, to which deployment also resizes a frame."""
    if any(3 not in (shape[0], shape[2]) for shape in shapes):
        raise UsageError(f"field '{name}' has no colours; leave it out of --policy.input_features")
    sizes = sorted(shape[:2] if shape[2] == 3 else shape[1:] for shape in shapes)
    height, width = sizes[0]
    for other in sizes:
        if abs(other[0] * width / other[1] - height) >= 1:
            raise UsageError(
                f"camera '{name}' is {height} by {width} pixels in one source and {other[0]} by "
                f"{other[1]} in another; other proportions show another view"
            )
    return height, width, 3


def pooled_statistics(mixture: Mix, meta: Any, config: Any, host: Host) -> Statistics:
    """Those of all sources' frames, whatever the weights. A run that resumes has its own."""
    if getattr(config.policy, "use_relative_actions", False):
        raise UsageError("--policy.use_relative_actions cannot be honoured for a mixture")
    datasets, statistics = [source.dataset for source in mixture.sources], {}
    for name, feature in () if config.resume else meta.features.items():
        if name not in meta.camera_keys:
            rows = [np.float32(it[name]).reshape(-1, *feature["shape"]) for it in datasets]
            statistics[name] = _measures(Dataset({name: np.concatenate(rows)}), name, host)
        elif needed := needed_measures(name, meta, config):
            has_floats = any(dataset.fields[name].dtype != "uint8" for dataset in datasets)
            if has_floats or needed - _POOLED_FOR_CAMERAS:
                raise UsageError(
                    f"the {', '.join(sorted(needed))} of camera '{name}' cannot be pooled in this "
                    "mixture; save it with `tensormill convert` first"
                )
            statistics[name] = _of_cameras(datasets, name, host)
    return statistics


def _measures(dataset: Dataset, name: str, host: Host) -> dict[str, Any]:
    entry = json.loads(dataset._native.lerobot_entry(name, to_json(None), native_host(host)))
    return {measure: np.array(values, float) for measure, values in entry.items()}


def _of_cameras(datasets: list[Dataset], name: str, host: Host) -> dict[str, Any]:
    each = [_measures(dataset, name, host) for dataset in datasets]
    means, stds, least, most = (
        np.stack([own[measure] for own in each]) for measure in ("mean", "std", "min", "max")
    )
    frames = [dataset.frames for dataset in datasets]
    mean = np.average(means, 0, frames)
    std = np.average(stds**2 + (means - mean) ** 2, 0, frames) ** 0.5
    return {"mean": mean, "std": std, "min": least.min(0), "max": most.max(0)}
