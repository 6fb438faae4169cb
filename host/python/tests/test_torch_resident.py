"""Fields that stay on a PyTorch device give the batches that the host would have gathered."""

import pickle
from itertools import islice

import ml_dtypes
import numpy as np
import pytest
import torch

import tensormill
from support import ENDS, WINDOWS, arrays, small_dataset
from tensormill import digest
from tensormill.torch import Loader

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
NOISE = [tensormill.Transform("noise", {"fields": ["state"]})]


@on_each_device
@pytest.mark.parametrize(
    "options, on_host",
    [
        ({"normalize": "mean-std", "resident": "float16"}, set()),
        ({"windows": WINDOWS | {"state": [-5, 0, 9]}, "pad": "edge", "episodes": [1, 4, 7]}, set()),
        ({"rank": 1, "world_size": 3, "validation": 0.3, "part": "validation"}, set()),
        ({"transforms": NOISE}, {"state"}),
    ],
)
def test_the_digest_is_that_of_host_memory(device, options, on_host):
    options = {"windows": WINDOWS, "batch_size": 16} | options
    ours = Loader(small_dataset(), device=device, device_bytes=10**6, **options)
    assert set(ours.resident_fields) == WINDOWS.keys() - on_host
    native = tensormill.Loader(small_dataset(), **options)
    assert [digest(ours), digest(ours)] == [digest(native), digest(native)]


@on_each_device
@pytest.mark.parametrize("dtype", [*"?bBHIQed", ml_dtypes.bfloat16])
def test_each_type_is_gathered_as_it_is(device, dtype):
    dataset = tensormill.Dataset({"x": (np.arange(40) % 3).reshape(20, 2).astype(dtype)})
    ours, native = (Loader(dataset, device=device, device_bytes=it) for it in (999, 0))
    assert (ours.resident_fields, native.resident_fields) == (["x"], [])
    torch.testing.assert_close(list(ours), list(native), rtol=0, atol=0)


@on_each_device
def test_the_smallest_fields_stay_and_a_pass_resumes(device):
    room = arrays()["frame"].nbytes + arrays()["action"].nbytes
    dataset = tensormill.Dataset(arrays(), ENDS)
    loader = Loader(dataset, windows=WINDOWS, batch_size=16, device=device, device_bytes=room)
    batches = iter(loader)
    list(islice(batches, 3))
    again = pickle.loads(pickle.dumps(loader))
    assert again.resident_fields == loader.resident_fields == ["action", "frame"]
    assert again.state_dict()["batch"] == 3 and digest(again) == digest(batches)
