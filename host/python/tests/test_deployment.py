"""A frozen recipe on a robot: a camera's own frames in, and chunks of any length out."""

import numpy as np
import pytest
from PIL import Image

import tensormill
from tensormill import Loader, Transform

RNG = np.random.default_rng(0)
FRAMES = RNG.integers(0, 256, (12, 24, 32, 3), np.uint8)
STATE, ACTION = RNG.normal(50, 9, (2, 12, 3)).astype(np.float32)
MASK = np.array([True, True, False])
RELATIVE = Transform("delta-actions", {"mask": MASK})


def loader(img=FRAMES, **options):
    dataset = tensormill.Dataset({"img": img, "state": STATE, "action": ACTION})
    return Loader(dataset, shuffle=False, **options)


@pytest.mark.parametrize("stored", [FRAMES, np.moveaxis(FRAMES, -1, 1), np.float32(FRAMES)])
@pytest.mark.parametrize(
    "options",
    [
        {"preset": "lerobot"},
        {"preset": "diffusion-policy"},
        {"preset": "lerobot", "image": {"size": [18, 20], "fit": "pad"}},
        {"preset": "lerobot", "image": {"channels": "last"}, "resident": "float16"},
        {"preset": "openpi", "image": {"size": [16, 16], "dtype": "float32"}},
        {"preset": "openpi"},
    ],
)
def test_a_cameras_own_frame_gives_the_bits_that_training_fed(stored, options):
    image = options.get("image", {}) | ({"range": (0, 255)} if stored.dtype.kind == "f" else {})
    windows = {"img": 0, "state": 0, "action": 0}
    made = loader(stored, **options | {"image": image, "windows": windows})
    fed = made.take(range(made.total_samples))["img"]
    assert np.array_equal(made.freeze().normalize({"img": FRAMES[5]})["img"], fed[5])
    assert np.array_equal(made.freeze().normalize({"img": FRAMES})["img"], fed[:12])


def test_a_larger_camera_is_resized_and_other_proportions_are_refused():
    frozen = loader(preset="lerobot").freeze()
    large = RNG.integers(0, 256, (60, 80, 3), np.uint8)
    small = np.asarray(Image.fromarray(large).resize((32, 24), Image.Resampling.BILINEAR))
    ours, by_pillow = (frozen.normalize({"img": it})["img"] for it in (large, small))
    assert np.abs(ours - by_pillow).max() < 1.01 / 255 / 0.224
    with pytest.raises(tensormill.UsageError, match="45 by 80 pixels, and was 24 by 32"):
        frozen.normalize({"img": large[:45]})


@pytest.mark.parametrize("state_window", [0, [-1, 0]])
@pytest.mark.parametrize("length", [1, 3, 4, 11])
def test_the_raw_state_undoes_relative_actions_of_any_length(state_window, length):
    windows = {"state": state_window, "action": range(4)}
    frozen = loader(windows=windows, normalize="mean-std", transforms=[RELATIVE]).freeze()
    statistics = frozen.statistics("action")
    chunks = RNG.normal(size=(5, length, 3)).astype(np.float32)
    expected = chunks * statistics.std + statistics.mean + STATE[:5, None] * MASK

    observation = {"state": STATE[0], "img": FRAMES[0], "task": "stack"}
    one = frozen.denormalize({"action": chunks[0]}, raw=observation)
    assert one.keys() == {"action"}
    assert np.allclose(one["action"], expected[0], atol=1e-4)
    batch = frozen.denormalize({"action": chunks}, raw={"state": STATE[:5]})
    assert np.allclose(batch["action"], expected, atol=1e-4)
    again = frozen.normalize({"state": STATE[0], "action": one["action"]})
    assert np.allclose(again["action"], chunks[0], atol=1e-4)


def test_the_raw_state_passes_through_the_steps_that_came_first():
    options = {"windows": {"state": 0, "action": range(4)}, "normalize": "min-max"}
    made = loader(transforms=["normalize", RELATIVE], **options)
    fed = made.take([2])["action"][0]
    restored = made.freeze().denormalize({"action": fed[:3]}, raw={"state": STATE[2]})
    assert np.allclose(restored["action"], ACTION[2:5], atol=1e-4)


def test_relative_actions_without_their_state_are_refused():
    frozen = loader(windows={"state": 0, "action": range(4)}, transforms=[RELATIVE]).freeze()
    for raw in None, {"stat": STATE[0]}:
        with pytest.raises(tensormill.UsageError, match="needs field 'state'"):
            frozen.denormalize({"action": ACTION[:4]}, raw=raw)
    with pytest.raises(tensormill.UsageError, match="for each sample"):
        frozen.denormalize({"action": ACTION[:4]}, raw={"state": STATE[:4]})


def test_batches_come_in_a_given_order():
    made, order = loader(windows={"img": 0}), [[7, 2], [2], [11, 0, 5]]
    for batch, indexes in zip(made.take_each(iter(order)), order, strict=True):
        assert np.array_equal(batch["img"], FRAMES[indexes])
    with pytest.raises(IndexError):
        list(made.take_each([[12]]))


def test_a_depth_map_is_taken_in_any_layout_and_only_in_millimetres():
    depths = RNG.uniform(300, 4000, (12, 24, 32, 1)).astype(np.float32)
    made = loader(
        depths, images={"img": {"size": [12, 16]}}, windows={"img": 0}, normalize="mean-std"
    )
    for frame in depths[3], depths[3, ..., 0], depths[3, None, ..., 0]:
        assert np.array_equal(
            made.freeze().normalize({"img": frame})["img"], made.take([3])["img"][0]
        )
    with pytest.raises(tensormill.UsageError, match="multiply metres by 1000"):
        made.freeze().normalize({"img": depths[3] / 1000})
