"""The jobs of the benchmark of addresses and processes. Each prints one figure."""

import contextlib
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import tensormill
from servers import Server
from video_datasets import BATCH_SIZE, CAMERAS, HORIZON, JOINTS, recordings

DELAY, EPISODES, BUDGET, RANKS = 0.03, 10_000, 1_000_000_000, 8
SPAWN = multiprocessing.get_context("spawn")


def serve(root: Path, pipe: Any) -> None:
    """In a process of its own, so that it has its own interpreter lock."""
    with Server(root, DELAY) as server, contextlib.suppress(EOFError):
        pipe.send(server.url)
        while pipe.recv():
            data = [it for it in server.requests if it.path.startswith("/files/")]
            pipe.send((len(data), sum(it.sent for it in server.requests)))
            server.requests.clear()


@cache
def hub(root: Path) -> Any:
    """It answers each message with the requests for data, and all bytes sent, since the last."""
    own, theirs = SPAWN.Pipe()
    SPAWN.Process(target=serve, args=[root, theirs], daemon=True).start()
    os.environ.update(HF_ENDPOINT=own.recv(), HF_HOME=str(root / "home"), no_proxy="127.0.0.1")
    os.environ["TENSORMILL_DATA_CACHE"] = str(root.parent / f"{root.name}-cache")
    return own


def traffic(root: Path) -> tuple[int, int]:
    hub(root).send(True)
    requests, sent = hub(root).recv()
    return requests, sent


def cold(dataset: Path) -> str:
    traffic(dataset.parent)
    shutil.rmtree(os.environ["TENSORMILL_DATA_CACHE"], ignore_errors=True)
    return f"hf://datasets/me/{dataset.name}"


def loader_of(place: str | Path, cameras: list[str], **options: Any) -> tensormill.Loader:
    windows: dict[str, Any] = dict.fromkeys(["observation.state", "task", *cameras], 0)
    windows["action"] = range(HORIZON)
    settings: dict[str, Any] = {"windows": windows, "pad": "edge", "batch_size": BATCH_SIZE}
    return tensormill.Loader(tensormill.open(place), **settings | options)


def size_of(dataset: Path) -> int:
    files = (it for folder in ("data", "meta", "videos") for it in (dataset / folder).rglob("*"))
    return sum(file.stat().st_size for file in files if file.is_file())


def epoch(dataset: Path, figure: str) -> float:
    """The time includes opening. The budget holds a tenth of the frames."""
    place, start = dataset if figure == "local seconds" else cold(dataset), time.monotonic()
    host = tensormill.Host(memory_bytes=BUDGET)
    loader = loader_of(place, CAMERAS, shuffle_block=32, host=host)
    sum(1 for _ in loader)
    if figure.endswith("seconds"):
        return time.monotonic() - start
    _, sent = traffic(dataset.parent)
    if figure == "bytes":
        return sent / size_of(dataset)
    sum(1 for _ in loader)
    return traffic(dataset.parent)[0]


def write_many(root: Path, samples: Path) -> None:
    """LeRobot v2.1, which has a table and a video for each episode."""
    (video, length), rng = recordings(samples, "cr5")[0], np.random.default_rng(0)
    for folder in "meta", "data", f"videos/{CAMERAS[0]}":
        (root / folder).mkdir(parents=True)
    original, listed = shutil.copyfile(video, root / "original"), []
    for number in range(EPISODES):
        columns = {"episode_index": np.full(length, number), "task_index": np.zeros(length, int)}
        for name in "observation.state", "action":
            joints = rng.random(length * JOINTS, np.float32)
            columns[name] = pa.FixedSizeListArray.from_arrays(joints, JOINTS)
        pq.write_table(pa.table(columns), root / f"data/{number}.parquet")
        (root / f"videos/{CAMERAS[0]}/{number}.mp4").hardlink_to(original)
        listed.append(json.dumps({"episode_index": number, "tasks": ["grasp"], "length": length}))
    vectors = {
        key: {"dtype": "float32", "shape": [JOINTS]} for key in ["observation.state", "action"]
    }
    features = {name: {"dtype": "int64", "shape": [1]} for name in ("episode_index", "task_index")}
    features |= vectors | {CAMERAS[0]: {"dtype": "video", "shape": [480, 640, 3]}}
    info = {"codebase_version": "v2.1", "fps": 10, "features": features}
    info |= {
        "data_path": "data/{episode_index}.parquet",
        "video_path": "videos/{video_key}/{episode_index}.mp4",
    }
    measures = {"mean": [0.5] * JOINTS, "std": [0.29] * JOINTS}
    (root / "meta/info.json").write_text(json.dumps(info))
    (root / "meta/stats.json").write_text(json.dumps(dict.fromkeys(vectors, measures)))
    (root / "meta/episodes.jsonl").write_text("\n".join(listed))
    (root / "meta/tasks.jsonl").write_text(json.dumps({"task_index": 0, "task": "grasp"}))


def first_batch(dataset: Path, samples: str, figure: str) -> float:
    """The share of the dataset's bytes, with all that was fetched ahead for later batches."""
    if not dataset.exists():
        write_many(dataset, Path(samples))
    modes = dict.fromkeys(["observation.state", "action"], "mean-std")
    order = {"shuffle_block": 32} if figure == "local shuffle" else {}
    batches = iter(
        loader_of(cold(dataset), CAMERAS[:1], normalize=modes, statistics="stored", **order)
    )
    next(batches)
    time.sleep(2)
    return traffic(dataset.parent)[1] / size_of(dataset)


def own_bytes(process: int | str) -> int:
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) * 1024


def rank(dataset: Path, number: int, pipe: Any) -> None:
    tensormill.Loader(tensormill.demo_dataset(), normalize="mean-std")
    pipe.send(own_bytes("self"))
    host = tensormill.Host(memory_bytes=BUDGET)
    loader = loader_of(dataset, CAMERAS, shuffle_block=32, rank=number, world_size=RANKS, host=host)
    sum(1 for _ in loader)
    pipe.send(None)
    pipe.recv()


def memory(dataset: Path) -> float:
    """The peak of the ranks' own and shared memory, beyond their interpreters, over the budget."""
    pipes = [SPAWN.Pipe() for _ in range(RANKS)]
    ranks = [SPAWN.Process(target=rank, args=[dataset, at, it]) for at, (_, it) in enumerate(pipes)]
    for process in ranks:
        process.start()
    interpreters, peak = sum(own.recv() for own, _ in pipes), 0
    while not all(own.poll() for own, _ in pipes):
        assert all(process.is_alive() for process in ranks)
        files = subprocess.run(
            ["find", *(f"/proc/{it.pid}/fd" for it in ranks), "-lname", "/memfd:tensormill*"],
            check=False, capture_output=True, text=True,
        ).stdout.split()  # fmt: skip
        shared = {it.st_ino: it.st_blocks * 512 for it in map(os.stat, files)}
        peak = max(peak, sum(shared.values()) + sum(own_bytes(it.pid or 0) for it in ranks))
        time.sleep(0.05)
    for own, _ in pipes:
        own.send(None)
    return (peak - interpreters) / BUDGET


def main() -> None:
    jobs: dict[str, Any] = {"epoch": epoch, "first batch": first_batch, "memory": memory}
    for line in sys.stdin:
        job, dataset, *arguments = json.loads(line)
        print(jobs[job](Path(dataset), *arguments), flush=True)
