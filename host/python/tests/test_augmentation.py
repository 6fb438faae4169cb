"""Crops and jitter, against torchvision and against what a draw may depend on."""

import json
from pathlib import Path

import numpy as np
import pytest

import tensormill
from support import from_environment, run
from tensormill import Loader, Transform

HEIGHT, WIDTH, FRAMES = 45, 62, 6
FORMS = [{"channels": c, "dtype": d} for c in ("first", "last") for d in ("uint8", "float32")]


def pictures():
    """Noise, with greys, black and white among it."""
    noise = np.random.default_rng(0).integers(0, 256, (FRAMES, HEIGHT, WIDTH, 3), np.uint8)
    noise[:, :4] = np.linspace(0, 255, WIDTH, dtype=np.uint8)[:, None]
    return noise


def coordinates(frames=40):
    """Each pixel holds its row and its column."""
    grid = np.stack([*np.indices((HEIGHT, WIDTH)), np.zeros((HEIGHT, WIDTH))], -1)
    return np.uint8([grid] * frames)


def loader(arrays, step, config, **options):
    options = {"shuffle": False, "windows": dict.fromkeys(arrays, 0)} | options
    dataset = tensormill.Dataset(arrays, options.pop("ends", None))
    return Loader(dataset, transforms=[Transform(step, config)], **options)


def in_levels(step, config, form):
    """The pictures after a step, with channels first and from 0 to 255."""
    (batch,) = loader({"img": pictures()}, step, config, image=form)
    made = batch["img"] * (255.0 if form["dtype"] == "float32" else 1.0)
    return made if form["channels"] == "first" else np.moveaxis(made, -1, 1)


def by_torchvision(calls, folder):
    np.save(folder / "in.npy", np.moveaxis(pictures(), -1, 1))
    script = Path(__file__).with_name("by_lerobot.py")
    arguments = "call_torchvision", folder / "in.npy", json.dumps(calls), folder / "out.npz"
    run(from_environment("TENSORMILL_LEROBOT"), script, *arguments)
    return list(np.load(folder / "out.npz").values())


def test_each_adjustment_is_within_two_levels_of_torchvisions(tmp_path):
    cases = [(name, it) for name in ("brightness", "contrast") for it in (0.7, 1.3)]
    cases += [(name, it) for name in ("saturation", "sharpness") for it in (0, 0.5, 1.5)]
    cases += [("hue", it) for it in (-0.5, -0.05, 0.05, 0.3)]
    calls = [[f"adjust_{name}", amount] for name, amount in cases]
    *expected, warped = by_torchvision([*calls, ["affine", 7, [0, 0], 1.1, [0, 0]]], tmp_path)
    for form in FORMS:
        for (name, amount), theirs in zip(cases, expected, strict=True):
            ours = in_levels("jitter", {name: [amount, amount]}, form)
            assert np.abs(ours - theirs).max() <= 2, (name, amount, form)
        ours = in_levels("jitter", {"affine": {"degrees": [7, 7], "scale": [1.1, 1.1]}}, form)
        # A pixel halfway between two may take either.
        assert (np.abs(ours - warped) > 0.01).mean() < 0.002


def test_a_resized_crop_is_within_two_levels_of_torchvisions(tmp_path):
    # At 45 by 45, the region can only move sideways.
    square = {"scale": [HEIGHT / WIDTH] * 2, "ratio": [1, 1]}
    sizes, lefts = [[20, 24], [70, 50]], range(WIDTH - HEIGHT + 1)
    calls = [["resized_crop", 0, left, 45, 45, size] for size in sizes for left in lefts]
    expected = iter(by_torchvision(calls, tmp_path))
    for size in sizes:
        candidates = np.stack([next(expected) for _ in lefts])
        for form in FORMS:
            ours = in_levels("random-resized-crop", square | {"size": size}, form)
            errors = np.abs(ours - candidates).max((2, 3, 4))
            assert errors.min(0).max() <= 2
            assert len(set(errors.argmin(0))) > 1
        frozen = loader(
            {"img": pictures()}, "random-resized-crop", square | {"size": size}
        ).freeze()
        deployed = np.moveaxis(frozen.normalize({"img": pictures()})["img"], -1, 1)
        assert np.abs(deployed.astype(int) - candidates[8]).max() <= 2


