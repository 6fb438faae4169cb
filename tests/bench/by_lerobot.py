"""LeRobotDataset, in LeRobot's own Python. It answers each line as `peers.py` does."""

import json
import os
import shutil
import sys
import time
from pathlib import Path

HORIZON = 50
SAMPLES = 512


def main() -> None:
    source, scratch = map(Path, json.loads(sys.stdin.readline()))
    os.environ.update(HF_HUB_OFFLINE="1", HF_HOME=str(scratch / "hub"))
    os.environ.update(HF_DATASETS_DISABLE_PROGRESS_BARS="1")
    import torch
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    # It refuses a dataset whose videos are absent.
    root = shutil.copytree(source, scratch / "dataset", copy_function=shutil.copyfile)
    info = json.loads((root / "meta/info.json").read_text())
    info["features"] = {key: it for key, it in info["features"].items() if it["dtype"] != "video"}
    (root / "meta/info.json").write_text(json.dumps(info))
    seconds = {"action": [step / info["fps"] for step in range(HORIZON)]}
    dataset = LeRobotDataset("local/bench", root=root, delta_timestamps=seconds)
    while True:
        start, chosen = time.perf_counter(), torch.randperm(len(dataset))[:SAMPLES].tolist()
        list(torch.utils.data.DataLoader(dataset, 256, sampler=chosen))
        print((time.perf_counter() - start) / SAMPLES, flush=True)
        if not sys.stdin.readline():
            return


main()
