"""The jobs that measure key-value merging. They are served as `peers.py` serves its own."""

import functools
import warnings
from typing import Any

import numpy as np
import redis
import redis.utils
import torch

import peers
from peers import Job
from tensormill import kv


@functools.lru_cache(1)
def rollouts(cells: int, size: int) -> kv.Ragged:
    """int64 cells of `size` bytes together, from half to one and a half times the mean length."""
    ends = np.cumsum(np.random.default_rng(0).uniform(0.5, 1.5, cells))
    offsets = np.rint(np.append(0, ends) / ends[-1] * (size // 8)).astype(np.int64)
    return kv.Ragged(np.arange(size // 8), offsets)


def shuffled(cells: int) -> list[int]:
    indexes: list[int] = np.random.default_rng(1).permutation(cells).tolist()
    return indexes


def checked(job: Job, cells: int, size: int) -> Job:
    tensor: Any = job()
    expected = np.concatenate([rollouts(cells, size)[index] for index in shuffled(cells)])
    assert tensor.layout == torch.jagged and np.array_equal(tensor.values(), expected)
    return job


def jagged(stored: list[Any]) -> torch.Tensor:
    cells = [torch.frombuffer(cell, dtype=torch.int64) for cell in stored]
    return torch.nested.as_nested_tensor(cells, layout=torch.jagged)


def filled(url: str | None, cells: int, size: int) -> kv.Store:
    store = kv.Store(url, f"{cells} in {size}")
    store.put(range(cells), {"ids": rollouts(cells, size)})
    return store


def merge(cells: int, size: int) -> Job:
    fetched = filled(None, cells, size).fetch(shuffled(cells))
    return checked(lambda: fetched.merge(to="torch")["ids"], cells, size)


def get(url: str | None, cells: int, size: int) -> Job:
    store, indexes = filled(url, cells, size), shuffled(cells)
    return checked(lambda: store.get(indexes, to="torch")["ids"], cells, size)


def put_and_get(url: str | None, cells: int, size: int) -> Job:
    store, column, indexes = kv.Store(url, "both"), rollouts(cells, size), shuffled(cells)

    def run() -> object:
        store.put(range(cells), {"ids": column})
        tensor = store.get(indexes, to="torch")["ids"]
        store.clear()
        return tensor

    return checked(run, cells, size)


def merge_in_pytorch(cells: int, size: int) -> Job:
    stored = [bytearray(rollouts(cells, size)[index].data) for index in shuffled(cells)]
    return checked(lambda: jagged(stored), cells, size)


def plain_copy(cells: int, size: int) -> Job:
    """NumPy's, which asks for huge pages and so is faster than PyTorch's."""
    return rollouts(cells, size).values.copy


def get_with_redis_py(url: str, cells: int, size: int) -> Job:
    assert redis.utils.HIREDIS_AVAILABLE, "redis-py would use its own, slower parser"
    client, indexes = redis.Redis.from_url(url), shuffled(cells)
    for index, cell in enumerate(rollouts(cells, size)):
        client.set(f"{size}:{index}@ids", cell.tobytes())

    def run() -> object:
        pipeline = client.pipeline(transaction=False)
        for index in indexes:
            pipeline.get(f"{size}:{index}@ids")
        return jagged(pipeline.execute())

    return checked(run, cells, size)


def repeated(times: int, name: str, *arguments: object) -> Job:
    """A single short run finds the caches full of the other contender's data."""
    job = globals()[name](*arguments)

    def run() -> None:
        for _ in range(times):
            job()

    return run


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The given buffer is not writable")
    peers.serve(globals())
