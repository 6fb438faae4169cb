"""LeRobot datasets in their usual layout, held as tables that a test may change before saving."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import tensormill
from robots_support import FPS, motion

TASKS = ["open the drawer", "close it"]
MOMENTS = ("min", "max", "mean", "std")


def column(values):
    if not isinstance(values, np.ndarray):
        return values
    for axis in reversed(np.shape(values)[1:]):
        flat = values if isinstance(values, pa.Array) else pa.array(np.ravel(values))
        values = pa.FixedSizeListArray.from_arrays(flat, axis)
    return values if isinstance(values, pa.Array) else pa.array(values)


def measures(values):
    rows = np.reshape(values, (-1, np.shape(values)[-1])).astype(float)
    return {name: getattr(rows, name)(0).tolist() for name in MOMENTS} | {"count": [len(values)]}


class Recorded:
    """`rows` and `listed` have a dict for each episode, and `files` its data file's number."""

    def __init__(self, version="v3.0", lengths=(30, 44, 37, 30), files=None):
        self.version, self.rows, self.listed = version, [], []
        self.files = files or ([0] * len(lengths) if version == "v3.0" else range(len(lengths)))
        self.lists = [0] * len(lengths)
        for episode, length in enumerate(lengths):
            frames, start = np.arange(length), sum(lengths[:episode])
            numbers = {"frame_index": frames, "index": frames + start}
            numbers |= {"episode_index": np.full(length, episode)}
            numbers |= {"task_index": np.full(length, episode % 2)}
            times = {"timestamp": np.float32(frames / FPS)}
            self.rows.append(motion(length, episode) | times | numbers)
            entry = {"episode_index": episode, "tasks": [TASKS[episode % 2]], "length": length}
            if version == "v3.0":
                entry |= {"data/chunk_index": 0, "data/file_index": self.files[episode]}
                entry |= {"dataset_from_index": start, "dataset_to_index": start + length}
            self.listed.append(entry)
        self.actions = [rows["action"].copy() for rows in self.rows]
        features = {
            name: {"dtype": str(values.dtype), "shape": list(values.shape[1:]) or [1]}
            for name, values in self.rows[0].items()
        }
        self.info = {"codebase_version": version, "fps": FPS, "features": features}
        self.info |= {"total_episodes": len(lengths), "total_frames": sum(lengths)}
        moving = ("action", "observation.state")
        self.episode_statistics = [{it: measures(rows[it]) for it in moving} for rows in self.rows]
        self.statistics = {
            name: measures(np.concatenate([rows[name] for rows in self.rows])) for name in moving
        }

    def add(self, name, dtype, shape, of_episode, **feature):
        self.info["features"][name] = {"dtype": dtype, "shape": shape} | feature
        for episode, rows in enumerate(self.rows):
            rows[name] = of_episode(episode, len(rows["index"]))
        return self

    def path(self, file):
        name = f"file-{file:03}" if self.version == "v3.0" else f"episode_{file:06}"
        return f"data/chunk-000/{name}.parquet"

    def save(self, root, arrange=lambda file, table: table, **parquet_options):
        """`arrange` may change each data file's table."""
        for folder in ("data/chunk-000", "meta/episodes/chunk-000"):
            (root / folder).mkdir(parents=True)
        tables = [pa.table({name: column(it[name]) for name in it}) for it in self.rows]
        for file in set(self.files):
            own = [table for table, at in zip(tables, self.files, strict=True) if at == file]
            table = arrange(file, pa.concat_tables(own))
            pq.write_table(table, root / self.path(file), **parquet_options)
        (root / "meta/info.json").write_text(json.dumps(self.info))
        (self._save_v3 if self.version == "v3.0" else self._save_v2)(root / "meta")
        return root

    def _save_v2(self, meta):
        tasks = [{"task_index": index, "task": task} for index, task in enumerate(TASKS)]
        each = [{"episode_index": at, "stats": it} for at, it in enumerate(self.episode_statistics)]
        for name, lines in {
            "episodes": self.listed,
            "tasks": tasks,
            "episodes_stats": each,
        }.items():
            (meta / f"{name}.jsonl").write_text("".join(json.dumps(it) + "\n" for it in lines))

    def _save_v3(self, meta):
        pq.write_table(pa.table({"task_index": [0, 1], "task": TASKS}), meta / "tasks.parquet")
        (meta / "stats.json").write_text(json.dumps(self.statistics))
        entries = [
            entry | {f"stats/{name}/{key}": own[name][key] for name in own for key in own[name]}
            for entry, own in zip(self.listed, self.episode_statistics, strict=False)
        ]
        for file in set(self.lists):
            own = [entry for entry, at in zip(entries, self.lists, strict=False) if at == file]
            path = meta / f"episodes/chunk-000/file-{file:03}.parquet"
            pq.write_table(pa.Table.from_pylist(own), path)


def found(root, *codes):
    """The findings with these codes."""
    dataset = root if isinstance(root, tensormill.Dataset) else tensormill.open(root)
    return [finding for finding in tensormill.check(dataset) if finding.code in codes]


def places(findings):
    return [(finding.severity, finding.field, finding.episode) for finding in findings]
