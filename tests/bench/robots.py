"""The jobs on robots' datasets. They are served as `peers.py` serves its own."""

import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zarr
from numpy.lib.stride_tricks import sliding_window_view

import peers
import tensormill
from peers import Job

HORIZON = 50
BATCH = 256
STATE = "observation.state"
IMAGE_ORDER: dict[str, Any] = {"shuffle_block": 161, "shuffle_pool": 8, "episodes": range(60)}
HOST = tensormill.Host(threads=1, memory_bytes=250_000_000)


def drained(loader: tensormill.Loader, epochs: int) -> Job:
    def run() -> None:
        for _ in range(epochs):
            for _batch in loader:
                pass

    return run


def chunks(root: str, epochs: int) -> Job:
    windows: dict[str, Any] = {STATE: 0, "action": range(HORIZON)}
    return drained(
        tensormill.Loader(tensormill.open(root), windows=windows, pad="edge", host=HOST), epochs
    )


def numpy_chunks(root: str, epochs: int, is_tuned: bool) -> Job:
    """A gather of clipped indexes; or, tuned, episodes that are padded once and a strided view."""
    table = pa.concat_tables(map(pq.read_table, sorted(Path(root).glob("data/*/*.parquet"))))
    state, action = (np.stack(table[name].to_numpy()) for name in (STATE, "action"))
    episode, rng = table["episode_index"].to_numpy(), np.random.default_rng(0)
    ends, steps = np.cumsum(np.bincount(episode)), np.arange(HORIZON)
    last = ends[episode] - 1
    tails = ((0, HORIZON - 1), (0, 0))
    padded = np.concatenate([np.pad(it, tails, "edge") for it in np.split(action, ends[:-1])])
    windows = sliding_window_view(padded, HORIZON, 0).transpose(0, 2, 1)
    starts = np.arange(len(state)) + episode * (HORIZON - 1)
    masks = np.arange(len(state))[:, None] + steps > last[:, None]

    def gather(frames: Any) -> object:
        if is_tuned:
            return state.take(frames, 0), windows[starts.take(frames)], masks.take(frames, 0)
        wanted, bound = frames[:, None] + steps, last.take(frames)[:, None]
        return state.take(frames, 0), action.take(np.minimum(wanted, bound), 0), wanted > bound

    def run() -> None:
        for _ in range(epochs):
            order = rng.permutation(len(state))
            for start in range(0, len(order), BATCH):
                gather(order[start : start + BATCH])

    return run


def images(store: str) -> Job:
    return drained(
        tensormill.Loader(tensormill.open(store), windows={"img": 0}, host=HOST, **IMAGE_ORDER), 1
    )


def zarr_images(store: str, keeps_chunks: bool) -> Job:
    """The same frames in the same batches: asked of the array, or of a cache of its chunks."""
    dataset = tensormill.open(store)
    numbers = tensormill.Dataset({"frame": np.arange(dataset.frames)}, dataset.episode_ends)
    order = [batch["frame"] for batch in tensormill.Loader(numbers, **IMAGE_ORDER)]
    array = zarr.open_array(f"{store}/data/img", mode="r")

    def directly() -> None:
        for frames in order:
            array.oindex[frames]

    def through_a_cache() -> None:
        kept: dict[int, Any] = {}
        for frames in order:
            numbers, rows = np.divmod(frames, array.chunks[0])
            kept = {
                it: kept[it] if it in kept else array.blocks[it] for it in set(numbers.tolist())
            }
            np.stack([kept[number][row] for number, row in zip(numbers, rows, strict=True)])

    return through_a_cache if keeps_chunks else directly


def image_moments(store: str, episodes: int) -> Job:
    dataset = tensormill.open(store)
    return lambda: dataset.statistics("img", episodes=range(episodes), host=HOST)


def numpy_image_moments(store: str, episodes: int) -> Job:
    """A chunk at a time, in float64, over rows that are long enough for NumPy's loops."""
    array = zarr.open_array(f"{store}/data/img", mode="r")
    frames, step = tensormill.open(store).episode_ends[episodes - 1], array.chunks[0]

    def run() -> object:
        sums = np.zeros((2, 96 * 3))
        for start in range(0, frames, step):
            rows = np.asarray(array[start : min(start + step, frames)]).reshape(-1, 96 * 3)
            sums += rows.sum(0, np.float64), np.einsum("ij,ij->j", rows, rows, dtype=np.float64)
        mean, squares = sums.reshape(2, 96, 3).sum(1) / (frames * 96 * 96)
        return mean, np.sqrt(squares - mean**2)

    return run


