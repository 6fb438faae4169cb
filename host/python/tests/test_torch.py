import pickle
from itertools import chain, islice

import ml_dtypes
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Subset, default_collate

import tensormill
import tensormill.torch
from support import ANCHORS, WINDOWS, arrays, frames_of, misbehaving
from tensormill import Host, LimitError, PluginError, Transform, UsageError, digest

OPTIONS = {
    "windows": WINDOWS,
    "normalize": {"action": "mean-std"},
    "transforms": [Transform("noise", {"fields": ["state"], "std": 0.1})],
}


def test_tensors_have_the_bits_of_the_arrays_and_share_their_memory(dataset, monkeypatch):
    expected = digest(tensormill.Loader(dataset, **OPTIONS))
    addresses, from_numpy = [], torch.from_numpy
    monkeypatch.setattr(
        torch, "from_numpy", lambda a: addresses.append(a.ctypes.data) or from_numpy(a)
    )
    batches = list(tensormill.torch.Loader(dataset, **OPTIONS))
    assert digest(batches) == expected
    assert [tensor.data_ptr() for batch in batches for tensor in batch.values()] == addresses


def test_bfloat16_reaches_pytorch():
    dataset = tensormill.Dataset({"x": np.array([1.5, -3], ml_dtypes.bfloat16)})
    (batch,) = tensormill.torch.Loader(dataset, shuffle=False)
    assert batch["x"].dtype == torch.bfloat16 and batch["x"].tolist() == [1.5, -3]


def test_batches_land_on_the_device(dataset):
    for device, kind in ("auto", "cuda" if torch.cuda.is_available() else "cpu"), ("meta", "meta"):
        batch = next(iter(tensormill.torch.Loader(dataset, device=device)))
        assert {tensor.device.type for tensor in batch.values()} == {kind}
    with pytest.raises(UsageError, match="device 'gpu' cannot be used"):
        tensormill.torch.Loader(dataset, device="gpu")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_batches_reach_a_gpu_unchanged(dataset):
    batches = list(tensormill.torch.Loader(dataset, device="cuda", **OPTIONS))
    assert batches[0]["state"].is_cuda
    on_cpu = [{name: tensor.cpu() for name, tensor in batch.items()} for batch in batches]
    assert digest(on_cpu) == digest(tensormill.Loader(dataset, **OPTIONS))


def test_a_map_style_batch_is_its_samples_collated(dataset):
    windows = pickle.loads(pickle.dumps(tensormill.torch.Dataset(dataset, **OPTIONS)))
    assert [sample["frame"].item() for sample in windows] == ANCHORS
    indexes = [7, -1, 7, 120]
    expected = digest([default_collate([windows[index] for index in indexes])])
    for collate in None, lambda samples: default_collate(samples[:]):
        windows.set_epoch(0)
        assert digest(DataLoader(Subset(windows, indexes), 4, collate_fn=collate)) == expected
    gathered = windows.__getitems__(indexes)
    assert default_collate(gathered) is gathered.batch


def test_a_subclass_decides_what_a_sample_is(dataset):
    class Frames(tensormill.torch.Dataset):
        def __getitem__(self, index):
            return super().__getitem__(index)["frame"]

    assert next(iter(DataLoader(Frames(dataset, windows=WINDOWS), 40))).tolist() == ANCHORS[:40]


@pytest.mark.parametrize(("workers", "batch_size"), [(2, 1000), (3, 700), (2, 5000), (3, 20_000)])
def test_workers_keep_the_order_and_resume(workers, batch_size):
    dataset = tensormill.Dataset({"frame": np.arange(20_011)})
    plain = tensormill.Loader(dataset, batch_size=batch_size)
    epochs = [frames_of(plain), frames_of(plain)]
    loader = tensormill.torch.Loader(dataset, batch_size=batch_size, num_workers=workers)
    assert frames_of(islice(loader, 1)) == epochs[0][:1]
    loader.load_state_dict(loader.state_dict())
    assert [frames_of(loader), frames_of(loader)] == [epochs[0][1:], epochs[1]]


class Cases(torch.utils.data.Dataset):
    """Puts several datasets behind one set of workers, which are slow to spawn."""

    def __init__(self, **datasets):
        self.datasets = datasets

    def __getitem__(self, name):
        return self.datasets[name].__getitems__(range(0, 300, 7)).batch


@pytest.mark.parametrize("start", ["fork", "spawn", "forkserver"])
def test_a_worker_outlives_plugins_that_crash_or_never_end(dataset, start):
    def faulty(fault):
        host = Host(limits={"time": 1})
        return tensormill.torch.Dataset(dataset, transforms=misbehaving(fault), host=host)

    sound = tensormill.torch.Dataset(dataset, **OPTIONS)
    cases = Cases(sound=sound, crashing=faulty("out-of-bounds"), endless=faulty("loop"))
    expected = digest([cases["sound"]])
    with pytest.raises(PluginError):
        cases["crashing"]

    order = ["sound", "crashing", "endless", "sound"]
    workers = DataLoader(
        cases, None, sampler=order, num_workers=1, multiprocessing_context=start, timeout=120
    )
    batches = iter(workers)
    assert digest([next(batches)]) == expected
    with pytest.raises(PluginError, match="out of bounds"):
        next(batches)
    with pytest.raises(LimitError, match="time limit"):
        next(batches)
    assert digest(batches) == expected


@pytest.mark.parametrize("start", ["fork", "spawn", "forkserver"])
def test_a_dataloaders_workers_share_out_the_loader(dataset, start):
    loader = tensormill.torch.Loader(dataset, batch_size=16, **OPTIONS)
    expected = [digest(loader) for _ in range(3)][1:]
    loader.set_epoch(1)
    workers = DataLoader(
        loader, None, num_workers=2, multiprocessing_context=start, persistent_workers=True
    )
    assert [digest(workers), digest(workers)] == expected


def test_flushing_denormals_changes_no_digest():
    tiny = tensormill.Dataset({"action": arrays()["action"] * np.float32(1e-42)})
    plain = tensormill.Dataset({"action": arrays()["action"]})

    def epochs():
        host = Host(threads=1)
        return [
            list(tensormill.Loader(tiny, normalize="min-max", host=host)),
            list(tensormill.Loader(plain, transforms=misbehaving("subnormal"), host=host)),
        ]

    expected = epochs()
    assert all(batch["action"].any() for batch in chain(*expected))
    if not torch.set_flush_denormal(True):
        pytest.skip("this processor cannot flush denormals")
    try:
        found = list(map(digest, epochs()))
        assert (torch.tensor(1e-38) / 1000).item() == 0, "the caller's mode was not put back"
    finally:
        torch.set_flush_denormal(False)
    assert found == list(map(digest, expected))
