"""The presets and the files of statistics, against LeRobot itself and the others' formulas."""

import itertools
import json
import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensormill
from robots_support import (
    edit_json,
    episodes,
    epoch,
    padded_windows,
    pictures,
    real,
    report,
    writable_copy,
    write_lerobot,
)
from support import from_environment, run


def by_lerobot(scratch, *arguments):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(scratch / "hub"), "PYTHONPATH": ""}
    script = Path(__file__).with_name("by_lerobot.py")
    run(from_environment("TENSORMILL_LEROBOT"), script, *arguments, env=os.environ | offline)


def assert_equal_to_lerobot(root, scratch, **windows):
    by_lerobot(scratch, "read", root, scratch / "theirs.npz")
    theirs, dataset = np.load(scratch / "theirs.npz"), tensormill.open(root)
    seconds = {"action": [t / 30 for t in range(8)], "observation.state": [-0.1, 0.0]}
    options = {"preset": "lerobot", "delta_timestamps": seconds, "shuffle": False}
    windows |= {"task_index": 0, "timestamp": 0}
    ours = epoch(tensormill.Loader(dataset, windows=windows, normalize="none", **options))
    for name in [*windows, *seconds, *(f"{name}_is_pad" for name in seconds)]:
        assert_array_equal(ours[name], theirs[name], strict=True)
    assert [dataset.task_texts[index] for index in ours["task_index"]] == theirs["task"].tolist()
    for mode in ("mean-std", "min-max", "quantile", "quantile10"):
        loader = tensormill.Loader(dataset, normalize=mode, statistics="stored", **options)
        assert_allclose(epoch(loader)["action"], theirs[mode], atol=2e-6, rtol=2e-6)


def test_real_data_matches_lerobot_with_the_statistics_that_we_corrected(tmp_path):
    root = writable_copy(real("lerobot-v3.0-so101"), tmp_path / "d")
    features = json.loads((root / "meta/info.json").read_text())["features"]
    kept = {name: it for name, it in features.items() if it["dtype"] != "video"}
    edit_json(root / "meta/info.json", features=kept)
    tensormill.correct_statistics(root)
    assert_equal_to_lerobot(root, tmp_path)


def test_a_dataset_that_lerobot_writes_in_several_files_matches(tmp_path):
    by_lerobot(tmp_path, "write", tmp_path / "d")
    assert (
        len(list(tmp_path.glob("d/data/*/*.parquet")))
        > 2
        < 1 + len(list(tmp_path.glob("d/data/*")))
    )
    assert_equal_to_lerobot(tmp_path / "d", tmp_path, **{"observation.image": 0})
    findings = tensormill.check(tensormill.open(tmp_path / "d"))
    wrong = [it.message for it in findings if it.severity == "error"]
    assert wrong and all(", q" in message for message in wrong), "only its quantiles are wrong"


@pytest.fixture
def robot():
    written = episodes()
    state, action = (np.concatenate([it[key] for it in written]) for key in written[0])
    state[:, 2] = 0.25
    arrays = {"observation.state": state, "action": action, "img": pictures(len(state))}
    return tensormill.Dataset(arrays, np.cumsum([len(it["action"]) for it in written]))


def test_diffusion_policy(robot):
    starts = np.r_[0, robot.episode_ends]
    frames = [
        np.arange(first, first + 16).clip(start, end - 1)
        for start, end in itertools.pairwise(starts)
        for first in range(start - 1, end - 16 + 7 + 1)
    ]
    state, options = robot["observation.state"].astype(float), {"shuffle": False}
    batch = epoch(tensormill.Loader(robot, preset="diffusion-policy", **options))
    low, span = state.min(0), np.ptp(state, axis=0)
    limits = np.where(span < 1e-4, state - low, 2 * (state - low) / span.clip(1e-9) - 1)
    assert_allclose(batch["observation.state"], limits[frames], atol=1e-6)
    assert_allclose(batch["img"], np.moveaxis(robot["img"], 3, 1)[frames] / 127.5 - 1, atol=1e-6)

    loader = tensormill.Loader(robot, preset="diffusion-policy", normalize="mean-std", **options)
    gaussian = (state - state.mean(0)) / np.where(span == 0, 1, state.std(0, ddof=1))
    assert_allclose(epoch(loader)["observation.state"], gaussian[frames], atol=1e-6)


