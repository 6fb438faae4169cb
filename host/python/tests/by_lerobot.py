"""Runs in LeRobot's own Python: `write ROOT`, or `read ROOT OUT.npz`."""

import sys

import numpy as np
import torch
from lerobot.configs.types import FeatureType, NormalizationMode, PolicyFeature
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.processor.normalize_processor import NormalizerProcessorStep

MODES = {
    "mean-std": NormalizationMode.MEAN_STD,
    "min-max": NormalizationMode.MIN_MAX,
    "quantile": NormalizationMode.QUANTILES,
    "quantile10": NormalizationMode.QUANTILE10,
}


def write(root):
    joints = {"dtype": "float32", "shape": (3,), "names": ["pan", "lift", "grip"]}
    camera = {"dtype": "image", "shape": (16, 24, 3), "names": ["height", "width", "channels"]}
    features = {"action": joints, "observation.state": joints, "observation.image": camera}
    dataset = LeRobotDataset.create("local/made", 30, features, root=root, use_videos=False)
    dataset.meta.update_chunk_settings(chunks_size=2, data_files_size_in_mb=0.05)
    rng = np.random.default_rng(0)
    for episode in range(6):
        for _ in range(15 + episode):
            action, state = (rng.normal(episode, [1, 5, 0], (2, 3)) * [1, 1, 0]).astype(np.float32)
            image = rng.integers(0, 256, (16, 24, 3), np.uint8)
            frame = {"action": action, "observation.state": state, "observation.image": image}
            dataset.add_frame(frame | {"task": f"task {episode % 2}"})
        dataset.save_episode()
    dataset.finalize()


def read(root, out):
    seconds = {"action": [t / 30 for t in range(8)], "observation.state": [-0.1, 0.0]}
    dataset = LeRobotDataset("local/read", root=root, delta_timestamps=seconds)
    batch = torch.utils.data.default_collate([dataset[at] for at in range(len(dataset))])
    arrays = {name: np.asarray(values) for name, values in batch.items()}
    features = {"action": PolicyFeature(FeatureType.ACTION, batch["action"].shape[2:])}
    for name, mode in MODES.items():
        step = NormalizerProcessorStep(features, {FeatureType.ACTION: mode}, dataset.meta.stats)
        arrays[name] = step({"action": batch["action"]})["action"].numpy()
    np.savez(out, **arrays)


{"write": write, "read": read}[sys.argv[1]](*sys.argv[2:])
