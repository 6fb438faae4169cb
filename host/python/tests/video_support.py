"""Reading a camera through a loader."""

import numpy as np

import tensormill
from video_files import CAMERA


def loader_of(root, camera=CAMERA, **options):
    options = {"windows": {camera: 0, "index": 0}, "batch_size": 4} | options
    return tensormill.Loader(tensormill.open(root), **options)


def in_order(batches, camera=CAMERA):
    """An epoch's frames, sorted by their rows."""
    batches = list(batches)
    frames, index = (np.concatenate([it[name] for it in batches]) for name in (camera, "index"))
    return frames[np.argsort(index.ravel())]


def uncached(root, camera=CAMERA, **options):
    """Each frame by itself, in a shuffled order, from its own keyframe."""
    host = tensormill.Host(memory_bytes=0, threads=1)
    loader = loader_of(root, camera, shuffle=False, host=host, **options)
    order = np.random.default_rng(0).permutation(loader.total_samples)
    return in_order((loader.take([at]) for at in order), camera)


def difference(ours, theirs):
    assert ours.shape == theirs.shape
    return max(np.abs(a.astype(int) - b).max() for a, b in zip(ours, theirs, strict=True))
