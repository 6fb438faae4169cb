"""Nested cells, and fields whose type was guessed from Python's numbers."""

import multiprocessing.dummy
import struct

import numpy as np
import pytest
import torch

from tensormill import UsageError, kv

SAMPLE = {
    "pixel_values": torch.ones(4, 6, dtype=torch.bfloat16),
    "grid": np.array([[1, 2, 2]]),
    "frames": [np.zeros((0, 3), "f2"), torch.tensor(1.5), np.array(2)],
    "png": b"\x89",
    "scores": (float("inf"), -0.0, np.float32(0.1), np.float64(2), True, None, -(2**100)),
    "names": np.array([["a", "bc"]]),
    "objects": np.array([{"a": 1}, [2], None], object),
    7: {"é": {}, b"": [], None: ()},
}


@pytest.mark.parametrize("to", ["numpy", "torch", "tensordict"])
def test_a_nested_cell_comes_back_as_it_went_in(tmp_path, to):
    cells = [SAMPLE, [SAMPLE], {"json": [1, 2.0]}, float("-inf")]
    kv.Store(tmp_path / "kv").put(range(4), {"inputs": cells})
    assert repr(list(kv.Store(tmp_path / "kv").get(range(4), to=to)["inputs"])) == repr(cells)


def test_a_nan_keeps_its_bits():
    store, bits = kv.Store(), bytes.fromhex("010000000000f8ff")
    store.put([0], {"x": [{"score": struct.unpack("<d", bits)[0]}]})
    assert struct.pack("<d", store.get([0])["x"][0]["score"]) == bits


def test_lists_of_pictures_are_nested_even_if_their_shapes_agree():
    store, first, second = kv.Store(), [np.ones((2, 2))] * 2, [np.ones((3, 5)), np.ones((1, 1))]
    store.put([0, 1], {"images": [first, []]})
    store.put([2], {"images": [second]})
    assert repr(store.get(range(3))["images"]) == repr([first, [], second])


def test_a_cell_nests_to_its_limit_and_never_for_ever():
    store, cell, endless = kv.Store(), b"", {}
    for _ in range(64):
        cell = {"a": cell}
    store.put([0], {"x": [cell]})
    assert store.get([0])["x"] == [cell]
    endless["a"] = endless
    for deeper in {"a": cell}, endless:
        with pytest.raises(UsageError, match="can nest 64 levels deep"):
            store.put([0], {"x": [deeper]})


@pytest.mark.parametrize(
    "later", [[0.5], [np.float32(0.5)], np.float32([0.5]), torch.tensor([0.5])]
)
def test_a_reward_of_zero_may_be_followed_by_a_half(tmp_path, later):
    store, other = kv.Store(tmp_path / "kv"), kv.Store(tmp_path / "kv")
    store.put([0], {"reward": [0]})
    assert store.get([0])["reward"].dtype == np.int64
    other.put([1], {"reward": later})
    store.put([2], {"reward": [3]})
    assert store.schema() == {"reward": "float64[]"} and store.list() == {"reward": [0, 1, 2]}
    assert store.get(range(3))["reward"].tolist() == [0, 0.5, 3]
    assert store.get([0])["reward"].dtype == np.float64
    with pytest.raises(UsageError, match="cannot hold 9007199254740993"):
        store.put([3], {"reward": [2**53 + 1]})


def test_integers_that_were_meant_stay_integers():
    store = kv.Store()
    store.declare({"declared": "int64[]"})
    store.put([0], {"declared": [0], "array": np.array([0]), "hash": [0], "pinned": [0]})
    store.put([1], {"hash": [2**53 + 1]}, schema={"pinned": "int64[]"})
    for name in store.schema():
        with pytest.raises(UsageError, match="int64"):
            store.put([2], {name: [0.5]})
    assert store.get([0, 1], "hash")["hash"].tolist() == [0, 2**53 + 1]


def test_rival_producers_of_a_zero_and_a_half_both_succeed(tmp_path):
    store, rewards = kv.Store(tmp_path / "kv"), [0, 0.5, 1, 0.25]
    with multiprocessing.dummy.Pool(4) as pool:
        for name in map(str, range(20)):
            pool.map(lambda at, name=name: store.put([at], {name: [rewards[at]]}), range(4), 1)
            assert store.get(range(4), name)[name].tolist() == rewards
