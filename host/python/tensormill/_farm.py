"""Having other processes do the jobs of statistics, checks and saving, whatever schedules them."""

import functools
import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from typing import TypeAlias

from . import _native
from ._arguments import instance
from ._dataset import Dataset
from ._host import Host, native_host
from .errors import DataError, Error

Run: TypeAlias = Callable[[list[str], bytes], Iterator[bytes | str]]
"""Has `do_task` called for each task, with the common bytes, and yields the answers in order."""


@dataclass(frozen=True, kw_only=True)
class _FarmingHost(Host):
    dataset: Dataset
    run: Run
    width: int

    def _adapted(self, native: _native.Host) -> _native.Host:
        return _native.farming(native, self.dataset._native, self.run, self.width)


def farming(
    dataset: Dataset, host: Host | None, runner: Callable[[bytes], Run], width: int
) -> Host:
    """A host whose jobs on a dataset are done elsewhere. `runner` gets `do_task`'s first argument."""
    instance("dataset", dataset, Dataset, "a tensormill.Dataset")
    host = Host() if host is None else host
    instance("host", host, Host, "a tensormill.Host")
    setting = pickle.dumps((dataset, for_one_core(host), _native.likeness(dataset._native)))
    own = {field.name: getattr(host, field.name) for field in fields(Host)}
    return _FarmingHost(dataset=dataset, run=runner(setting), width=width, **own)


def for_one_core(host: Host) -> Host:
    """A scheduler gives each job one core."""
    return replace(host, threads=host.threads or 1)


@functools.lru_cache(maxsize=1)
def _opened(setting: bytes, _call: str) -> tuple[_native.Host, _native.Dataset]:
    dataset, host, likeness = pickle.loads(setting)
    if _native.likeness(dataset._native) != likeness:
        raise DataError("a worker's copy of the dataset differs from this one")
    return native_host(host), dataset._native


def do_task(setting: bytes, call: str, task: str, common: bytes) -> bytes | str:
    """A task's answer, or why it has none. The dataset stays open for the tasks of one `call`."""
    try:
        return _native.do_task(*_opened(setting, call), task, common)
    except Error as error:
        return str(error)
