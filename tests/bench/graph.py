"""The jobs that measure the graph loader. They are served as `peers.py` serves its own."""

import contextlib
import io
from pathlib import Path

import atmos_dataset
import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

import graph_folder
import peers
import tensormill
from peers import Job

SIZE = 512
WINDOW = HORIZONS = 12


def write(folder: str, days: int, nodes: int, edges: int) -> Job:
    return lambda: graph_folder.write(Path(folder), graph_folder.generated(days, nodes, edges))


def loop(folder: str, is_ours: bool, steps: int, device: str = "cpu") -> Job:
    """The same calls on either side, as a training loop makes them."""
    module = tensormill if is_ours else atmos_dataset
    with contextlib.redirect_stdout(io.StringIO()):
        data = module.AtmosData(folder, device=device, gpu_resident=True)
    days = data.target_days()

    def run() -> None:
        for step in range(steps):
            nodes, *edges = data.subgraph(SIZE)
            groups_t = data.window(days[step * 37 % len(days)], nodes, *edges)["groups_t"]
            data.recon_from_groups(groups_t)
            module.recon_masked(module.ssl_mask(groups_t), data.RECON_GROUP)
        if device == "cuda":
            torch.cuda.synchronize()

    return run


def whole_steps(folder: str, steps: int) -> Job:
    data = tensormill.GraphData(folder, device="cpu")
    days = data.target_days()

    def run() -> None:
        for step in range(steps):
            data.step(days[step * 37 % len(days)], size=SIZE, epoch=step)

    return run


def traffic(days: int, nodes: int) -> graph_folder.Arrays:
    """Speeds with gaps, the time of day, and eight edges for each node."""
    rng = np.random.default_rng(0)
    speed = rng.random((days, nodes), np.float32)
    readings, edges = (
        rng.random((days, nodes, 2), np.float32),
        rng.integers(0, nodes, (2, 8 * nodes)),
    )
    return {"readings": readings, "speed": speed, "seen": speed > 0.08, "edges": edges}


def whole_graph(days: int, nodes: int, batch_size: int) -> Job:
    recipe = {
        "window": WINDOW,
        "horizons": HORIZONS,
        "targets": {"array": "speed", "mask": "seen", "normalize": "mean-std"},
        "group": [{"name": "x", "sources": [{"array": "readings", "normalize": "mean-std"}]}],
    }
    graph = tensormill.GraphData(traffic(days, nodes), recipe=recipe, to="numpy")
    loader = graph.loader(batch_size=batch_size)
    return lambda: sum(1 for _ in loader)


def whole_graph_in_numpy(days: int, nodes: int, batch_size: int) -> Job:
    """Normalize once and index strided views, for the same dense arrays. Edges cost it nothing."""
    arrays, rng = traffic(days, nodes), np.random.default_rng(0)
    x, y = ((it - it.mean((0, 1))) / it.std((0, 1)) for it in (arrays["readings"], arrays["speed"]))
    inputs = np.moveaxis(sliding_window_view(x, WINDOW, 0), -1, 1)
    padded = (np.pad(it, [(0, HORIZONS), (0, 0)]) for it in (y, arrays["seen"].astype(np.float32)))
    # With each node's days side by side, its horizons are one run of memory.
    by_node = (sliding_window_view(np.ascontiguousarray(it.T), HORIZONS, 1) for it in padded)
    targets, masks = (it.swapaxes(0, 1) for it in by_node)

    def run() -> None:
        order = rng.permutation(days - WINDOW)
        for start in range(0, len(order), batch_size):
            first = order[start : start + batch_size]
            batch = inputs[first], targets[first + WINDOW], masks[first + WINDOW]
            _dense = [np.ascontiguousarray(it) for it in batch]

    return run


if __name__ == "__main__":
    peers.serve(globals())
