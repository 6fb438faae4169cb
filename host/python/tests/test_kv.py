"""`tensormill.kv` with NumPy, PyTorch and TensorDict."""

import pickle
import sys

import ml_dtypes
import numpy as np
import pytest
import torch
from tensordict import NonTensorData, NonTensorStack, TensorDict

from support import run
from tensormill import DataError, UsageError, kv

DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64"


@pytest.fixture
def store():
    return kv.Store()


def rows(column):
    return [cell.tolist() for cell in column]


def jagged(cells):
    return torch.nested.as_nested_tensor(cells, layout=torch.jagged)


@pytest.mark.parametrize("name", DTYPES.split())
def test_every_dtype_passes_between_numpy_and_pytorch(store, name):
    values = np.array([[0, 1, 1], [1, 0, 1]]).astype(getattr(ml_dtypes, name, name))
    store.put([0, 1], {"dense": values, "ragged": [values[0, :0], values[1, ::2]]})
    tensors = store.get([0, 1], to="torch")
    assert tensors["dense"].dtype == tensors["ragged"].dtype == getattr(torch, name)
    assert rows(tensors["ragged"].unbind()) == [[], [1, 1]]

    store.put([2, 3], tensors)
    arrays = store.get([2, 3])
    assert arrays["dense"].dtype == arrays["ragged"].values.dtype == values.dtype
    assert np.array_equal(arrays["dense"], values) and rows(arrays["ragged"]) == [[], [1, 1]]


def test_a_columns_form_gives_its_type_and_its_lengths_never_do(store):
    batch = {
        "array": np.array([[1, 2], [3, 4]], ">i4").T,
        "lists": [[1, 2], [3, 4]],
        "grids": [[], [[0.5, 1]]],
        "rewards": [0.0, 1.0],
        "tensors": [torch.ones(2, requires_grad=True), torch.zeros(2)],
        "last": kv.Ragged(np.zeros((4, 10), np.uint8), np.array([0, 5, 10]), axis=-1),
        "words": np.array(["a", "b"]),
        "uneven": [[[1], [2, 3]], []],
        "large": [2**53 + 1, 0.5],
        "flags": [True, 2],
    }
    assert store.put(np.arange(2), batch).schema() == {
        "array": "int32[2]",
        "flags": "any",
        "grids": "float64[*,2]",
        "large": "any",
        "last": "uint8[4,*]",
        "lists": "int64[*]",
        "rewards": "float64[]",
        "tensors": "float32[*]",
        "uneven": "any",
        "words": "any",
    }
    got = store.get(range(2))
    assert got["array"].tolist() == [[1, 3], [2, 4]] and got["rewards"].shape == (2,)
    assert rows(got["grids"]) == batch["grids"] and got["large"] == batch["large"]
    assert got["last"][-1].shape == (4, 5)
    assert store.get([1], "lists", to="torch")["lists"].is_nested


def test_pythons_numbers_take_the_declared_type(store):
    store.declare({"ids": "int16[ * ]", "reward": "bfloat16", "raw": "any"})
    store.put([0, 1], {"ids": [[], [1, 2]], "reward": [1, 0.5], "raw": [[1], [2]]})
    got = store.get([0, 1])
    assert (got["ids"].values.dtype, got["reward"].dtype) == (np.int16, ml_dtypes.bfloat16)
    assert got["raw"] == [[1], [2]]
    with pytest.raises(UsageError, match="int16, which cannot hold"):
        store.put([0], {"ids": [[40_000]]})
    with pytest.raises(UsageError, match="float16, which cannot hold"):
        store.put([0], {"pressure": [101_325.0]}, schema={"pressure": "float16"})


def test_jagged_tensors_keep_their_axis_and_lose_their_gaps(store):
    cells = [torch.arange(6.0).reshape(2, 3, 1), torch.arange(12.0).reshape(2, 3, 2)]
    deep = torch.nested.nested_tensor_from_jagged(
        torch.cat(cells, 2), torch.tensor([0, 1, 3]), jagged_dim=3
    )
    starts, lengths = torch.tensor([1, 0]), torch.tensor([2, 1])
    gaps = torch.nested.narrow(torch.arange(8).reshape(2, 4), 1, starts, lengths, torch.jagged)
    store.put([0, 1], {"deep": deep, "gaps": gaps})
    got = store.get([1, 0], to="torch")
    assert rows(got["deep"].unbind()) == rows(cells[::-1])
    assert rows(got["gaps"].unbind()) == [[4], [1, 2]]


@pytest.mark.parametrize("side", ["left", "right"])
def test_padding_is_pytorchs(store, side):
    cells = [torch.randn(length, 3) for length in (2, 0, 7)]
    store.put(range(3), {"x": cells, "ids": [[1], [2, 3], []], "reward": np.ones(3)})
    got = store.get(range(3), pad={"x": kv.Padding(side, value=-1.5)}, to="torch")
    expected = torch.nn.utils.rnn.pad_sequence(cells, True, -1.5, side)
    assert torch.equal(got["x"].values, expected) and got["ids"].is_nested
    assert torch.equal(got["x"].mask, expected[..., 0] != -1.5)
    assert store.get(range(3), pad=kv.Padding(side, multiple=4))["ids"].mask.shape == (3, 4)


