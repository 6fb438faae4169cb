"""Random combinations of options, each held against a plain model in NumPy."""

from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose
from torch.utils.data import DataLoader

import tensormill
import tensormill.torch

PRESETS = {
    None: ([0], [0], "none"),
    "lerobot": ([0], range(100), "mean-std"),
    "openpi": ([0], range(50), "mean-std"),
    "diffusion-policy": (range(16), range(16), "min-max"),
}
MASK = [True, True, False]


class Case:
    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.ends = np.cumsum(rng.integers(17, 40, 9))
        frames = self.ends[-1]
        self.fields = {it: rng.normal(5, 2, (frames, 3)).astype("f4") for it in ("state", "action")}
        self.fields["index"] = np.arange(frames)
        self.preset = self.pick(*PRESETS)
        self.state, self.action, self.mode = PRESETS[self.preset]
        windows = {"index": 0} | ({} if self.preset else {"state": 0, "action": 0})
        options = {"preset": self.preset, "batch_size": self.pick(1, 4, 7, 32), "seed": seed}
        if self.pick(False, True):
            self.action = windows["action"] = range(self.pick(9, 12))
        if self.preset != "diffusion-policy" and self.pick(False, True):
            self.state = windows["state"] = [-2, 0]
        if self.pick(False, True):
            self.mode = options["normalize"] = self.pick("none", "min-max", "quantile", "mean-std")
        self.is_relative = self.pick(False, True)
        steps = [tensormill.Transform("delta-actions", {"mask": MASK})] * self.is_relative
        options |= {"validation": self.pick(0, 0.34), "shuffle_block": self.pick(None, 8)}
        self.options = options | {"windows": windows, "transforms": steps}
        self.dropped = self.pick(None, 2, 5)
        self.part = self.pick("train", "validation") if options["validation"] else "train"
        self.world_size, self.workers = self.pick(1, 2, 3), self.pick(0, 0, 0, 2)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def loader(self, rank):
        episodes = None if self.dropped is None else np.delete(np.arange(9), self.dropped)
        share = {"rank": rank, "world_size": self.world_size, "part": self.part}
        dataset = tensormill.Dataset(self.fields, self.ends)
        return tensormill.torch.Loader(dataset, episodes=episodes, **share, **self.options)

    def episodes(self, part):
        """Which are held out is the product's choice, which no other option may change."""
        bare, fraction = tensormill.Dataset({"i": self.fields["index"]}, self.ends), 0.34
        split = {"validation": fraction, "part": part} if self.options["validation"] else {}
        return [it for it in tensormill.Loader(bare, **split).episodes if it != self.dropped]

    def samples(self, part):
        """Each sample's fields before normalization, and the frames of the episodes."""
        offsets, starts = [0, *self.state, *self.action], np.r_[0, self.ends]
        samples, frames = {name: [] for name in self.fields}, []
        for episode in self.episodes(part):
            start, end = starts[episode : episode + 2]
            frames += range(start, end)
            anchors = range(start - min(offsets), end - max(offsets))
            if self.preset == "diffusion-policy":
                anchors = range(start - 1, end - max(offsets) + 7)
            elif self.preset:
                anchors = range(start, end)
            for name, window in ("index", [0]), ("state", self.state), ("action", self.action):
                rows = (np.array(anchors)[:, None] + window).clip(start, end - 1)
                samples[name] += list(self.fields[name][rows])
        samples = {name: np.array(values, float) for name, values in samples.items()}
        if self.is_relative:
            present = 1 if self.preset == "diffusion-policy" else list(self.state).index(0)
            samples["action"] -= samples["state"][:, present, None] * MASK
        return samples, frames

    def expected(self):
        (samples, _), (training, frames) = self.samples(self.part), self.samples("train")
        for name in "state", "action":
            by_step = self.preset == "openpi" or (name == "action" and self.is_relative)
            values = training[name].reshape(-1, 3) if by_step else self.fields[name][frames]
            if self.mode == "mean-std":
                std = values.std(0, ddof=self.preset == "diffusion-policy", dtype=float)
                samples[name] = (samples[name] - values.mean(0, dtype=float)) / std
            elif self.mode != "none":
                levels = [0, 1] if self.mode == "min-max" else [0.01, 0.99]
                low, high = np.quantile(values, levels, axis=0)
                samples[name] = 2 * (samples[name] - low) / (high - low) - 1
        return rows_of([samples])


def rows_of(batches):
    def flat(batch):
        names = "index", "state", "action"
        return np.hstack([np.asarray(batch[it]).reshape(len(batch["index"]), -1) for it in names])

    return np.concatenate([flat(batch) for batch in batches])


@pytest.mark.parametrize("seed", range(48))
def test_a_combination(seed):
    case = Case(seed)
    expected, ranks, steps = case.expected(), [], set()
    for rank in range(case.world_size):
        first, second = case.loader(rank), case.loader(rank)
        batches, resumed = (
            DataLoader(it, None, num_workers=case.workers) for it in (first, second)
        )
        earlier = rows_of(islice(batches, 1))
        before = list(islice(batches, case.rng.integers(1, len(first) + 1)))
        second.load_state_dict(first.state_dict())
        whole = [*before, *resumed]
        ranks.append(rows_of(whole))
        steps.add(len(whole))
        assert len(whole) == len(first)
        assert len(earlier) < 4 or not np.array_equal(earlier, ranks[-1][: len(earlier)])

    ours = np.concatenate(ranks)
    left_out = len(expected) % case.world_size if case.part == "train" else 0
    assert len(ours) == len(expected) - left_out
    assert len(steps) == 1 or (case.part, case.options["batch_size"]) == ("validation", 1)
    nearest = [np.abs(expected - row).max(1).argmin() for row in ours]
    assert len(set(nearest)) == len(ours)
    assert_allclose(ours, expected[nearest], atol=2e-5)
