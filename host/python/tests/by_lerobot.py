"""Runs in LeRobot's own Python: `write ROOT`, `read ROOT OUT.npz`, or another job of this file."""

import json
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import torch
from lerobot.configs.types import FeatureType, NormalizationMode, PolicyFeature
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.processor.normalize_processor import NormalizerProcessorStep
from torchvision.transforms.v2 import functional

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


def read_saved(folder):
    """Writes every row of each dataset in a folder beside it, with its cameras as bytes."""
    for root in (it.parents[1] for it in Path(folder).glob("*/meta/info.json")):
        dataset = LeRobotDataset(f"local/{root.name}", root=root)
        batch = torch.utils.data.default_collate([dataset[at] for at in range(len(dataset))])
        for name in dataset.meta.camera_keys:
            batch[name] = (batch[name] * 255).round().to(torch.uint8).movedim(1, -1)
        np.savez(f"{root}.npz", **{name: np.asarray(values) for name, values in batch.items()})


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


def videos(root, out):
    """Writes a camera and a depth map as video, and reads them back on torchcodec."""
    top, depth, names = "observation.images.top", "observation.images.depth", ["h", "w", "c"]
    features = {
        "action": {"dtype": "float32", "shape": (2,), "names": None},
        top: {"dtype": "video", "shape": (64, 96, 3), "names": names},
        depth: {"dtype": "video", "shape": (64, 96, 1), "names": names},
    }
    features[depth]["info"] = {"is_depth_map": True}
    dataset = LeRobotDataset.create("local/made", 30, features, root=root)
    dataset.meta.update_chunk_settings(video_files_size_in_mb=0.12)
    rng = np.random.default_rng(0)
    for episode in range(5):
        for _ in range(11 + episode):
            image = rng.integers(0, 256, (16, 24, 3), np.uint8).repeat(4, 0).repeat(4, 1)
            metres = rng.uniform(0, 11, (64, 96, 1)).astype(np.float32)
            frame = {"action": np.zeros(2, np.float32), top: image, depth: metres}
            dataset.add_frame(frame | {"task": f"task {episode % 2}"})
        dataset.save_episode(parallel_encoding=False)
    dataset.finalize()
    options = {"video_backend": "torchcodec", "return_uint8": True}
    dataset = LeRobotDataset("local/made", root=root, delta_timestamps={top: [-0.1, 0]}, **options)
    batch = torch.utils.data.default_collate([dataset[at] for at in range(len(dataset))])
    np.savez(out, **{name: np.asarray(values) for name, values in batch.items()})


def resize(pictures, out):
    """What torchvision makes of each array of an npz, whose names end in a fit and a size."""
    resized = {}
    for name, array in np.load(pictures).items():
        *_, fit, height, width = name.split()
        size, picture = [int(height), int(width)], torch.from_numpy(array).movedim(-1, -3)
        if fit == "crop":
            scale = max(Fraction(a, b) for a, b in zip(size, picture.shape[-2:], strict=True))
            picture = functional.resize(picture, [int(it * scale) for it in picture.shape[-2:]])
            picture = functional.center_crop(picture, size)
        else:
            picture = functional.resize(picture, size, antialias=True)
        resized[name] = picture.movedim(-3, -1).numpy()
    np.savez(out, **resized)


def call_torchvision(pictures, calls, out):
    """`calls` is JSON: the name and further arguments of each function to apply."""
    pictures = torch.from_numpy(np.load(pictures))
    made = [getattr(functional, name)(pictures, *given) for name, *given in json.loads(calls)]
    np.savez(out, *made)


globals()[sys.argv[1]](*sys.argv[2:])
