"""The names that existing Push-T scripts use, against the prototype that defines them."""

import functools
import hashlib
import inspect
import pickle
import threading
import zipfile
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.utils.data import DataLoader

import tensormill
from support import ANCHORS, ENDS, arrays

NAMES = "Normalizer load_pusht_zarr build_valid_indices download_pusht PushtChunkDataset"
METHODS = "from_data normalize_state normalize_action denormalize_action"


def test_the_signatures_are_the_prototypes(prototype):
    def signatures(module):
        functions = [getattr(module, name) for name in NAMES.split()]
        functions += [getattr(module.Normalizer, name) for name in METHODS.split()]
        parameters = (inspect.signature(function).parameters.values() for function in functions)
        return [[(one.name, one.kind, one.default) for one in some] for some in parameters]

    assert signatures(tensormill) == signatures(prototype)


def script(module, path, is_normalized):
    states, actions, ends = module.load_pusht_zarr(path)
    normalizer = module.Normalizer.from_data(states, actions)
    dataset = module.PushtChunkDataset(
        states, actions, ends[:150], chunk_size=8, normalizer=normalizer if is_normalized else None
    )
    torch.manual_seed(0)
    state, chunk = next(iter(DataLoader(dataset, batch_size=64, shuffle=True, num_workers=1)))
    restored = normalizer.denormalize_action(normalizer.normalize_action(actions))
    found = [states, actions, ends, dataset.indices, len(dataset), *dataset[-1], state, chunk]
    return [*found, restored, *vars(normalizer).values()]


@pytest.mark.parametrize("is_normalized", [True, False])
def test_a_script_gives_the_same_after_changing_its_import(prototype, pusht, is_normalized):
    ours, theirs = (script(module, pusht, is_normalized) for module in (tensormill, prototype))
    for found, expected in zip(ours, theirs, strict=True):
        assert type(found) is type(expected)
        # The prototype sums its statistics in float32.
        assert_allclose(np.asarray(found), np.asarray(expected), rtol=1e-4, atol=1e-4, strict=True)


def test_valid_indices_skip_short_episodes():
    assert tensormill.build_valid_indices(ENDS, 4).tolist() == ANCHORS
    assert tensormill.build_valid_indices(np.array([2, 2, 3]), 1).tolist() == [0, 1, 2]
    assert_array_equal(tensormill.build_valid_indices(ENDS, 63), np.empty(0, np.int64), strict=True)
    with pytest.raises(tensormill.UsageError, match="chunk_size"):
        tensormill.build_valid_indices(ENDS, 0)


def test_the_dataset_pickles_and_may_be_empty():
    states, actions = arrays()["state"], arrays()["action"]
    dataset = pickle.loads(pickle.dumps(tensormill.PushtChunkDataset(states, actions, ENDS, 4)))
    assert_array_equal([chunk for _, chunk in dataset], [actions[t : t + 4] for t in ANCHORS])
    assert list(tensormill.PushtChunkDataset(states, actions, ENDS, 63)) == []


def test_a_constant_column_normalizes_to_zero():
    normalizer = tensormill.Normalizer.from_data(np.full((5, 2), 3.0), np.eye(2))
    assert normalizer.normalize_state(np.array([3.0, 3.0])).tolist() == [0, 0]


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """An archive in Push-T's layout, and its address on a server of the test's own."""
    archive = tmp_path / "pusht.zip"
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("pusht/pusht_cchi_v7_replay.zarr/.zgroup", '{"zarr_format": 2}')
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield archive, f"http://127.0.0.1:{server.server_port}/pusht.zip"
        server.shutdown()


def test_a_download_is_checked_and_unpacked(tmp_path, mirror):
    (archive, url), folder = mirror, tmp_path / "data"
    with pytest.raises(tensormill.DataError, match="SHA-256"):
        tensormill.fetch_pusht(folder, url=url, sha256="0" * 64)
    sha256 = hashlib.sha256(archive.read_bytes()).hexdigest()
    store = tensormill.fetch_pusht(folder, url=url, sha256=sha256)
    assert store == folder / "pusht/pusht_cchi_v7_replay.zarr" and (store / ".zgroup").exists()
    assert tensormill.download_pusht(folder) == store


def test_a_normalizer_that_an_earlier_release_pickled_loads():
    stored = (
        b"ctensormill._pusht\nNormalizer\n)\x81(Vstate_mean\nF1.0\nVstate_std\nF2.0\n"
        b"Vaction_mean\nF3.0\nVaction_std\nF4.0\ndb."
    )
    assert pickle.loads(stored) == tensormill.Normalizer(1.0, 2.0, 3.0, 4.0)
    assert b"_drop_in" not in pickle.dumps(pickle.loads(stored))
