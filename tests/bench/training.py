"""The jobs of the training benchmark, in LeRobot's own Python.

Each line of standard input starts a round of the first line's job, which prints its CPU seconds.
"""

import itertools
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torchvision.transforms import v2

import tensormill
from video_datasets import BATCH_SIZE, CAMERAS, JOINTS

STATE = "observation.state"
# Eight rounds stay within the dataset's first epoch.
STEPS_IN_ROUND = 10
FRAMES = np.random.default_rng(0).integers(0, 256, (BATCH_SIZE, 480, 640, 3), np.uint8)


def end_round(start: float, count: int) -> float:
    """Reports a round, waits to be asked for the next, and returns when that starts."""
    print((time.process_time() - start) / count, flush=True)
    if not sys.stdin.readline():
        sys.exit()
    return time.process_time()


def repeat(work: Callable[[], object], times: int, count: int = 1) -> None:
    start = time.process_time()
    while True:
        for _ in range(times):
            work()
        start = end_round(start, times * count)


def trainer(root: str, is_ours: bool, is_cached: bool, converts_cameras: bool) -> None:
    """On a GPU, the cameras become floats there, which costs the CPU nothing."""
    os.environ["HF_HOME"] = str(Path(root).with_name("hub"))
    from lerobot.scripts import lerobot_train

    from tensormill.lerobot.__main__ import main

    dataset, cache = tensormill.open(root), Path(root).with_name("frames")
    numbers = tensormill.Recipe(windows={STATE: 0, "action": 0})
    tensormill.export_statistics(dataset, f"{root}/meta/stats.json", recipe=numbers)
    sys.argv[1:] = f"""--dataset.repo_id=local/bench --dataset.root={root} --policy.type=act
        --policy.device=cpu --policy.pretrained_backbone_weights=null --policy.push_to_hub=false
        --trackio.enable=false --batch_size={BATCH_SIZE} --num_workers=0 --log_freq=0
        --output_dir={root}/out""".split()
    # The policy does nothing, so it asks for no normalization of its cameras.
    modes = {"VISUAL": "IDENTITY", "STATE": "MEAN_STD", "ACTION": "MEAN_STD"}
    sys.argv.append(f"--policy.normalization_mapping={json.dumps(modes)}")
    sys.argv += ["--tensormill.memory_bytes=500MB"] * is_ours
    if is_ours and is_cached:
        sys.argv.append(f"--tensormill.frame_cache={cache}")
        host = tensormill.Host(frame_cache=cache, memory_bytes=500_000_000)
        cameras = dict.fromkeys(CAMERAS, 0)
        first: Any = {"channels": "first"}
        for _ in tensormill.Loader(
            dataset, windows=cameras, image=first, batch_size=16, shuffle=False, host=host
        ):
            pass

    steps, start, train = itertools.count(1), 0.0, lerobot_train.main

    def do_nothing(tracker: Any, *_: Any, **__: Any) -> tuple[Any, None]:
        nonlocal start
        if next(steps) % STEPS_IN_ROUND == 0:
            start = end_round(start, STEPS_IN_ROUND)
        return tracker, None

    lerobot_train.update_policy = do_nothing

    def train_without_floats() -> None:
        prepare = lerobot_train._preprocess_dataset_batch
        lerobot_train._preprocess_dataset_batch = lambda batch, _, *rest: prepare(batch, [], *rest)
        train()

    lerobot_train.main = train if converts_cameras else train_without_floats
    with open(os.devnull, "w") as log, redirect_stderr(log):
        main() if is_ours else lerobot_train.main()


def augment(is_ours: bool) -> None:
    """A crop, and then all five adjustments, on uint8 pictures with their channels first."""
    pictures, size = np.ascontiguousarray(np.moveaxis(FRAMES, -1, 1)), [432, 576]
    amounts = {"brightness": 0.2, "contrast": 0.2, "saturation": 0.5, "hue": 0.05}
    if is_ours:
        crop = tensormill.Transform("random-crop", {"size": size})
        jitter = tensormill.Transform("jitter", amounts | {"sharpness": 0.5})
        dataset, host = tensormill.Dataset({"img": pictures}), tensormill.Host(threads=1)
        loader = tensormill.Loader(dataset, transforms=[crop, jitter], host=host)
        repeat(lambda: list(loader), 2, BATCH_SIZE)
    steps = v2.Compose(
        [v2.RandomCrop(size), v2.ColorJitter(**amounts), v2.RandomAdjustSharpness(1.3, p=1)]
    )
    repeat(lambda: torch.stack([steps(it) for it in torch.from_numpy(pictures)]), 2, BATCH_SIZE)


def observe(is_ours: bool) -> None:
    """LeRobot's preprocessor is handed floats, and is not charged for making them."""
    from lerobot.processor.factory import load_pretrained_policy_processors

    joints = np.random.default_rng(0).random((BATCH_SIZE, JOINTS), np.float32)
    arrays = dict.fromkeys(CAMERAS, FRAMES) | {STATE: joints, "action": joints}
    frozen = tensormill.Recipe(preset="lerobot").freeze(tensormill.Dataset(arrays))
    with tempfile.TemporaryDirectory() as folder:
        frozen.export(folder, "lerobot")
        frozen = tensormill.FrozenRecipe.from_checkpoint(folder)
        before, _ = load_pretrained_policy_processors(folder)
    observation = {name: arrays[name][0] for name in [STATE, *CAMERAS]}
    if is_ours:
        repeat(lambda: frozen.normalize(observation), 100)
    tensors = {name: torch.from_numpy(it) for name, it in observation.items()}
    tensors |= {name: (tensors[name].movedim(-1, 0) / 255).contiguous() for name in CAMERAS}
    repeat(lambda: before(dict(tensors)), 100)


if __name__ == "__main__":
    job, *arguments = json.loads(sys.stdin.readline())
    globals()[job](*arguments)
