"""The statistics that LeRobot would train on, with those that are wrong replaced."""

import json
import logging
from typing import Any, TypeAlias

import numpy as np
import torch
from lerobot.datasets.io_utils import load_stats

from .._arguments import to_json
from .._dataset import Dataset
from .._host import Host, native_host
from ..errors import DataError

Statistics: TypeAlias = dict[str, dict[str, Any]]
_LOG = logging.getLogger(__name__)
_IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
_NEEDED = {
    "MEAN_STD": {"mean", "std"},
    "MIN_MAX": {"min", "max"},
    "QUANTILES": {"q01", "q99"},
    "QUANTILE10": {"q10", "q90"},
}


def set_statistics(
    meta: Any, config: Any, dataset: Dataset, episodes: list[int], host: Host
) -> None:
    """Measures that are missing are computed on `episodes`, since the others may be absent."""
    meta.stats = _stored(meta, dataset)
    # A run that resumes keeps the statistics of its checkpoint.
    for name in () if config.resume else sorted(dataset.fields.keys() & meta.features.keys()):
        if needed := needed_measures(name, meta, config):
            _correct(meta.stats, name, needed, config, dataset, episodes, host)
    meta.rescale_depth_stats(config.dataset.depth_output_unit)
    set_imagenet_statistics(meta, config)


def _from_imagenet(meta: Any, config: Any) -> list[str]:
    colours = [name for name in meta.camera_keys if name not in meta.depth_keys]
    return colours if config.dataset.use_imagenet_stats else []


def set_imagenet_statistics(meta: Any, config: Any) -> None:
    for name in _from_imagenet(meta, config):
        imagenet = {key: torch.tensor(values).reshape(3, 1, 1) for key, values in _IMAGENET.items()}
        meta.stats[name] = meta.stats.get(name, {}) | imagenet


def _stored(meta: Any, dataset: Dataset) -> Statistics:
    if meta.info.codebase_version.startswith("v3"):
        return dict(load_stats(meta.root) or {})

    def shaped(name: str, measure: str, values: Any) -> Any:
        shape = meta.features[name]["shape"]
        if name in meta.camera_keys and measure != "count":
            return values.reshape(-1, 1, 1)
        return values.reshape(shape) if values.size == np.prod(shape) else values

    return {
        name: {measure: shaped(name, measure, values) for measure, values in measures.items()}
        for name, measures in dataset.stored_statistics().items()
        if name in meta.features
    }


def needed_measures(name: str, meta: Any, config: Any) -> set[str]:
    """The measures of the data by which the policy normalizes a field."""
    renamed = config.rename_map.get(name, name)
    if name in meta.camera_keys:
        kind = "VISUAL"
    elif renamed == "observation.environment_state":
        kind = "ENV"
    elif renamed.startswith(("observation", "action")):
        kind = "ACTION" if renamed.startswith("action") else "STATE"
    else:
        return set()
    mode = getattr(config.policy, "normalization_mapping", {}).get(kind)
    needed = _NEEDED.get(str(getattr(mode, "value", mode)), set())
    return needed - _IMAGENET.keys() if name in _from_imagenet(meta, config) else needed


def _correct(
    statistics: Statistics,
    name: str,
    needed: set[str],
    config: Any,
    dataset: Dataset,
    episodes: list[int],
    host: Host,
) -> None:
    stored, native = statistics.get(name, {}), native_host(host)
    is_action = config.rename_map.get(name, name) == "action"
    if is_action and getattr(config.policy, "use_relative_actions", False):
        # Those of relative actions differ from the data on purpose.
        _warn(f"Tensormill cannot check the statistics of '{name}', which is relative", host)
        return
    wrong, missing = dataset._native.wrong_measures(name, native), needed - stored.keys()
    if wrong is None and missing != needed:
        _warn(f"Tensormill cannot check the statistics of '{name}': episodes are missing", host)
    if not wrong and not missing:
        return
    # Only a whole dataset is held against its statistics, so all episodes are there if any is wrong.
    right = json.loads(
        dataset._native.lerobot_entry(name, to_json(None if wrong else episodes), native)
    )
    faults = (wrong or {}) | {measure: f"the dataset has no {measure}" for measure in missing}
    replaced = sorted(faults.keys() & right.keys())
    statistics[name] = stored | {measure: np.array(right[measure], float) for measure in replaced}
    done = f"Tensormill has recomputed the {', '.join(replaced)} of '{name}'"
    if used := sorted(needed & faults.keys()):
        if host.strict:
            raise DataError(f"the statistics of '{name}' are wrong: {faults[used[0]]}")
        _LOG.warning(f"{done}, for training and for the checkpoint: {faults[used[0]]}")
    else:
        _LOG.info(f"{done}, which this policy does not use")


def _warn(message: str, host: Host) -> None:
    if host.strict:
        raise DataError(message)
    _LOG.warning(message)
