"""The benchmark's peers.

Each line of standard input is a JSON list that names a job and its arguments. The job runs once,
and the seconds that it took are printed. Its inputs are prepared once, outside the timing.
"""

import functools
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pusht_dataset as prototype
import torch
import zarr
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

HORIZON = 16
Job = Callable[[], object]


@functools.cache
def pusht(store: str) -> Any:
    states, actions, ends = prototype.load_pusht_zarr(Path(store))
    normalizer = prototype.Normalizer.from_data(states, actions)
    return prototype.PushtChunkDataset(states, actions, ends, HORIZON, normalizer)


def tuned_numpy(store: str, batch_size: int, epochs: int) -> Job:
    """Normalize once, then `take` the states and index a strided view of the actions."""
    data = pusht(store)
    states = data.normalizer.normalize_state(data.states)
    actions = data.normalizer.normalize_action(data.actions)
    row, cell = actions.strides
    shape = (len(actions) - HORIZON + 1, HORIZON, actions.shape[1])
    chunks = as_strided(actions, shape, (row, row, cell))
    rng = np.random.default_rng(0)

    def run() -> None:
        for _ in range(epochs):
            order = rng.permutation(data.indices)
            for start in range(0, len(order), batch_size):
                anchors = order[start : start + batch_size]
                _batch = states.take(anchors, axis=0), chunks[anchors]

    return run


def per_sample_pytorch(store: str, batch_size: int) -> Job:
    loader = torch.utils.data.DataLoader(pusht(store), batch_size=batch_size, shuffle=True)
    return lambda: sum(1 for _ in loader)


def on_device(kind: str, anchors: Any, epochs: int, batch: Callable[[Any], object]) -> Job:
    """Shuffle on the device too, and wait for it only at the end."""

    def run() -> None:
        for _ in range(epochs):
            order = anchors[torch.randperm(len(anchors), device=anchors.device)]
            for part in order.split(256):
                batch(part)
        if kind != "cpu":
            torch.accelerator.synchronize()

    return run


def resident(array: Any, kind: str) -> torch.Tensor:
    if kind != "cpu" and not torch.accelerator.is_available():
        sys.exit("this PyTorch has no GPU; set TENSORMILL_GPU_PYTHON to a Python whose has")
    device = "cpu" if kind == "cpu" else torch.accelerator.current_accelerator()
    return torch.as_tensor(array, device=device)


def resident_chunks(store: str, kind: str, epochs: int) -> Job:
    data = pusht(store)
    states = resident(data.normalizer.normalize_state(data.states), kind)
    actions = resident(data.normalizer.normalize_action(data.actions), kind)
    chunks = actions.unfold(0, HORIZON, 1).movedim(-1, 1)
    anchors = resident(data.indices, kind)
    return on_device(
        kind, anchors, epochs, lambda at: (states.index_select(0, at), chunks.index_select(0, at))
    )


def resident_images(store: str, kind: str, epochs: int, episodes: int) -> Job:
    ends = np.asarray(zarr.open_array(f"{store}/meta/episode_ends", mode="r")[:episodes])
    images = resident(zarr.open_array(f"{store}/data/img", mode="r")[: int(ends[-1])], kind)
    pairs = images.unfold(0, 2, 1).movedim(-1, 1)
    anchors = resident(np.setdiff1d(np.arange(ends[-1]), ends - 1), kind)
    return on_device(kind, anchors, epochs, lambda at: pairs.index_select(0, at))


@functools.cache
def table(path: str) -> NDArray[np.float32]:
    return np.asarray(np.load(path))


def write_table(path: str, rows: int, columns: int) -> Job:
    rng = np.random.default_rng(0)
    scales = np.geomspace(0.01, 100, columns)
    values = (rng.standard_normal((rows, columns)) + rng.uniform(-3, 3, columns)) * scales
    return lambda: np.save(path, values.astype(np.float32))


def mean_and_std(path: str) -> Job:
    values = table(path)
    return lambda: (values.mean(axis=0), values.std(axis=0))


def quantiles(path: str) -> Job:
    values = table(path)
    return lambda: np.quantile(values, [0.01, 0.99], axis=0)


def first_batch(store: str) -> Job:
    return lambda: next(iter(torch.utils.data.DataLoader(pusht(store), 256, shuffle=True)))


def serve(makers: dict[str, Any]) -> None:
    torch.set_num_threads(1)
    jobs: dict[str, Job] = {}
    for line in sys.stdin:
        if line not in jobs:
            name, *arguments = json.loads(line)
            jobs[line] = makers[name](*arguments)
        start = time.perf_counter()
        jobs[line]()
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    serve(globals())
