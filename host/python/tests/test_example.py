import json
import re
import runpy
import sys

import numpy as np
import torch
from torch.utils.data import DataLoader

import tensormill
import tensormill.torch
from support import ROOT, run

EXAMPLE = ROOT / "examples/python"


def test_a_second_process_predicts_in_the_datasets_units(tmp_path):
    printed = run(sys.executable, EXAMPLE / "train.py", tmp_path, "--epochs=2")
    first, second = map(float, re.findall(r"validation (\S+)", printed))
    assert second < first < 1

    dataset = tensormill.demo_dataset()
    state, actions = dataset["state"][20], dataset["action"]
    printed = run(sys.executable, EXAMPLE / "predict.py", tmp_path, *map(str, state))
    predicted = np.array(json.loads(printed))
    assert predicted.shape == (16, 2)
    assert np.abs(predicted - actions[20:36]).mean() < actions.std() / 2


def test_the_loss_curve_is_the_prototypes(prototype, pusht):
    example = runpy.run_path(str(EXAMPLE / "train.py"))
    dataset = tensormill.open(pusht)
    ours = tensormill.torch.Loader(dataset, example["RECIPE"], validation=0)

    # The order depends on the windows and the seed alone, so frame numbers reveal it.
    states, actions, ends = prototype.load_pusht_zarr(pusht)
    numbered = tensormill.Dataset({"frame": np.arange(len(states))}, ends)
    frames = tensormill.Loader(numbered, windows={"frame": range(16)})
    normalizer = prototype.Normalizer.from_data(states, actions)
    samples = prototype.PushtChunkDataset(states, actions, ends, 16, normalizer)

    def theirs():
        order = [samples.indices.searchsorted(batch["frame"][:, 0]) for batch in frames]
        for state, action in DataLoader(samples, batch_sampler=order):
            yield {"state": state, "action": action}

    def curve(epoch):
        torch.manual_seed(0)
        policy = example["make_policy"](ours.fields)
        optimizer = torch.optim.Adam(policy.parameters())
        return np.concatenate(
            [list(example["train"](policy, optimizer, epoch())) for _ in range(5)]
        )

    found, expected = curve(lambda: ours), curve(theirs)
    print("largest difference:", np.abs(found - expected).max())
    assert found[-1] < found[0] / 2
    assert np.abs(found - expected).max() < 1e-3
