"""The jobs that measure the graph loader. They are served as `peers.py` serves its own."""

import contextlib
import io
from pathlib import Path

import atmos_dataset

import graph_folder
import peers
import tensormill
from peers import Job

SIZE = 512


def write(folder: str, days: int, nodes: int, edges: int) -> Job:
    return lambda: graph_folder.write(Path(folder), graph_folder.generated(days, nodes, edges))


def loop(folder: str, is_ours: bool, steps: int) -> Job:
    """The same calls on either side, as a training loop makes them."""
    module = tensormill if is_ours else atmos_dataset
    with contextlib.redirect_stdout(io.StringIO()):
        data = module.AtmosData(folder, device="cpu")
    days = data.target_days()

    def run() -> None:
        for step in range(steps):
            nodes, *edges = data.subgraph(SIZE)
            groups_t = data.window(days[step * 37 % len(days)], nodes, *edges)["groups_t"]
            data.recon_from_groups(groups_t)
            module.recon_masked(module.ssl_mask(groups_t), data.RECON_GROUP)

    return run


def whole_steps(folder: str, steps: int) -> Job:
    data = tensormill.GraphData(folder, device="cpu")
    days = data.target_days()

    def run() -> None:
        for step in range(steps):
            data.step(days[step * 37 % len(days)], size=SIZE, epoch=step)

    return run


if __name__ == "__main__":
    peers.serve(globals())
