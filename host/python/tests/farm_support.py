"""Datasets with enough in them to be worth several jobs."""

import numpy as np
import zarr

import tensormill
from video_files import scene, write_dataset


def write_recording(path):
    """Its third episode's camera is black."""
    rng, ends = np.random.default_rng(0), np.arange(1, 7) * 40
    pictures = np.array(list(scene(240, (32, 48))))
    pictures[80:120] = 1
    arrays = {"img": pictures, "planes": np.float32(pictures.transpose(0, 3, 1, 2) / 255)}
    arrays |= {
        "action": rng.normal(5, 3, (240, 3)),
        "wide": np.float32(rng.normal(1e3, 1, (240, 900))),
    }
    arrays["wide"][7, 3], arrays["valid"] = np.nan, rng.random(240) < 0.7
    store = zarr.open_group(path, mode="w")
    for name, values in arrays.items():
        store.create_array(f"data/{name}", data=values, chunks=(16, *values.shape[1:]))
    store.create_array("meta/episode_ends", data=ends)
    return tensormill.open(path)


def write_cameras(path):
    write_dataset(path, lengths=(21, 14, 30, 9))
    return tensormill.open(path)


def bits(statistics):
    measures = vars(statistics) | {f"q{level}": it for level, it in statistics.quantiles.items()}
    return {name: np.asarray(it).tobytes() for name, it in measures.items() if name != "quantiles"}


def files_in(folder):
    return {it.relative_to(folder): it.read_bytes() for it in folder.rglob("*") if it.is_file()}
