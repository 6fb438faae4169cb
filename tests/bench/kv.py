"""The jobs that measure key-value merging. They are served as `peers.py` serves its own."""

import functools
from typing import Any

import numpy as np
import redis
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


def get(url: str | None, cells: int, size: int) -> Job:
    store, indexes = kv.Store(url, f"{cells} in {size}"), shuffled(cells)
    store.put(range(cells), {"ids": rollouts(cells, size)})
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
    """The cells are at hand in the batch's order, so it has no keys to make or look up."""
    stored = [bytearray(rollouts(cells, size)[index].data) for index in shuffled(cells)]
    return checked(lambda: jagged(stored), cells, size)


def plain_copy(cells: int, size: int) -> Job:
    """NumPy's, which asks for huge pages and so is faster than PyTorch's."""
    return rollouts(cells, size).values.copy


def get_with_redis_py(url: str, cells: int, size: int) -> Job:
    client, indexes = redis.Redis.from_url(url), shuffled(cells)
    for index, cell in enumerate(rollouts(cells, size)):
        client.set(f"{size}:{index}@ids", cell.tobytes())

    def run() -> object:
        pipeline = client.pipeline(transaction=False)
        for index in indexes:
            pipeline.get(f"{size}:{index}@ids")
        return jagged(pipeline.execute())

    return checked(run, cells, size)


if __name__ == "__main__":
    peers.serve(globals())
