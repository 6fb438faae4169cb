"""The jobs of the video benchmark, for Tensormill and for its peers, in LeRobot's own Python.

Each line of standard input names a job, which runs one round and prints its seconds for a frame.
"""

import itertools
import json
import os
import random
import resource
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

from video_datasets import BATCH_SIZE, CAMERAS, HORIZON

Round: TypeAlias = Callable[[], float]
USUAL: dict[str, Any] = {"preset": "lerobot", "image": {"dtype": "uint8"}, "batch_size": BATCH_SIZE}


def cpu_seconds() -> float:
    """Of this process and its workers."""
    workers = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    stats = [Path(f"/proc/{worker}/stat").read_text().rsplit(")")[-1].split() for worker in workers]
    ticks = sum(int(stat[11]) + int(stat[12]) for stat in stats)
    return time.process_time() + ticks / os.sysconf("SC_CLK_TCK")


def timed(work: Callable[[], int], clock: Callable[[], float] = cpu_seconds) -> Round:
    """`work` returns its frames."""

    def run() -> float:
        start = clock()
        frames = work()
        return (clock() - start) / frames

    return run


def frames_in(batches: Iterator[Any], count: int | None) -> int:
    shapes = ([it.shape for it in batch.values() if hasattr(it, "shape")] for batch in batches)
    return sum(it[0] for all in itertools.islice(shapes, count) for it in all if len(it) == 4)


def loader_of(root: str, options: dict[str, Any], host: dict[str, Any]) -> Any:
    import tensormill.torch

    options = USUAL | options
    dataset, chosen = tensormill.open(root), tensormill.Host(**host)
    return tensormill.torch.Loader(dataset, host=chosen, **options)


def ours(root: str, options: dict[str, Any], host: dict[str, Any], batches: int) -> Round:
    """Goes on through the epochs, so that work that was done ahead is paid for in some round."""
    epochs = itertools.chain.from_iterable(itertools.repeat(loader_of(root, options, host)))
    return timed(lambda: frames_in(epochs, batches))


def later_epochs(root: str, options: dict[str, Any], host: dict[str, Any]) -> Round:
    """The round that warms up is the first epoch."""
    loader = loader_of(root, options, host)
    return timed(lambda: frames_in(iter(loader), None))


def first_epoch(root: str, options: dict[str, Any], host: dict[str, Any]) -> Round:
    return timed(lambda: frames_in(iter(loader_of(root, options, host)), None))


def by_the_clock(root: str, host: dict[str, Any], episodes: int) -> Round:
    loader = loader_of(root, {"episodes": range(episodes)}, host)
    return timed(lambda: frames_in(iter(loader), None), time.perf_counter)


def first_batch(root: str) -> Round:
    return timed(lambda: len([next(iter(loader_of(root, {}, {})))]), time.perf_counter)


def peak_bytes(root: str, options: dict[str, Any], host: dict[str, Any]) -> Round:
    """Of a process that has NumPy and no PyTorch."""
    import tensormill

    def run() -> float:
        dataset, chosen = tensormill.open(root), tensormill.Host(**host)
        for _batch in tensormill.Loader(dataset, host=chosen, **(USUAL | options)):
            pass
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

    return run


def lerobot(root: str, is_uint8: bool, batches: int) -> Round:
    os.environ.update(HF_HUB_OFFLINE="1", HF_HOME=f"{root}/hub")
    os.environ.update(HF_DATASETS_DISABLE_PROGRESS_BARS="1")
    warnings.filterwarnings("ignore", "Cannot enable progress bars")
    import torch
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    fps = json.loads(Path(root, "meta/info.json").read_text())["fps"]
    seconds = {"action": [step / fps for step in range(HORIZON)]}
    options = {"video_backend": "torchcodec", "return_uint8": is_uint8}
    dataset = LeRobotDataset("local/bench", root=root, delta_timestamps=seconds, **options)
    assert dataset.meta.video_keys == CAMERAS
    # A pass ends with its round, so its worker does nothing in between.
    sampler = torch.utils.data.RandomSampler(dataset, num_samples=batches * BATCH_SIZE)
    loader = torch.utils.data.DataLoader(
        dataset, BATCH_SIZE, sampler=sampler, num_workers=1, persistent_workers=True
    )
    return timed(lambda: frames_in(iter(loader), None))


def tuned_loop(root: str, frames: int) -> Round:
    """Decodes frames at random, and does nothing else that a loader must."""
    from torchcodec.decoders import VideoDecoder

    files = sorted(Path(root).glob("videos/**/*.mp4"))
    decoders = [VideoDecoder(it, seek_mode="approximate", num_ffmpeg_threads=1) for it in files]
    places = [(decoder, at) for decoder in decoders for at in range(len(decoder))]
    rng = random.Random(0)
    return timed(lambda: sum(len(it[at]) // 3 for it, at in rng.sample(places, frames)))


def main() -> None:
    warnings.filterwarnings("ignore", ".*exceed the memory budget")
    rounds: dict[str, Round] = {}
    for line in sys.stdin:
        if line not in rounds:
            name, *arguments = json.loads(line)
            # The job before it gives its memory back.
            rounds.clear()
            rounds[line] = globals()[name](*arguments)
        print(rounds[line](), flush=True)


if __name__ == "__main__":
    main()
