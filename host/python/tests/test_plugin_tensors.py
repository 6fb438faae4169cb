"""The tensor of plugins in Python, beside NumPy."""

import copy

import ml_dtypes  # noqa: F401
import numpy as np
import pytest

from tensormill_plugin import Batch, Description, Tensor


@pytest.mark.parametrize(
    "dtype", ["float16", "bfloat16", "float32", "float64", "int16", "uint64", "bool"]
)
def test_a_tensor_has_numpys_bytes(dtype):
    wanted = np.abs(np.random.default_rng(0).normal(0, 300, (20, 5))).astype(np.float32)
    tensor = Tensor.of(wanted.tolist()).astype(dtype)
    assert tensor.to_bytes() == wanted.astype(dtype).tobytes()
    assert (
        Tensor.from_bytes(tensor.to_bytes(), (20, 5), dtype).tolist()
        == wanted.astype(dtype).tolist()
    )


def test_a_tensor_is_indexed_and_broadcast_as_in_numpy():
    array = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    tensor = Tensor.of(array.tolist())
    for index in 1, (-1, 2), (0, 1, -2), slice(None, None, -1):
        assert np.array_equal(Tensor.of(tensor[index]).tolist(), array[index])
    assert (1 - tensor * tensor[0] / 4).tolist() == (1 - array * array[0] / 4).tolist()
    tensor[1], array[1] = [4, 3, 2, 1], [4, 3, 2, 1]
    assert tensor.tolist() == array.tolist()
    for shape in (3, 1), (2, 1, 4), (1, 3, 1), (2, 1, 1), (1,):
        other = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        assert (tensor - Tensor.of(other.tolist())).tolist() == (array - other).tolist()
    for shape in (2,), (1, 2, 3, 4):
        with pytest.raises(ValueError, match="cannot be broadcast"):
            _ = tensor + Tensor.zeros(shape)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_arithmetic_rounds_as_in_numpy(dtype):
    array = np.random.default_rng(0).normal(0, 9000, 2000).astype(dtype)
    tensor = Tensor.of(array.tolist(), dtype)
    for formula in lambda x: x * 0.1 + 0.3, lambda x: 0.7 / x - x / 3.3, lambda x: 0.1 - x * 7:
        with np.errstate(over="ignore"):
            assert formula(tensor).tolist() == formula(array).tolist()


def test_changes_reach_the_tensor_as_in_numpy():
    def changed(x):
        alias, apart = x, copy.deepcopy(x)
        alias *= 2
        apart += 1
        for row in x:
            row -= 1
        x[0][1] = 50
        x[1:] += x[:2]
        flat = x.reshape(6)
        flat /= 4
        return x.tolist(), apart.tolist(), x[2:1].tolist()

    array = np.arange(6, dtype=np.float32).reshape(3, 2)
    assert changed(Tensor.of(array.tolist())) == changed(array)


def test_what_would_be_lost_or_misread_is_refused():
    tensor = Tensor.of([[1, 2], [3, 4]])
    with pytest.raises(TypeError, match="is a copy"):
        tensor[::-1][0] = 5
    with pytest.raises(AttributeError):
        tensor.values = [1, 2, 3, 4]
    with pytest.raises(TypeError, match="each element"):
        _ = tensor == 0
    with pytest.raises(TypeError, match=r"batch\.texts"):
        Batch()["task"] = ["lift"]
    with pytest.raises(TypeError, match="a list of fields"):
        Description(updates=["action"])
    with pytest.raises(ValueError, match="not 'frames'"):
        Description(scope="frames")
