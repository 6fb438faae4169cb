"""Resizing, against torchvision and Pillow, for every kind of picture and at deployment."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import zarr
from PIL import Image

import tensormill
from robots_support import encoded, motion, write_lerobot
from support import from_environment, run
from video_files import CAMERA, write_dataset
from video_support import difference, in_order, loader_of

RNG = np.random.default_rng(0)
PICTURES = {
    "rgb": RNG.integers(0, 256, (2, 97, 131, 3), np.uint8),
    "camera": RNG.integers(0, 256, (1, 480, 640, 3), np.uint8),
    "grey": RNG.integers(0, 256, (2, 40, 30, 1), np.uint8),
    "rgba": RNG.integers(0, 256, (2, 33, 33, 4), np.uint8),
    "float": RNG.random((2, 50, 60, 3), np.float32) * 255,
    "depth": RNG.integers(0, 65_536, (2, 50, 60, 1), np.uint16),
    "stereo": RNG.integers(0, 256, (1, 2, 30, 40, 3), np.uint8),
}
SIZES = [(24, 24), (168, 224), (224, 224), (31, 7), (97, 50)]


def resized(pictures, **image):
    dataset = tensormill.Dataset({"img": pictures})
    return next(iter(tensormill.Loader(dataset, image=image, shuffle=False)))["img"]


def test_stretching_and_cropping_are_torchvisions(tmp_path):
    cases = {
        f"{name} {fit} {height} {width}": (pictures, {"size": [height, width], "fit": fit})
        for name, pictures in PICTURES.items()
        for fit in ("stretch", "crop")
        for height, width in SIZES
    }
    # It has no uint16.
    given = {name: it.astype("f4") if it.dtype == "u2" else it for name, (it, _) in cases.items()}
    np.savez(tmp_path / "in.npz", **given)
    script, python = (
        Path(__file__).with_name("by_lerobot.py"),
        from_environment("TENSORMILL_LEROBOT"),
    )
    run(python, script, "resize", tmp_path / "in.npz", tmp_path / "out.npz")
    for name, theirs in np.load(tmp_path / "out.npz").items():
        pictures, image = cases[name]
        ours = resized(pictures, **image)
        assert (ours.dtype, ours.shape) == (pictures.dtype, theirs.shape)
        most = {"float32": 0.01, "uint16": 1.5, "uint8": 1}[ours.dtype.name]
        assert np.abs(ours - theirs.astype(float)).max() <= most, name
        planes = np.moveaxis(ours, -1, -3)
        assert np.array_equal(resized(pictures, channels="first", **image), planes)
        assert np.array_equal(resized(np.moveaxis(pictures, -1, -3), **image), planes)
        assert np.array_equal(
            resized(np.moveaxis(pictures, -1, -3), channels="last", **image), ours
        )


@pytest.mark.parametrize(("height", "width"), SIZES)
@pytest.mark.parametrize("name", ["rgb", "camera"])
def test_padding_is_pillows_picture_between_black_borders(name, height, width):
    picture = Image.fromarray(PICTURES[name][0])
    ratio = max(picture.width / width, picture.height / height)
    small = picture.resize(
        (int(picture.width / ratio), int(picture.height / ratio)), Image.BILINEAR
    )
    canvas = Image.new("RGB", (width, height))
    canvas.paste(small, ((width - small.width) // 2, (height - small.height) // 2))
    assert (
        difference(resized(PICTURES[name], size=[height, width], fit="pad")[0], np.asarray(canvas))
        <= 1
    )


def test_borders_are_black_in_the_pictures_own_range():
    padded = resized(np.ones((1, 8, 16, 3), np.float32), size=[8, 8], fit="pad", range=[-1, 1])
    assert padded[0, :, 0, 0].tolist() == [-1, -1, 1, 1, 1, 1, -1, -1]


def test_other_types_are_refused():
    with pytest.raises(
        tensormill.DataError, match="it holds int32; only uint8, uint16 and float32"
    ):
        resized(np.zeros((1, 8, 8, 3), np.int32), size=[6, 6])


@pytest.mark.parametrize(
    "image", [{"size": [20, 20], "fit": "pad"}, {"size": [90, 100], "fit": "crop"}, {}]
)
def test_every_format_and_a_frozen_recipe_give_a_videos_bits(tmp_path, image):
    frames = write_dataset(tmp_path / "video", [9])
    options = {"preset": "lerobot", "image": image, "windows": {"index": 0}}
    loader = loader_of(tmp_path / "video", **options)
    expected, index = in_order(loader), np.arange(9)

    store = zarr.open_group(tmp_path / "zarr", mode="w")
    with h5py.File(tmp_path / "episode.hdf5", "w") as file:
        for name, array in {CAMERA: frames, "index": index, "action": index * 1.0}.items():
            store.create_array(name, data=array, chunks=(2, *array.shape[1:]))
            file[name] = array
    pictures = {CAMERA: [encoded(frame, "PNG") for frame in frames], "index": index}
    write_lerobot(tmp_path / "parquet", [motion(9, 0) | pictures])
    for name in "zarr", "episode.hdf5", "parquet":
        for budget in None, 100_000:
            host = tensormill.Host(memory_bytes=budget)
            other = loader_of(tmp_path / name, host=host, shuffle=False, **options)
            assert np.array_equal(in_order(other), expected)

    loader.freeze().save(tmp_path / "policy.frozen")
    frozen = tensormill.FrozenRecipe.load(tmp_path / "policy.frozen")
    assert frozen.inputs[CAMERA] == tensormill.Field("uint8", (64, 96, 3))
    assert np.array_equal(frozen.normalize({CAMERA: frames})[CAMERA], expected)
    assert np.array_equal(frozen.normalize({CAMERA: frames[3]})[CAMERA], expected[3])
    back = frozen.denormalize({CAMERA: expected})[CAMERA]
    assert np.array_equal(back, resized(frames, **image))
    with pytest.raises(tensormill.UsageError, match="60 by 96 pixels, and was 64 by 96"):
        frozen.normalize({CAMERA: frames[0, :60]})
