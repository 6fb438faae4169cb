"""The jobs of the cleaning benchmark, in LeRobot's own Python. Each prints its CPU seconds."""

import json
import os
import resource
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import tensormill
from video_datasets import BATCH_SIZE, CAMERAS, HORIZON

SOURCES = 100


def cpu_seconds() -> float:
    own, children = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return own.ru_utime + own.ru_stime + children.ru_utime + children.ru_stime


def split(dataset: tensormill.Dataset, is_mixed: bool) -> tensormill.Dataset:
    """The same samples either way."""
    parts = np.array_split(np.arange(len(dataset.episode_ends)), SOURCES)
    return tensormill.Mix([dataset.select(it.tolist()) for it in parts]) if is_mixed else dataset


def numbers(root: str, is_mixed: bool) -> Callable[[], object]:
    loader = tensormill.Loader(
        split(tensormill.open(root), is_mixed),
        windows={"state": 0, "action": range(16)},
        normalize="mean-std",
        host=tensormill.Host(threads=1),
    )
    return lambda: sum(1 for _ in range(50) for _ in loader)


def video(root: str, is_mixed: bool) -> Callable[[], object]:
    windows: dict[str, Any] = dict.fromkeys(["observation.state", *CAMERAS], 0)
    batches = iter(
        tensormill.Loader(
            split(tensormill.open(root), is_mixed),
            windows=windows | {"action": range(HORIZON)},
            pad="edge",
            batch_size=BATCH_SIZE,
            host=tensormill.Host(threads=1, memory_bytes=500_000_000),
        )
    )
    return lambda: [len(next(batches)) for _ in range(10)]


def drop(root: str, is_ours: bool, keeps: bool = False) -> Callable[[], object]:
    """The episodes share a video file, as they do in what LeRobot records."""
    os.environ["HF_HOME"] = str(Path(root).with_name("hub"))
    from lerobot.datasets.dataset_tools import delete_episodes
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    joined = Path(f"{root}-{os.getpid()}")
    tensormill.open(root).select(range(5)).save(joined)

    def work() -> None:
        with tempfile.TemporaryDirectory(dir=joined.parent) as folder:
            if is_ours:
                tensormill.open(joined).drop([2]).save(
                    f"{folder}/out", keep_camera_statistics=keeps
                )
            else:
                delete_episodes(LeRobotDataset("local/bench", root=joined), [2], f"{folder}/out")

    return work


@cache
def prepared(line: str) -> Callable[[], object]:
    job, *arguments = json.loads(line)
    jobs: dict[str, Callable[..., Callable[[], object]]] = {
        "numbers": numbers,
        "video": video,
        "drop": drop,
        "drop, keeping": partial(drop, keeps=True),
    }
    return jobs[job](*arguments)


if __name__ == "__main__":
    for line in sys.stdin:
        work, start = prepared(line), cpu_seconds()
        work()
        print(cpu_seconds() - start, flush=True)