def test_a_jagged_tensor_works_as_one_of_pytorchs_own(store):
    cells = [torch.randn(length, 4) for length in (2, 5, 3)]
    store.put(range(3), {"x": cells})
    fetched = store.fetch(range(3))
    store.clear()

    def use(tensor):
        weight = torch.ones(2, 4, requires_grad=True)
        out = torch.nn.functional.linear(pickle.loads(pickle.dumps(tensor)), weight)
        out.values().sum().backward()
        return torch.nested.to_padded_tensor(tensor, 0).tolist(), weight.grad.tolist()

    assert use(fetched.merge(to="torch")["x"]) == use(jagged(cells))


def test_a_tensordict_comes_back_with_its_mixed_columns(store):
    batch = {
        "ids": jagged([torch.tensor([1, 2]), torch.tensor([3]), torch.tensor([4])]),
        "prompt": ["5", "6", "7"],
        "info": [{"a": [1]}, None, b"\xff"],
        "extra": NonTensorStack(*map(NonTensorData, [torch.tensor([8.0]), "9", [10]])),
    }
    store.put([8, 9, 10], TensorDict(batch, batch_size=[3]))
    got = store.get([8, 9, 10], to="tensordict")
    assert got.batch_size == (3,) and rows(got["ids"].unbind()) == [[1, 2], [3], [4]]
    assert list(got["prompt"]) == batch["prompt"] and list(got["info"]) == batch["info"]
    first, *others = got["extra"]
    assert torch.equal(first, torch.tensor([8.0])) and others == ["9", [10]]
    padded = store.get([9], "ids", pad=kv.Padding(length=2), to="tensordict")
    assert padded["ids_mask"].tolist() == [[True, False]]
    assert store.get([], to="tensordict").batch_size == (0,)


def test_a_batch_shares_no_memory_with_the_store(store):
    values = np.ones((1, 2))
    store.put([0], {"x": values})
    values[:] = 2
    store.get([0])["x"][:] = 3
    assert store.get([0])["x"].tolist() == [[1, 1]]


@pytest.mark.parametrize(
    ("indexes", "column", "message"),
    [
        ([0], [object()], "but no object"),
        ([0], [{"a": [{1}]}], "but no set"),
        ([0], [{(1, 2): "a"}], "a key must be text, bytes or a number"),
        ([0], [(2**127, b"")], "does not fit 128 bits"),
        ([0], ["\ud800"], "surrogates"),
        ([0], np.ones(1, complex), "complex128, which is not supported"),
        ([0], torch.ones(1, dtype=torch.float8_e4m3fn), "float8_e4m3fn, which is not supported"),
        ([0], np.ma.masked_all(1), "would lose its mask"),
        ([0], np.float32(1), "no axis for the samples"),
        ([0], [[]], "only empty lists; declare it"),
        ([0], "a", "a list of samples, not str"),
        ([0], {"a": [1]}, "flatten it"),
        ([0], kv.Ragged(np.ones(2), np.array([0, -2])), "cannot hold"),
        ([0, 1], [np.ones((2, 1)), np.ones((2, 2))], r"float64\[\*,1\], but sample 1 is"),
        ([-1], [1], "whole numbers from 0 up, not -1"),
        (np.array([True]), [1], "whole numbers from 0 up, not True"),
        (3, [1], "whole numbers from 0 up, not 3"),
    ],
)
def test_bad_input_is_named_and_nothing_is_stored(store, indexes, column, message):
    with pytest.raises(UsageError, match=message):
        store.put(indexes, {"x": column})
    assert store.list() == {}


def test_metadata_travels_in_the_place_of_the_values(tmp_path):
    producer = kv.Store(tmp_path / "kv", "step")
    first = producer.put([5, 3, 4], {"ids": [[5], [3, 3], []]})
    both = first.union(producer.put([5, 3, 4], {"text": ["f", "t", "o"]}))
    assert both == producer.fetch([5, 3, 4]).describe() != first
    assert both.cells()[1::3] == [("3@ids", "int64", (2,), None), ("3@text", None, None, None)]
    parts = pickle.loads(pickle.dumps(both.chunk(2)))
    assert kv.BatchMeta.concat(parts) == both and both.select([2]) == parts[1]
    assert kv.Store(tmp_path / "kv").get(parts[0], "text") == {"text": ["f", "t"]}
    assert pickle.loads(pickle.dumps(producer)).ready() == [3, 4, 5]
    with pytest.raises(UsageError, match="cannot leave its process"):
        pickle.dumps(kv.Store())


def test_a_wait_ends_at_its_limit_or_on_a_signal(store, ctrl_c):
    store.put([1], {"x": [1]})
    with pytest.raises(TimeoutError, match="it lacks '0@x'") as raised:
        store.wait("x", indexes=[0, 1], timeout=0.01)
    assert raised.value.ready == [1]
    with pytest.raises(DataError, match="lacks '0@x'"):
        store.get([0, 1])
    with pytest.raises(KeyboardInterrupt):
        ctrl_c()
        store.wait("x", count=2, timeout=60)


def test_numpy_alone_will_do():
    script = (
        "import sys, tensormill; store = tensormill.kv.Store(); store.put([0], {'x': [[1]]}); "
        "print(store.get([0])['x'][0], 'torch' in sys.modules)"
    )
    assert run(sys.executable, "-c", script).strip() == "[1] False"
