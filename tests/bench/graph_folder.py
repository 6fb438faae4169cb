"""Folders in the layout of the preset `atmos`, for the benchmark and for tests."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


def generated(days: int, nodes: int, edges: int) -> Arrays:
    """Random arrays. Most nodes are in fold 0, and every fifth day has no target."""
    rng, years = np.random.default_rng(0), 3

    def values(*shape: int) -> NDArray[np.float32]:
        return rng.random(shape, np.float32) * 40 - 20

    satellite, mask = values(days, nodes, 18), values(days, nodes, 2) > 8
    satellite[..., 9:] = satellite[..., 9:] > 0
    mask[3::5] = False
    return {
        "groupA": satellite,
        "groupB": values(days, nodes, 12),
        "groupC_static": rng.normal(0, 9, (nodes, 5)),
        "groupC_yearly": values(years, nodes, 4),
        "groupC_landuse": rng.integers(0, 17, (years, nodes), np.int16),
        "year_of_day": np.arange(days) * years // days,
        "grap": rng.integers(0, 5, days, np.int8),
        "calendar_num": values(days, 6),
        "physics": values(days, nodes, 3),
        "completeness": values(days, nodes),
        "targets": values(days, nodes, 2),
        "target_mask": mask,
        "node_split": rng.choice(3, nodes, p=[0.8, 0.1, 0.1]),
        "ei": rng.integers(0, nodes, (2, edges), np.int32),
        "e_hat": values(edges, 2),
        "n_hat": rng.normal(0, 1, (edges, 2)),
    }


def write(folder: Path, arrays: Arrays) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    of_edges: dict[str, Any] = {name: arrays[name] for name in ("ei", "e_hat", "n_hat")}
    np.savez(folder / "edges.npz", **of_edges)
    for name in arrays.keys() - of_edges.keys():
        np.save(folder / f"{name}.npy", arrays[name])
    return folder
