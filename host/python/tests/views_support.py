"""Random edits, made to a dataset and to its frames' numbers."""

import numpy as np


def random_edits(dataset, seed):
    """A view, and for each of its episodes the frames of `dataset` that it should have."""
    rng, kept = (
        np.random.default_rng(seed),
        np.split(np.arange(dataset.frames), dataset.episode_ends[:-1]),
    )
    for kind in rng.choice(["select", "drop", "trim", "trim"], 3):
        chosen = sorted(rng.permutation(len(kept))[: max(len(kept) // 2, 1)].tolist())
        if kind == "trim":
            bounds = {at: sorted(rng.permutation(len(kept[at]) + 1)[:2]) for at in chosen}
            dataset = dataset.trim(bounds)
            kept = [rows[slice(*bounds.get(at, [None]))] for at, rows in enumerate(kept)]
        elif len(kept) > 1:
            dataset = getattr(dataset, kind)(chosen)
            kept = [rows for at, rows in enumerate(kept) if (at in chosen) == (kind == "select")]
    return dataset, kept
