"""Stores of cells and of users as earlier versions wrote them."""

import math
import shutil

import numpy as np
import pytest
import torch

from kv_support import running
from support import ROOT
from tensormill import UserStore, kv


@pytest.fixture
def folder(tmp_path, version):
    return shutil.copytree(ROOT / "tests/compatibility" / version, tmp_path / version)


@pytest.fixture
def url(tmp_path, folder):
    (dump,) = folder.glob("*.rdb")
    with running(tmp_path, settings=f"--dir {folder} --dbfilename {dump.name}") as (node,):
        yield node.url


@pytest.fixture(params=["file", "server"])
def store(request, folder):
    return kv.Store(
        folder / "cells.kv" if request.param == "file" else request.getfixturevalue("url")
    )


@pytest.mark.parametrize("version", ["0.1"])
def test_the_first_releases_samples_can_be_awaited_and_claimed(store):
    assert store.wait(["ids", "reward"], count=3, timeout=0) == [0, 1, 2]
    assert store.claim(["ids", "reward"], task="train", count=4, group=2).indexes == [0, 1, 2, 3]
    assert store.get([3, 1])["more"] == [{"at": 3}, {"at": 1}]


@pytest.mark.parametrize("version", ["stores-2"])
def test_nested_cells_guessed_types_and_claims(store):
    cell = {
        "array": np.array([0, 1], np.int16),
        "tensor": torch.tensor([[1.0, 1.0]]),
        "scalar": np.float32(0.5),
        "names": np.array(["a", "bc"]),
        7: [None, True, False, -3, math.inf, (b"\x89", "é")],
    }
    store.put([7], {"steps": [2.5]})
    batch = store.get([6, 7])
    assert repr(batch["inputs"]) == repr([cell, cell])
    assert (batch["reward"].tolist(), batch["steps"].tolist()) == ([1, 0.5], [2, 2.5])
    assert store.claim("reward", task="train", count=4, group=2, timeout=0).indexes == [4, 5, 6, 7]


@pytest.mark.parametrize("version", ["stores-2"])
def test_users_on_a_server_and_beside_an_npz(folder, url):
    served = UserStore(2, url)
    assert [served.peek(id).z_long.tolist() for id in ("ana", "new")] == [[1, 2], [2, 4]]
    np.savez(folder / "users.npz", ana_long=np.float32([1, 2]), bo_long=np.float32([5, 5]))
    beside = UserStore(2, folder / "users.npz")
    assert [beside.peek(id).z_long.tolist() for id in ("ana", "bo")] == [[0, 0], [5, 5]]
