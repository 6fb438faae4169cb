import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import ml_dtypes
import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import tensormill
from support import ENDS, WINDOWS, arrays
from tensormill import DataError, Dataset, Loader, UsageError, digest


def write_zarr(store):
    root = zarr.open_group(store, mode="w", zarr_format=2)
    for name, array in arrays().items():
        root.create_array(f"data/{name}", data=array, chunks=(16, *array.shape[1:]))
    root.create_array("meta/episode_ends", data=ENDS)


def test_a_store_reads_as_it_was_written(tmp_path):
    write_zarr(tmp_path)
    dataset = tensormill.open(tmp_path)
    assert dataset.frames == ENDS[-1] and "state" in dataset
    assert dataset.fields["state"] == tensormill.Field("float32", (3,))
    assert_array_equal(dataset.episode_ends, ENDS, strict=True)
    for name, array in arrays().items():
        assert_array_equal(dataset[name], array, strict=True)


def test_a_field_of_many_pieces_reads_whole(tmp_path):
    values = np.arange(5_000_001, dtype=np.int32).repeat(2).reshape(-1, 2)
    np.save(tmp_path / "values.npy", values)
    assert np.array_equal(tensormill.open(tmp_path)["values"], values)


@pytest.mark.parametrize("dtype", [*"?bhiqBHIQefd", ml_dtypes.bfloat16])
def test_every_type_survives(dtype):
    values = np.arange(12).reshape(6, 2).astype(dtype)
    (batch,) = Loader(Dataset({"x": values}), shuffle=False)
    assert_array_equal(batch["x"], values, strict=True)


def test_an_absent_chunk_warns_at_the_callers_line_or_is_refused(tmp_path):
    write_zarr(tmp_path)
    (tmp_path / "data/state/1.0").unlink()
    dataset = tensormill.open(tmp_path)
    with pytest.warns(tensormill.DataWarning, match="state") as caught:
        assert not dataset["state"][16:32].any()
    assert caught[0].filename == __file__
    with pytest.raises(DataError, match="state"):
        Loader(dataset, host=tensormill.Host(strict=True))


def test_statistics_match_numpy(dataset):
    values = arrays()["state"][: ENDS[2]].astype(np.float64)
    found = dataset.statistics("state", quantiles=[0.25], episodes=range(3))
    assert_array_equal(found.used, [len(values)] * 3)
    for name in ("mean", "std", "min", "max"):
        assert_allclose(getattr(found, name), getattr(values, name)(axis=0), rtol=1e-12)
    assert_allclose(found.quantiles[0.25], np.quantile(values, 0.25, axis=0), rtol=1e-12)


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "disguise",
    [
        pytest.param(lambda array: array.repeat(2, axis=-1)[..., ::2], id="non-contiguous"),
        pytest.param(lambda array: array[::-1].copy()[::-1], id="reversed"),
        pytest.param(lambda array: array.astype(array.dtype.newbyteorder(">")), id="big-endian"),
        pytest.param(lambda array: array.astype(np.float64), id="float64"),
        np.asfortranarray,
        read_only,
        misaligned,
    ],
)
def test_awkward_arrays_give_the_same_result_as_clean_ones(disguise):
    clean = {name: arrays()[name] for name in ("state", "action")}
    awkward = {name: disguise(array) for name, array in clean.items()}
    recipe = tensormill.Recipe(windows={"state": 0, "action": range(4)}, normalize="mean-std")
    loader = Loader(Dataset(clean, ENDS), recipe)
    frozen = loader.freeze()
    assert digest(Loader(Dataset(awkward, disguise(ENDS)), recipe)) == digest(loader)
    assert digest([frozen.normalize(awkward)]) == digest([frozen.normalize(clean)])
    assert digest([frozen.denormalize(awkward)]) == digest([frozen.denormalize(clean)])

    def last_sample(fields):
        normalizer = tensormill.Normalizer.from_data(*fields.values())
        return tensormill.PushtChunkDataset(*fields.values(), ENDS, 4, normalizer)[-1]

    for found, expected in zip(last_sample(awkward), last_sample(clean), strict=True):
        assert_allclose(found.numpy(), expected.numpy(), atol=1e-6, strict=True)


def test_a_dataset_keeps_its_own_copy():
    values = np.arange(4)
    dataset = Dataset({"x": values})
    values[:] = dataset["x"][:] = 0
    assert dataset["x"].tolist() == [0, 1, 2, 3]


def epoch_digest(dataset):
    return digest(Loader(dataset, windows=WINDOWS, normalize="min-max"))


def read_the_inherited():
    return [epoch_digest(read_the_inherited.dataset) for _ in range(5)]


def test_four_readers_share_one_zip(tmp_path, dataset):
    with zarr.storage.ZipStore(tmp_path / "data.zarr.zip", mode="w") as store:
        write_zarr(store)
    zipped, expected = tensormill.open(tmp_path / "data.zarr.zip"), epoch_digest(dataset)
    # Inherited and not pickled, so that any open file's offset would be shared.
    read_the_inherited.dataset = zipped
    for pool in ProcessPoolExecutor(4, get_context("fork")), ThreadPoolExecutor(4):
        with pool:
            readers = [pool.submit(read_the_inherited) for _ in range(4)]
            assert [reader.result() for reader in readers] == [[expected] * 5] * 4


def test_a_stored_dataset_pickles_as_its_path(tmp_path, monkeypatch, dataset):
    write_zarr(tmp_path / "data.zarr")
    monkeypatch.chdir(tmp_path)
    pickled = pickle.dumps(tensormill.open("data.zarr"))
    monkeypatch.chdir("/")
    assert len(pickled) < 1000
    assert epoch_digest(pickle.loads(pickled)) == epoch_digest(dataset)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: tensormill.open("absent.zarr"), DataError, "absent.zarr"),
        (lambda: Dataset("data.zarr"), UsageError, "`open` takes a path"),
        (lambda: Dataset({"x": ["a"]}), UsageError, "not real numbers"),
        (lambda: Dataset({"x": [1j]}), UsageError, "not real numbers"),
        (lambda: Dataset({"x": [[1], [2, 3]]}), UsageError, "'x' is not an array"),
        (lambda: Dataset({"x": [1], "y": [1, 2]}), DataError, "unequal length"),
        (lambda: Dataset({"x": [1, 2]}, [2, 1]), DataError, "not sorted"),
        (lambda: Dataset({"x": [1, 2]}, [3]), DataError, "past the data"),
        (lambda: Dataset({"x": [1, 2]}, [-1, 2]), UsageError, "none negative"),
        (lambda: Dataset({"x": [1, 2]}, [1.5]), UsageError, "cannot hold"),
        (lambda: Dataset({"state": [1]})["stat"], DataError, "did you mean 'state'"),
        (lambda: Dataset({"x": [1]})[0], UsageError, "a field's name"),
    ],
)
def test_bad_input_is_explained(make, error, message):
    with pytest.raises(error, match=message):
        make()
