"""A frozen graph gives a live window the bits of training, and predictions their real units."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import tensormill
from graph_support import arrays, graph, saved
from robots_support import report
from support import small_dataset
from tensormill import digest

INPUTS = ("x", "observed/x", "weekday", "rain")


def live(days):
    raw = arrays()
    window = {name: raw[name][days] for name in ("speed", "seen", "weather", "sun", "weekday")}
    return window | {"height": raw["height"], "land": raw["land"][raw["years"][days]]}


@pytest.mark.parametrize("resident", ["exact", "float16"])
def test_a_live_window_gets_the_bits_of_training(resident, tmp_path):
    data = graph(resident=resident)
    data.freeze().save(tmp_path / "a.frozen")
    flags = f"--resident={resident}", "--out", tmp_path / "b.frozen"
    report("graph", "freeze", saved(tmp_path), *flags)
    assert (tmp_path / "a.frozen").read_bytes() == (tmp_path / "b.frozen").read_bytes()
    frozen = pickle.loads(pickle.dumps(tensormill.FrozenRecipe.load(tmp_path / "a.frozen")))
    batch = next(iter(data.loader(batch_size=5, fold=None, period=1)))
    days = batch["day"][:, None] + [-2, -1, 0]
    assert digest([frozen.normalize(live(days))]) == digest([{it: batch[it] for it in INPUTS}])
    assert digest([frozen.normalize(live(days[1]))]) == digest(
        [{it: batch[it][1] for it in INPUTS}]
    )
    assert frozen.statistics("speed").mean == data.statistics("speed").mean


def test_predictions_and_groups_return_to_real_units():
    data, raw = graph(device="cpu"), arrays()
    batch, frozen = next(iter(data.loader(batch_size=4, fold=None, shuffle=False))), data.freeze()
    real = frozen.denormalize({"y": batch["y"].requires_grad_(), "x": batch["x"]})
    days = batch["day"].numpy()
    assert_allclose(real["y"], raw["speed"][days[:, None] + [1, 2]].swapaxes(1, 2), atol=1e-4)
    assert_allclose(real["x"][:, -1, :, 1], raw["weather"][days, :, 2], rtol=1e-6)
    assert_allclose(real["x"][0, 0, :, 3], raw["height"], atol=1e-6)
    again = frozen.normalize(real)
    assert_allclose(again["x"], batch["x"], atol=1e-5)
    assert_allclose(again["y"], batch["y"].detach(), atol=1e-5)
    mean = frozen.denormalize({"y": torch.zeros(2, dtype=torch.bfloat16)})["y"]
    assert_array_equal(mean, np.float32(data.statistics("speed").mean))


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda it: it.pop("seen"), "group 'x' needs 'seen' beside"),
        (lambda it: it.update(hight=it.pop("height")), "hight|needs 'height'"),
        (lambda it: it.update(height=it["height"][1:]), r"'height' has the shape \[29\]"),
        (lambda it: it.update(speed=it["speed"].T, seen=it["seen"].T), "does not fit"),
        (lambda it: it.update(weather=it["weather"][..., :2]), r"must end in \[3\]"),
        (lambda it: it.update(weather=it["weather"] * np.nan), "would reach the model"),
    ],
)
def test_a_window_that_training_would_not_have_taken_is_refused(change, message):
    change(window := live([4, 5, 6]))
    with pytest.raises(tensormill.Error, match=message):
        graph().freeze().normalize(window)


def test_a_frozen_graph_is_no_recipe_for_episodes(tmp_path):
    frozen = graph().freeze()
    with pytest.raises(tensormill.UsageError, match="is of a graph"):
        tensormill.Loader(small_dataset(), frozen)
    with pytest.raises(tensormill.UsageError, match="is of a graph"):
        frozen.export(tmp_path, "openpi")