def test_lerobot_gives_images_imagenets_statistics(robot):
    batch = epoch(tensormill.Loader(robot, preset="lerobot", shuffle=False))
    expected = (robot["img"] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    assert_allclose(batch["img"], np.moveaxis(expected, 3, 1), atol=1e-6)
    assert batch["action"].shape == (robot.frames, 100, 3)
    shorter = epoch(tensormill.Loader(robot, preset="lerobot", windows={"action": range(9)}))
    assert (shorter["action"].shape[1], shorter["observation.state"].shape[1]) == (9, 3)


@pytest.mark.parametrize("mask", [None, [True, True, False]])
def test_openpi_fits_padded_chunks_and_its_file_goes_out_and_in(robot, mask, tmp_path):
    steps = [tensormill.Transform("delta-actions", {"mask": mask})] if mask else []
    recipe = tensormill.Recipe(preset="openpi", transforms=steps, shuffle=False)
    state = robot["observation.state"]
    chunks = robot["action"][padded_windows(robot.episode_ends, range(50))[0]]
    chunks = (chunks - state[:, None] * (mask or 0)).astype(float)
    mean, std, (low, high) = (
        chunks.mean((0, 1)),
        chunks.std((0, 1)),
        np.quantile(chunks, [0.01, 0.99], (0, 1)),
    )
    batch = epoch(tensormill.Loader(robot, recipe))
    assert_allclose(batch["action"], (chunks - mean) / (std + 1e-6), atol=1e-6)
    assert_array_equal(batch["img"], robot["img"], strict=True)

    file = tmp_path / "norm_stats.json"
    tensormill.export_statistics(robot, file, recipe=recipe)
    stored = json.loads(file.read_text())["norm_stats"]
    assert_allclose(
        [stored["actions"][key] for key in ("mean", "std", "q01", "q99")],
        [mean, std, low, high],
        1e-6,
    )
    padded = {field: {key: [*it, 0, 0] for key, it in own.items()} for field, own in stored.items()}
    edit_json(file, norm_stats=padded)
    batch = epoch(
        tensormill.Loader(robot, recipe, statistics=file, normalize="quantile", episodes=[0])
    )
    assert_allclose(batch["action"], (2 * (chunks - low) / (high - low + 1e-6) - 1)[:60], atol=1e-6)
    assert_array_equal(batch["observation.state"][:, 2], -1)


def test_lerobots_file_has_its_shapes_and_comes_back(robot, tmp_path):
    tensormill.export_statistics(robot, tmp_path / "stats.json")
    stored = json.loads((tmp_path / "stats.json").read_text())
    assert_allclose(
        stored["img"]["std"], robot["img"].std((0, 1, 2))[:, None, None] / 255, strict=True
    )
    assert_allclose(stored["action"]["q10"], np.quantile(robot["action"].astype(float), 0.1, 0))
    assert stored["action"]["count"] == [robot.frames]
    fitted = epoch(tensormill.Loader(robot, normalize="mean-std"))
    imported = epoch(
        tensormill.Loader(robot, normalize="mean-std", statistics=tmp_path / "stats.json")
    )
    for name in robot:
        assert_allclose(imported[name], fitted[name], atol=1e-6)


@pytest.mark.parametrize(
    "windows, mode, message",
    [
        (
            {"timestamp": 0},
            {"timestamp": "mean-std"},
            "field 'timestamp': it has no statistics here",
        ),
        ({"action": 0}, "quantile", "field 'action': it has no q01"),
    ],
)
def test_what_the_file_lacks_is_an_error(tmp_path, windows, mode, message):
    dataset = tensormill.open(write_lerobot(tmp_path / "d", episodes()))
    with pytest.raises(tensormill.DataError, match=message):
        tensormill.Loader(dataset, windows=windows, normalize=mode, statistics="stored")


def test_the_command_freezes_imported_statistics(tmp_path):
    root, file = write_lerobot(tmp_path / "d", episodes()), tmp_path / "norm_stats.json"
    report("stats", root, "--out", file, "--episodes=0:2")
    flags = ["--preset=openpi", "--statistics", file]
    expected = report("batches", root, "--preset=openpi", "--fit-episodes=0:2")["digest"]
    assert report("batches", root, *flags)["digest"] == expected
    report("freeze", root, *flags, "--out", tmp_path / "frozen")
    file.unlink()
    assert report("batches", root, "--recipe", tmp_path / "frozen")["digest"] == expected
