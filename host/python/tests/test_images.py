"""Images' forms and statistics, and fields that exceed the memory budget."""

import itertools
import sys

import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import tensormill
from robots_support import epoch
from support import from_environment, needs_proc, run

PIXELS = np.random.default_rng(0).integers(0, [256, 200, 90], (40, 6, 8, 3)).astype(np.uint8)
FIRST = PIXELS.transpose(0, 3, 1, 2)


def loader(stored, **options):
    dataset = tensormill.Dataset({"img": stored})
    return tensormill.Loader(dataset, windows={"img": 0}, shuffle=False, **options)


@pytest.mark.parametrize(
    "stored, image, expected",
    [
        (PIXELS, {"dtype": "float32", "channels": "first"}, FIRST / np.float32(255)),
        (PIXELS, {"dtype": "uint8", "channels": "last"}, PIXELS),
        (FIRST, {"channels": "last"}, PIXELS),
        (PIXELS[..., :2], {"channels": "first"}, FIRST[:, :2]),
        (PIXELS.astype(np.float32), {"dtype": "uint8", "range": (0, 255)}, PIXELS),
        (FIRST / 127.5 - 1, {"dtype": "uint8", "range": (-1, 1), "channels": "last"}, PIXELS),
    ],
)
def test_images_come_in_the_form_that_is_asked_for_and_go_back(stored, image, expected):
    made = loader(stored, images={"img": image})
    assert_array_equal(epoch(made)["img"], expected, strict=True)
    assert_allclose(made.freeze().denormalize({"img": expected})["img"], stored, atol=1e-6)


def test_a_float_image_must_state_its_true_range():
    with pytest.raises(tensormill.RefusedError, match="state its image's range"):
        loader(PIXELS.astype(np.float32), images={"img": {"dtype": "float32"}})
    with pytest.raises(tensormill.RefusedError, match="far outside its image's range of 0 to 1"):
        loader(PIXELS.astype(np.float32), images={"img": {"dtype": "uint8", "range": (0, 1)}})


def test_statistics_and_normalization_go_by_channel_on_either_side():
    mean, std = PIXELS.mean((0, 1, 2)), PIXELS.std((0, 1, 2))
    statistics = tensormill.Dataset({"img": FIRST}).statistics("img", quantiles=[0.3])
    assert_allclose(statistics.std, std[:, None, None], strict=True)
    assert_allclose(statistics.quantiles[0.3].ravel(), np.quantile(PIXELS, 0.3, (0, 1, 2)))
    expected = ((PIXELS - mean) / std).transpose(0, 3, 1, 2)
    converted = {"img": {"dtype": "float32", "channels": "first"}}
    for stored, images in [(FIRST, {}), (PIXELS, converted)]:
        made = loader(stored, images=images, normalize="mean-std")
        assert_allclose(epoch(made)["img"], expected, atol=1e-5)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path, rng = tmp_path_factory.mktemp("store") / "d.zarr", np.random.default_rng(1)
    group = zarr.open_group(path, mode="w")
    group.create_array("img", data=rng.random((400, 32, 32, 3), np.float32), chunks=(13, 32, 32, 3))
    group.create_array("frame", data=np.arange(400))
    group.create_array("episode_ends", data=np.array([50, 51, 170, 300, 400]))
    return tensormill.open(path)


@pytest.mark.filterwarnings("ignore:.*exceed the memory budget")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"pad": "edge", "episodes": [0, 1, 3], "shuffle_block": 26, "shuffle_pool": 2},
        {"normalize": {"img": "mean-std"}, "resident": "float16", "pad_before": 2},
    ],
)
def test_a_memory_budget_changes_no_bit_and_no_checkpoint(store, options):
    def outcome(memory_bytes, threads):
        host = tensormill.Host(memory_bytes=memory_bytes, threads=threads)
        windows = {"img": [-2, 0, 1], "frame": 0}
        made = tensormill.Loader(store, windows=windows, batch_size=8, host=host, **options)
        return made.state_dict(), tensormill.digest(made)

    expected = outcome(10**9, 1)
    for budget, threads in itertools.product([0, 2_500_000], [1, 3]):
        assert outcome(budget, threads) == expected


def test_a_shuffle_that_reads_chunks_many_times_gets_advice(store):
    host = tensormill.Host(memory_bytes=2_000_000)
    with pytest.warns(tensormill.DataWarning, match="shuffle_block = 13 with shuffle_pool = 8"):
        tensormill.Loader(store, windows={"img": 0}, host=host)
    tensormill.Loader(store, windows={"img": 0}, shuffle_block=13, shuffle_pool=8, host=host)


@needs_proc
@pytest.mark.parametrize(
    "arguments",
    [
        "stats --field=img",
        "batches --window=img=0 --shuffle-block=161 --shuffle-pool=8 --memory=250MB --strict",
    ],
)
def test_real_data_images_take_under_512_mb(pusht, arguments):
    # A child of this process would start out with its peak.
    measure = """if True:
        import resource, subprocess, sys
        status = subprocess.call(sys.argv[1:])
        print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
    program = from_environment("TENSORMILL_COMMAND")
    lines = run(sys.executable, "-c", measure, program, *arguments.split(), pusht, "--threads=2")
    status, peak_kib = map(int, lines.splitlines()[-1].split())
    assert "25,650" in lines and status == 0 and peak_kib * 1024 < 512e6
