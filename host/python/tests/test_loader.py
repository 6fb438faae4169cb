import gc
import json
import pickle
from itertools import chain, islice

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensormill
from support import ANCHORS, ENDS, WINDOWS, arrays, frames_of
from tensormill import Loader, RefusedError, Transform, UsageError, digest


def loader_of(dataset, **options):
    return Loader(dataset, **{"windows": WINDOWS, "batch_size": 32, **options})


def test_an_epoch_has_each_window_once(dataset):
    loader, stored = loader_of(dataset), arrays()
    batches = list(loader)
    assert len(batches) == len(loader) == -(-len(ANCHORS) // 32)
    assert sorted(chain(*frames_of(batches))) == ANCHORS != list(chain(*frames_of(batches)))
    assert loader.samples == loader.total_samples == len(ANCHORS)
    for batch in batches:
        assert_array_equal(batch["state"], stored["state"][batch["frame"]], strict=True)
        assert_array_equal(batch["action"], stored["action"][batch["frame"][:, None] + range(4)])


@pytest.mark.parametrize(
    ("window", "offsets"),
    [
        (range(-4, 1, 2), [-4, -2, 0]),
        (range(2, -1, -1), [2, 1, 0]),
        ("-1:2", [-1, 0, 1]),
        (np.array([-3, 5]), [-3, 5]),
        (np.int64(2), 2),
    ],
)
def test_padded_windows_repeat_the_edge(window, offsets):
    dataset = tensormill.Dataset({"t": np.arange(10)})
    (batch,) = Loader(dataset, windows={"t": window}, pad="edge", shuffle=False)
    wanted = np.add.outer(np.arange(10), offsets)
    assert_array_equal(batch["t"], wanted.clip(0, 9), strict=True)
    assert_array_equal(batch["t_is_pad"], (wanted < 0) | (wanted > 9), strict=True)


def test_batches_are_writable_and_outlive_everything_else():
    loader = loader_of(tensormill.Dataset(arrays(), ENDS))
    kept, expected = list(loader), digest(loader_of(loader.dataset))
    for batch in loader:
        for array in batch.values():
            assert array.flags.aligned and array.flags.c_contiguous and not array.flags.owndata
            array[...] = 0
    loader.set_epoch(0)
    assert digest(loader) == expected
    del loader
    gc.collect()
    assert digest(kept) == expected


def test_each_pass_is_a_new_epoch(dataset):
    loader = loader_of(dataset)
    first, second = frames_of(loader), frames_of(islice(loader, len(loader)))
    peeked, fourth = frames_of(islice(loader, 2)), frames_of(loader)
    assert first != second != fourth and loader.epoch == 4
    loader.set_epoch(2)
    assert frames_of(loader)[:2] == peeked != fourth[:2]
    for epoch, expected in [(3, fourth), (1, second), (0, first), (0, first)]:
        loader.set_epoch(epoch)
        assert frames_of(loader) == expected


@pytest.mark.parametrize("taken", [0, 3, 10])
def test_a_state_resumes_the_same_batches(dataset, taken):
    noise = [Transform("noise", {"fields": ["state"], "std": 0.1})]
    loader, resumed = (loader_of(dataset, transforms=noise) for _ in range(2))
    loader.set_epoch(5)
    batches = iter(loader)
    assert len(list(islice(batches, taken))) == taken <= len(loader)
    resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    resumed.set_epoch(5)
    assert digest(resumed) == digest(batches)
    assert digest(resumed) == digest(loader)


def test_a_state_is_refused_by_another_loader(dataset):
    state = loader_of(dataset).state_dict()
    with pytest.raises(UsageError, match="cannot resume"):
        loader_of(dataset, seed=1).load_state_dict(state)
    for bad in [{**state, "batch": 99}, {**state, "epoch": -1}, {"epoch": 0}, None]:
        with pytest.raises(UsageError):
            loader_of(dataset).load_state_dict(bad)


def test_a_pickled_loader_goes_on_from_its_place(dataset):
    loader = loader_of(dataset, normalize={"state": "quantile"}, rank=1, world_size=2, seed=2**63)
    batches = iter(loader)
    next(batches)
    assert digest(pickle.loads(pickle.dumps(loader))) == digest(batches)


def test_both_parts_are_normalized_by_the_training_part(dataset):
    options = {"validation": 0.3, "normalize": {"state": "mean-std"}}
    train, held_out = (loader_of(dataset, part=part, **options) for part in ("train", "validation"))
    assert sorted([*train.episodes, *held_out.episodes]) == list(range(len(ENDS)))
    assert len(held_out.episodes) == 3

    states, episode_of = arrays()["state"], np.searchsorted(ENDS, np.arange(ENDS[-1]), "right")
    fitted_on = states[np.isin(episode_of, train.episodes)].astype(np.float64)
    assert_allclose(held_out.statistics("state").mean, fitted_on.mean(axis=0))
    for batch in held_out:
        assert np.isin(episode_of[batch["frame"]], held_out.episodes).all()
        expected = (states[batch["frame"]] - fitted_on.mean(axis=0)) / fitted_on.std(axis=0)
        assert_allclose(batch["state"], expected, atol=1e-6)


def test_a_mask_keeps_cells_out_of_the_statistics():
    dataset = tensormill.Dataset({"x": [1.0, 99.0, 3.0], "valid": [True, False, True]})
    loader = Loader(dataset, windows={"x": 0}, masks={"x": "valid"}, normalize="mean-std")
    assert loader.statistics("x").mean == 2


def test_take_indexes_the_unshuffled_windows(dataset):
    loader = loader_of(dataset)
    assert loader.take(np.array([40, 0, -1]))["frame"].tolist() == [ANCHORS[i] for i in (40, 0, -1)]
    assert loader.take([])["action"].shape == (0, 4, 2)
    with pytest.raises(IndexError):
        loader.take([len(ANCHORS)])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"batchsize": 2}, UsageError, "did you mean 'batch_size'"),
        ({"batch_size": 0}, UsageError, "at least 1"),
        ({"batch_size": -1}, UsageError, "batch_size: .*-1"),
        ({"seed": "x"}, UsageError, "seed: "),
        ({"validation": float("nan")}, UsageError, "validation: "),
        ({"normalize": "meanstd"}, UsageError, "did you mean 'mean-std'"),
        ({"normalize": {"other": "min-max"}}, UsageError, "'other' has no window"),
        ({"windows": ["state"]}, UsageError, "windows: it must be a mapping"),
        ({"windows": {"state": range(0)}}, UsageError, "the window is empty"),
        ({"windows": {"state": 0.5}}, UsageError, "a window is an offset"),
        ({"windows": {"stat": 0}}, tensormill.DataError, "did you mean 'state'"),
        ({"windows": {"state": range(99)}}, RefusedError, "no windows"),
        ({"episodes": []}, UsageError, "no episode is chosen"),
        ({"transforms": "noise"}, UsageError, "a list of steps"),
        ({"transforms": [abs]}, UsageError, "a step must be"),
        ({"rank": 2, "world_size": 2}, RefusedError, "below the world size"),
        ({"rank": -1}, UsageError, "rank must be a whole number"),
        ({"part": "test"}, UsageError, "unknown part"),
        ({"device": "gpu"}, UsageError, "device 'gpu'"),
        ({"host": {}}, UsageError, "a tensormill.Host"),
    ],
)
def test_bad_options_are_explained(dataset, options, error, message):
    with pytest.raises(error, match=message):
        loader_of(dataset, **options)
