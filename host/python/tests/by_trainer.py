"""Runs in LeRobot's own Python: `record CR5 ROOT`, `watch RUNS.json`, or `act CHECKPOINT OUT`."""

import io
import json
import os
import pickle
import sys
from contextlib import redirect_stderr
from pathlib import Path
from unittest import mock

import av
import numpy as np
import pandas
import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.policies.factory import get_policy_class, make_pre_post_processors
from lerobot.scripts import lerobot_train

from tensormill.lerobot.__main__ import main

TOP, STILL, STATE = "observation.images.top", "observation.images.still", "observation.state"


def record(source, root):
    """Writes a v3.0 dataset from the CR5 sample: a few small frames of each episode."""
    tables = [pandas.read_parquet(it) for it in sorted(Path(source).glob("data/*/*.parquet"))]
    camera = {"shape": (96, 128, 3), "names": ["height", "width", "channels"]}
    features = {TOP: {"dtype": "video"} | camera, STILL: {"dtype": "image"} | camera}
    for name in STATE, "action":
        features[name] = {"dtype": "float32", "shape": tables[0][name][0].shape, "names": None}
    features["next.done"] = {"dtype": "bool", "shape": (1,), "names": None}
    features["next.reward"] = {"dtype": "float64", "shape": (1,), "names": None}
    features["count"] = {"dtype": "int32", "shape": (2,), "names": None}
    dataset = LeRobotDataset.create("local/cr5", 10, features, root=root)
    for episode, video in enumerate(sorted(Path(source).glob(f"videos/*/{TOP}/*.mp4"))):
        frames = [it.to_ndarray(format="rgb24")[::5, ::5] for it in av.open(video).decode(video=0)]
        for at in range(0, 5 * (9 + episode), 5):
            frame = {name: np.float32(tables[episode][name][at]) for name in (STATE, "action")}
            frame |= {TOP: frames[at].copy(), STILL: frames[at][::-1].copy()}
            frame |= {"next.done": np.array([at > 20]), "next.reward": np.array([at / 7])}
            dataset.add_frame(frame | {"count": np.int32([at, 1]), "task": f"task {episode % 2}"})
        dataset.save_episode(parallel_encoding=False)
    dataset.finalize()


def as_arrays(batch):
    return {name: np.array(it) for name, it in batch.items() if isinstance(it, torch.Tensor | list)}


def watch(file):
    """Runs each trainer that the file lists, and keeps its batches, losses, log and exit status."""
    start, update = lerobot_train.main, lerobot_train.update_policy
    for run in json.loads(Path(file).read_text()):
        seen = {"batches": [], "losses": [], "status": 0}

        def watched_main(seen=seen):
            prepare = lerobot_train._preprocess_dataset_batch

            def watched_prepare(batch, *arguments):
                seen["batches"].append(as_arrays(batch))
                prepared = prepare(batch, *arguments)
                seen["prepared"] = as_arrays(prepared)
                return prepared

            lerobot_train._preprocess_dataset_batch = watched_prepare
            start()

        def watched_update(tracker, *arguments, seen=seen, learns=run["learns"], **options):
            if learns:
                update(tracker, *arguments, **options)
                seen["losses"].append(tracker.loss.val)
            return tracker, None

        watchers = {"main": watched_main, "update_policy": watched_update}
        moved = dict.fromkeys(run["moved"], lambda: None)
        sys.argv[1:] = run["flags"]
        with (
            mock.patch.dict(vars(lerobot_train), watchers | moved),
            redirect_stderr(io.StringIO()) as log,
        ):
            try:
                main() if run["ours"] else lerobot_train.main()
            except SystemExit as exit:
                seen["status"] = exit.code
        out = Path(f"{run['out']}.{os.environ.get('RANK', '0')}.pickle")
        out.write_bytes(pickle.dumps(seen | {"log": log.getvalue()}))


def act(checkpoint, out):
    """Loads a checkpoint with LeRobot alone, and acts on one observation."""
    kind = json.loads(Path(checkpoint, "config.json").read_text())["type"]
    policy = get_policy_class(kind).from_pretrained(checkpoint)
    before, after = make_pre_post_processors(policy.config, pretrained_path=checkpoint)
    observation = {name: torch.rand(it.shape) for name, it in policy.config.input_features.items()}
    np.save(out, after(policy.select_action(before(observation))))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