def write_lerobot(root: Path, episodes: int) -> None:
    (root / "meta").mkdir(parents=True)
    features = {"action": {"dtype": "float32", "shape": [7]}}
    info = {
        "codebase_version": "v2.1",
        "data_path": "{episode_index}.parquet",
        "features": features,
    }
    (root / "meta/info.json").write_text(json.dumps(info))
    lines = [{"episode_index": at, "tasks": ["lift"], "length": 20} for at in range(episodes)]
    (root / "meta/episodes.jsonl").write_text("\n".join(map(json.dumps, lines)))
    table = pa.table({"action": list(np.zeros((20, 7), np.float32))})
    for episode in range(episodes):
        pq.write_table(table, root / f"{episode}.parquet")


def write_demos(path: Path, episodes: int) -> None:
    with h5py.File(path, "w") as file:
        for episode in range(episodes):
            for key in ("actions", "obs/eef_pos", "obs/joint_pos"):
                file[f"data/demo_{episode}/{key}"] = np.zeros((20, 7), np.float32)


def opening(scratch: str, format: str, episodes: int) -> Job:
    path = Path(scratch) / f"{format}-{episodes}"
    (write_lerobot if format == "LeRobot" else write_demos)(path, episodes)
    return lambda: tensormill.open(path)


def write_many(root: Path, version: str, episodes: int) -> None:
    """Episodes of 20 frames with LeRobot's usual columns, each a row group or a file of its own."""
    length, in_a_file = 20, 1 if version == "v2.1" else 10_000
    frames, numbers = np.arange(episodes * length), np.arange(episodes)
    joints = np.random.default_rng(0).normal(size=(2, len(frames) * 7)).astype(np.float32)
    state, action = (pa.FixedSizeListArray.from_arrays(values, 7) for values in joints)
    counts: dict[str, Any] = {
        "index": frames,
        "episode_index": frames // length,
        "frame_index": frames % length,
    }
    times: dict[str, Any] = {
        "timestamp": (frames % length / 10).astype(np.float32),
        "task_index": frames * 0,
    }
    table = pa.table({STATE: state, "action": action} | counts | times)
    for file, first in enumerate(range(0, episodes, in_a_file)):
        name = f"episode_{file:06}" if version == "v2.1" else f"file-{file:03}"
        (folder := root / f"data/chunk-{file // 1000:03}").mkdir(parents=True, exist_ok=True)
        rows = table.slice(first * length, in_a_file * length)
        pq.write_table(rows, folder / f"{name}.parquet", row_group_size=length)

    (root / "meta/episodes/chunk-000").mkdir(parents=True)
    features = {
        name: {"dtype": str(it.dtype), "shape": [1]} for name, it in (counts | times).items()
    }
    features |= {name: {"dtype": "float32", "shape": [7]} for name in (STATE, "action")}
    info = {"codebase_version": version, "fps": 10, "features": features}
    (root / "meta/info.json").write_text(json.dumps(info))
    listed = pa.table(
        {
            "episode_index": numbers,
            "tasks": [["lift"]] * episodes,
            "length": [length] * episodes,
            "data/chunk_index": numbers * 0,
            "data/file_index": numbers // in_a_file,
        }
    )
    pq.write_table(listed, root / "meta/episodes/chunk-000/file-000.parquet")
    lines = listed.select(["episode_index", "tasks", "length"]).to_pylist()
    (root / "meta/episodes.jsonl").write_text("\n".join(map(json.dumps, lines)))


def first_batch(scratch: str, version: str, episodes: int, by_pyarrow: bool) -> Job:
    if not (root := Path(scratch) / version).exists():
        write_many(root, version, episodes)
    if by_pyarrow:
        return lambda: pq.read_table(root / "data", columns=[STATE, "action"], partitioning=None)
    windows = {STATE: range(1), "action": range(16)}
    return lambda: next(iter(tensormill.Loader(tensormill.open(root), windows=windows, pad="edge")))


if __name__ == "__main__":
    peers.serve(globals())
