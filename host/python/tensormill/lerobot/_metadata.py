"""A dataset's description as LeRobot's trainer and policies read it, for any version of the files."""

import json
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pandas
from lerobot.datasets.dataset_metadata import LeRobotDatasetMetadata
from lerobot.datasets.utils import DatasetInfo

from .._dataset import Dataset
from ..errors import UsageError


def metadata_of(dataset: Dataset, root: Path, repo_id: str) -> Any:
    return described(dataset, json.loads((root / "meta/info.json").read_bytes()), root, repo_id)


def described(dataset: Dataset, written: dict[str, Any], root: Path, repo_id: str) -> Any:
    """LeRobot's own class, without its constructor, which refuses v2.x. It has no statistics yet."""
    meta = LeRobotDatasetMetadata.__new__(LeRobotDatasetMetadata)
    known = {key: it for key, it in written.items() if key in DatasetInfo.__annotations__}
    ends, texts = dataset.episode_ends, dataset.task_texts
    counts = {
        "total_episodes": len(ends),
        "total_frames": dataset.frames,
        "total_tasks": len(texts),
    }
    meta.info = DatasetInfo.from_dict(known | counts | {"fps": known.get("fps") or dataset.fps})
    meta.repo_id, meta.root, meta.repo_type, meta.revision = repo_id, root, "dataset", None
    meta.tasks = pandas.DataFrame({"task_index": list(texts)}, index=list(texts.values()))
    bounds = {"dataset_from_index": np.r_[0, ends[:-1]], "dataset_to_index": ends}
    numbers = {"episode_index": episode_numbers(dataset), "length": np.diff(ends, prepend=0)}
    meta.episodes = datasets.Dataset.from_dict(bounds | numbers | {"tasks": dataset.tasks})
    if meta.has_language_columns:
        raise UsageError(f"{root}: its language columns are read only by lerobot-train itself")

    # Some writers describe a camera wrongly, or with its channels first.
    for name, field in dataset.fields.items():
        if name in meta.camera_keys:
            meta.features[name] |= {"shape": field.shape, "names": ["height", "width", "channels"]}
    return meta


def episode_numbers(dataset: Dataset) -> list[int]:
    """Each episode's `episode_index`. A dataset from which some were deleted has gaps."""
    return list(dataset._metadata["episode_numbers"] or range(len(dataset.episode_ends)))
