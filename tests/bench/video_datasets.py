"""The video benchmark's datasets: LeRobot v3.0, around the real samples' AV1 videos."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

CAMERAS = ["observation.images.top", "observation.images.wrist"]
JOINTS, HORIZON, BATCH_SIZE = 6, 100, 16
RATES = {"cr5": 10, "g1": 30}


def recordings(episodes: Path, sample: str) -> list[tuple[Path, int]]:
    """Each video that some samples have, and its frames."""
    found = []
    for root in sorted(episodes.glob(f"lerobot-v2.1-{sample}*")):
        lines = (root / "meta/episodes.jsonl").read_text().splitlines()
        for video in sorted(root.glob("videos/*/*/*.mp4")):
            episode = int(video.stem.removeprefix("episode_"))
            found.append((video, json.loads(lines[episode])["length"]))
    return found


def write(root: Path, videos: list[tuple[Path, int]], count: int, fps: int) -> None:
    """Takes the videos in turn for both cameras of `count` episodes."""
    (root / "originals").mkdir(parents=True)
    copies = [shutil.copyfile(it, root / f"originals/{at}") for at, (it, _) in enumerate(videos)]
    lengths, listed = np.resize([length for _, length in videos], count), []
    for episode, end in enumerate(np.cumsum(lengths)):
        length = lengths[episode]
        row = {"episode_index": episode, "tasks": ["grasp"], "length": length}
        row |= {"dataset_from_index": end - length, "dataset_to_index": end}
        row |= {"data/chunk_index": 0, "data/file_index": 0}
        for camera in CAMERAS:
            file = root / f"videos/{camera}/chunk-000/file-{episode:03}.mp4"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.hardlink_to(copies[episode % len(copies)])
            place = {"chunk_index": 0, "file_index": episode}
            times = {"from_timestamp": 0.0, "to_timestamp": length / fps}
            row |= {f"videos/{camera}/{key}": it for key, it in (place | times).items()}
        listed.append(row)

    frames = np.concatenate([np.arange(length) for length in lengths])
    columns = {
        "timestamp": (frames / fps).astype(np.float32),
        "frame_index": frames,
        "episode_index": np.repeat(np.arange(count), lengths),
        "index": np.arange(len(frames)),
        "task_index": np.zeros_like(frames),
    }
    features = {name: {"dtype": it.dtype.name, "shape": [1]} for name, it in columns.items()}
    for seed, name in enumerate(["observation.state", "action"]):
        joints = np.random.default_rng(seed).random(len(frames) * JOINTS, np.float32)
        columns[name] = pa.FixedSizeListArray.from_arrays(joints, JOINTS)
        features[name] = {"dtype": "float32", "shape": [JOINTS]}
    for camera in CAMERAS:
        names = ["height", "width", "channels"]
        features[camera] = {"dtype": "video", "shape": [480, 640, 3], "names": names}
    for path, table in [
        ("data/chunk-000/file-000", pa.table(columns)),
        ("meta/episodes/chunk-000/file-000", pa.Table.from_pylist(listed)),
    ]:
        (root / path).parent.mkdir(parents=True)
        pq.write_table(table, root / f"{path}.parquet")
    tasks = pa.table({"task_index": [0], "task": ["grasp"]}).to_pandas()
    tasks.set_index("task").to_parquet(root / "meta/tasks.parquet")
    info = {
        "codebase_version": "v3.0",
        "fps": fps,
        "total_episodes": count,
        "total_frames": len(frames),
        "total_tasks": 1,
        "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
        "features": features,
    }
    (root / "meta/info.json").write_text(json.dumps(info))


if __name__ == "__main__":
    samples, scratch, *names = sys.argv[1:]
    for name in names:
        sample, count = name.split("-")
        write(Path(scratch, name), recordings(Path(samples), sample), int(count), RATES[sample])
