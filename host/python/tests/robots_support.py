"""Robots' datasets, written with pyarrow and h5py, and read back with those and zarr-python."""

import io
import json
import re
import shutil
import subprocess

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zarr
from PIL import Image

from support import from_environment

FPS = 10
JOINTS = ["pan", "lift", "grip"]


def real(name):
    return from_environment("TENSORMILL_FIXTURES") / "data/episodes" / name


def writable_copy(source, target):
    shutil.copytree(source, target, copy_function=shutil.copyfile)
    for folder in [target, *target.rglob("*/")]:
        folder.chmod(0o755)
    return target


def command(*arguments):
    program = from_environment("TENSORMILL_COMMAND")
    return subprocess.run(
        [program, *map(str, arguments)], check=False, capture_output=True, text=True
    )


def report(*arguments):
    done = command(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def motion(length, seed):
    """A state that moves smoothly, and the action that it follows."""
    phases = np.random.default_rng(seed).uniform(0, 6, 3)
    path = np.sin(np.arange(length + 1)[:, None] * [0.11, 0.07, 0.19] + phases).astype(np.float32)
    return {"observation.state": path[:-1].copy(), "action": path[1:].copy()}


def episodes(count=4):
    return [motion(60 + 7 * seed, seed) for seed in range(count)]


def encoded(pixels, format):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format)
    return file.getvalue()


def pictures(count, seed=0):
    """Gradients, which JPEG keeps well, that differ in every channel and frame."""
    y, x = np.mgrid[:16, :24]
    frames = [np.stack([x * 6 + t, y * 9 + seed, 200 - x * 3 - t], -1) for t in range(count)]
    return np.array(frames).astype(np.uint8)


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def _column(values):
    if isinstance(values, np.ndarray) and values.ndim > 1:
        inner = _column(values.reshape(len(values) * values.shape[1], *values.shape[2:]))
        return pa.ListArray.from_arrays(np.arange(len(values) + 1) * values.shape[1], inner)
    if isinstance(values, list) and isinstance(values[0], bytes):
        return pa.array([{"bytes": cell, "path": "frame"} for cell in values])
    return pa.array(values)


def _feature(name, values):
    if isinstance(values[0], bytes):
        return {"dtype": "image", "shape": [3, 16, 24], "names": ["channels", "height", "width"]}
    if isinstance(values[0], str):
        return {"dtype": "string", "shape": [1]}
    names = {"motors": JOINTS} if name in ("action", "observation.state") else None
    return {"dtype": str(values.dtype), "shape": list(values.shape[1:]) or [1], "names": names}


def write_lerobot(root, episodes, **parquet_options):
    """Version 2.0, with statistics that are right."""
    (root / "meta").mkdir(parents=True)
    (root / "data").mkdir()
    lines = []
    for index, episode in enumerate(episodes):
        frames = np.arange(len(episode["action"]))
        numbers = {"frame_index": frames, "episode_index": np.full_like(frames, index)}
        episode = {"timestamp": (frames / FPS).astype(np.float32)} | numbers | episode
        table = pa.table({name: _column(values) for name, values in episode.items()})
        pq.write_table(table, root / f"data/{index:02d}.parquet", **parquet_options)
        lines.append(
            {"episode_index": index, "tasks": [f"task {index % 2}"], "length": len(frames)}
        )
    info = {
        "codebase_version": "v2.0",
        "fps": FPS,
        "total_episodes": len(lines),
        "total_frames": sum(line["length"] for line in lines),
        "data_path": "data/{episode_index:02d}.parquet",
        "features": {name: _feature(name, values) for name, values in episode.items()},
    }
    statistics = {}
    for name in ("action", "observation.state"):
        values = np.concatenate([episode[name] for episode in episodes]).astype(float)
        measures = {"mean": np.nanmean, "std": np.nanstd, "min": np.nanmin, "max": np.nanmax}
        statistics[name] = {key: measure(values, 0).tolist() for key, measure in measures.items()}
    (root / "meta/info.json").write_text(json.dumps(info))
    (root / "meta/stats.json").write_text(json.dumps(statistics))
    (root / "meta/episodes.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return root


def write_hdf5(path, arrays, attributes=None, **options):
    with h5py.File(path, "w") as file:
        for key, values in arrays.items():
            file.create_dataset(key, data=values, **(options if np.size(values) else {}))
        for group, values in (attributes or {}).items():
            file[group].attrs.update(values)
    return path


def reference(path):
    """Each field as something that can be sliced, and the episodes' ends, by the usual library."""
    if path.suffix == ".zarr":
        store = zarr.open_group(path, mode="r")
        return dict(store["data"].arrays()), store["meta/episode_ends"][:]
    if path.suffix == ".hdf5":
        data = h5py.File(path)["data"]
        demos = [data[name] for name in sorted(data, key=lambda it: int(re.sub(r"\D", "", it)))]
        keys = []
        demos[0].visit(keys.append)
        lengths = [len(demo["actions"]) for demo in demos]
        arrays = [key for key in keys if getattr(demos[0][key], "shape", [0])[0] == lengths[0]]
        return {key: np.concatenate([it[key] for it in demos]) for key in arrays}, np.cumsum(
            lengths
        )
    table = pa.concat_tables(map(pq.read_table, sorted(path.glob("data/*/*.parquet"))))
    fields = {name: np.stack(table[name].to_numpy()) for name in table.column_names}
    return fields, np.cumsum(np.bincount(fields["episode_index"]))


def padded_windows(ends, offsets):
    """The frames and the pad mask of every frame's window."""
    frames = np.arange(ends[-1])
    episode = np.searchsorted(ends, frames, side="right")
    wanted = frames[:, None] + np.asarray(offsets)
    inside = wanted.clip(np.r_[0, ends][episode, None], ends[episode, None] - 1)
    return inside, inside != wanted


def epoch(loader):
    batches = list(loader)
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
