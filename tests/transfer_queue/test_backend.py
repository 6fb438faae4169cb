"""What TransferQueue's own tests do not ask of a backend. `run.py` runs these."""

import numpy as np
import pytest
import torch
import transfer_queue as tq
from omegaconf import OmegaConf
from tensordict import NonTensorData, NonTensorStack, TensorDict

from tensormill import UsageError, kv
from tensormill.kv import transfer_queue as backend

BACKEND_CONFIGS = {}


@pytest.fixture(scope="module")
def conf():
    yield tq.init(OmegaConf.create(BACKEND_CONFIGS["Tensormill"]))
    tq.close()


def outline(column):
    cells = [cell.data if isinstance(cell, NonTensorData) else cell for cell in column]
    layout = column.layout if isinstance(column, torch.Tensor) else None
    return layout, [(it.dtype, it.tolist()) if torch.is_tensor(it) else it for it in cells]


def test_columns_merge_as_transfer_queues_own_manager_merges_them(conf):
    cells = {
        "equal": [torch.ones(2), torch.zeros(2)],
        "last_axis": [torch.ones(2, 1), torch.zeros(2, 3)],
        "mixed": [torch.ones(1), "text"],
        "scalars": [torch.tensor(True), torch.tensor(False)],
        "two_axes": [torch.ones(1, 2), torch.zeros(3, 4)],
    }
    columns = {name: NonTensorStack(*map(NonTensorData, pair)) for name, pair in cells.items()}
    client = tq.get_client()
    meta = client.put(data=TensorDict(columns, batch_size=[2]), partition_id="rules")
    in_key_order = [cell for pair in cells.values() for cell in pair]
    expected = client.storage_manager._merge_tensors_to_tensordict(meta, in_key_order)
    got = client.get_data(meta)
    assert got["equal"].layout == torch.jagged
    assert all(outline(got[name]) == outline(expected[name]) for name in cells)

    settings = conf.backend.Tensormill
    store = kv.Store(BACKEND_CONFIGS["Tensormill"]["backend"]["Tensormill"]["store"])
    assert store.in_partition(settings.partition).ready() == sorted(meta.global_indexes)
    client.clear_partition("rules")
    assert store.in_partition(settings.partition).ready() == []


def test_nested_cells_and_arrays_come_back_as_they_went_in(conf):
    inputs = [
        {"pixels": torch.ones(2 + at, 3), "sizes": np.arange(2), "png": b"\x89"} for at in (0, 1)
    ]
    cells = {
        "inputs": inputs,
        "arrays": [np.ones(2, "f2"), np.ones(2, "f2")],
        "images": [[], [np.eye(2)]],
    }
    columns = {name: NonTensorStack(*map(NonTensorData, pair)) for name, pair in cells.items()}
    client = tq.get_client()
    got = client.get_data(
        client.put(data=TensorDict(columns, batch_size=[2]), partition_id="nested")
    )
    client.clear_partition("nested")
    for name, pair in cells.items():
        assert repr(
            [cell.data if isinstance(cell, NonTensorData) else cell for cell in got[name]]
        ) == repr(pair)


def test_the_client_takes_keys_in_any_order(tmp_path):
    client = backend.Client({"store": tmp_path / "kv"})
    client.put(["1@b", "0@a@b", "0@b"], ["x", {"y": 1}, b"z"])
    assert client.get(["0@b", "0@a@b", "1@b"]) == [b"z", {"y": 1}, "x"]
    client.clear(["0@b"])
    assert client.store.list() == {"a@b": [0], "b": [1]}


def test_the_logged_configuration_holds_no_password():
    url = BACKEND_CONFIGS["Tensormill"]["backend"]["Tensormill"]["store"]
    # The default user of a server without passwords takes any.
    settings = {"store": url.replace("//", "//default:s3cret@"), "partition": "kept"}
    conf = OmegaConf.create({"backend": {"Tensormill": settings}}, flags={"allow_objects": True})
    backend.bootstrap(conf)
    assert url in str(conf) and "s3cret" not in str(conf)


def test_a_store_must_be_named():
    with pytest.raises(UsageError, match="backend.Tensormill.store must be"):
        backend.bootstrap(OmegaConf.create({"backend": {}}))