@pytest.mark.parametrize("channels", ["first", "last"])
def test_a_crop_reaches_every_corner_and_copies_its_region(channels):
    grid = coordinates(200)
    options = {"image": {"channels": channels}}
    (batch,) = loader({"img": grid}, "random-crop", {"size": [43, 59]}, **options)
    crops = batch["img"] if channels == "last" else np.moveaxis(batch["img"], 1, -1)
    corners = [tuple(crop[0, 0, :2]) for crop in crops]
    assert set(corners) == {(top, left) for top in range(3) for left in range(4)}
    for crop, (top, left) in zip(crops, corners, strict=True):
        assert np.array_equal(crop, grid[0, top : top + 43, left : left + 59])


STEPS = [
    ("random-crop", {"size": 30}),
    ("random-resized-crop", {"size": [20, 30], "scale": [0.3, 1]}),
    ("jitter", {}),
]


@pytest.mark.parametrize(("step", "config"), STEPS)
def test_a_draw_belongs_to_the_seed_epoch_sample_and_camera(step, config):
    def epoch(number=0, cameras=("top", "wrist"), **options):
        arrays = dict.fromkeys(cameras, coordinates())
        made = loader(arrays, step, config, windows=dict.fromkeys(cameras, range(3)), **options)
        made.set_epoch(number)
        batches = list(made)
        return {name: np.concatenate([it[name] for it in batches]) for name in cameras}

    top, wrist = epoch().values()
    assert (top == top[:, :1]).all()
    assert len({sample.tobytes() for sample in top}) > 30
    assert not np.array_equal(top, wrist)
    assert np.array_equal(epoch(batch_size=5, cameras=["wrist"])["wrist"], wrist)
    assert not np.array_equal(epoch(1)["top"], top)
    assert not np.array_equal(epoch(seed=1)["top"], top)


def test_a_depth_map_stays_aligned_with_its_colours():
    arrays = {"img": coordinates(), "depth": coordinates()[..., 1:2].astype(np.uint16)}
    (batch,) = loader(arrays, "random-crop", {"size": 30})
    assert np.array_equal(batch["depth"], batch["img"][..., 1:2])
    assert len(set(batch["depth"][:, 0, 0, 0])) > 1
    (batch,) = loader(arrays, "jitter", {})
    assert np.array_equal(batch["depth"], arrays["depth"])


def test_validation_and_deployment_take_the_middle():
    options = {"ends": [20, 40], "validation": 0.5, "windows": {"img": range(2)}}
    arguments = {"img": coordinates()}, "random-crop", {"size": [40, 55]}
    (held_out,) = loader(*arguments, part="validation", **options)
    # torchvision rounds 2.5 to 2, and 3.5 to 4.
    middle = coordinates()[0, 2:42, 4:59]
    assert held_out["img"].shape == (19, 2, 40, 55, 3)
    assert (held_out["img"] == middle).all()
    frozen = tensormill.FrozenRecipe.from_bytes(loader(*arguments, **options).freeze().to_bytes())
    assert np.array_equal(frozen.normalize({"img": coordinates()[0]})["img"], middle)


def test_choices_are_drawn_by_weight_without_repeats():
    choices = [{"brightness": [it, it], "weight": w} for it, w in [(2, 6), (3, 3), (5, 1)]]
    ones = np.ones((4000, 5, 5, 3), np.uint8)
    (batch,) = loader({"img": ones}, "jitter", {"choices": choices, "count": 2}, batch_size=4000)
    shares = [np.mean(batch["img"] == product) for product in (6, 10, 15)]
    weights = [(0.6, 0.3), (0.6, 0.1), (0.3, 0.1)]
    expected = [a * b / (1 - a) + b * a / (1 - b) for a, b in weights]
    assert np.allclose(shares, expected, atol=0.025)


@pytest.mark.parametrize(
    ("step", "config", "cause"),
    [
        ("random-crop", {"size": [46, 10]}, "cannot be cut out of"),
        ("random-crop", {"size": 0}, "too small"),
        ("random-crop", {"size": "big"}, "a height and a width"),
        ("random-crop", {"size": 9, "fields": ["state"]}, "no picture"),
        ("random-resized-crop", {"size": 9, "scale": [1, 2]}, "`scale` must rise"),
        ("jitter", {"brigthness": 0.2}, "`brigthness`: it is unknown"),
        ("jitter", {"hue": 0.6}, "within -0.5 to 0.5"),
        ("jitter", {"fields": ["floats"]}, "do not run from 0 to 1"),
    ],
)
def test_a_wrong_configuration_is_refused(step, config, cause):
    arrays = {"img": pictures(), "floats": np.float32(pictures()), "state": np.zeros((FRAMES, 2))}
    with pytest.raises(tensormill.RefusedError, match=cause):
        list(loader(arrays, step, config))
