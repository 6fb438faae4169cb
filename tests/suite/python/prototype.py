"""Prints how far a saved epoch lies from the prototype's samples, and its digest by the docs."""

import hashlib
import importlib
import struct
import sys

import numpy as np

prototypes, store, saved = sys.argv[1:]
sys.dont_write_bytecode = True
sys.path.insert(0, prototypes)
prototype = importlib.import_module("pusht_dataset")

states, actions, ends = prototype.load_pusht_zarr(store)
normalizer = prototype.Normalizer.from_data(states, actions)
dataset = prototype.PushtChunkDataset(states, actions, ends, 16, normalizer)
samples = [dataset[index] for index in range(len(dataset))]
ours = dict(np.load(saved))
error = max(
    np.abs(np.stack([sample[at].numpy() for sample in samples]) - ours[name]).max()
    for at, name in enumerate(["state", "action"])
)

digest = hashlib.sha256()
for start in range(0, len(samples), 256):
    for name in sorted(ours):
        array = ours[name][start : start + 256]
        for text in (name, array.dtype.name):
            digest.update(struct.pack("<Q", len(text)) + text.encode())
        digest.update(struct.pack(f"<{array.ndim + 1}Q", array.ndim, *array.shape))
        digest.update(array.tobytes())
print(error, digest.hexdigest())
