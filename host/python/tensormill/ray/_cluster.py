"""Ray as the scheduler of a host's jobs."""

import uuid
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

import ray

from .._dataset import Dataset
from .._farm import do_task, farming
from .._host import Host
from ..errors import UsageError

# Jobs differ in length, so each core gets several.
_JOBS_PER_CORE = 4
_do_task = ray.remote(max_retries=5)(do_task)


def cores() -> int:
    if not ray.is_initialized():
        raise UsageError("call ray.init() first")
    return max(int(ray.cluster_resources().get("CPU", 1)), 1)


def on_cluster(dataset: Dataset, host: Host | None) -> Host:
    def runner(setting: bytes) -> partial[Iterator[bytes | str]]:
        return partial(_answers, ray.put(setting), uuid.uuid4().hex)

    return farming(dataset, host, runner, cores() * _JOBS_PER_CORE)


def _answers(setting: Any, call: str, tasks: list[str], common: bytes) -> Iterator[bytes | str]:
    """Few answers wait at a time, since each may be an episode's video."""
    shared, most_waiting, waiting = ray.put(common), cores() * 2, deque[Any]()
    for task in tasks:
        waiting.append(_do_task.remote(setting, call, task, shared))
        if len(waiting) > most_waiting:
            yield ray.get(waiting.popleft())
    while waiting:
        yield ray.get(waiting.popleft())
