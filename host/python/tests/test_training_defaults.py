"""Validation, presets, relative actions, exported statistics and frozen recipes, by default."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensormill
from lerobot_support import Recorded, measures
from robots_support import command, epoch, motion, pictures, write_hdf5
from tensormill import Loader, Recipe, Transform

STATE, CAMERA = "observation.state", "observation.images.top"
ORDERED = {"shuffle": False}


def robot(episodes=10, seed=0, **more):
    fields = {name: 40 + 9 * it for name, it in motion(20 * episodes, seed).items()}
    fields[CAMERA] = pictures(20 * episodes) // 2
    return tensormill.Dataset(fields | more, 20 * np.arange(1, episodes + 1))


def named(root, state, action=None, **info):
    recorded = Recorded()
    for name, names in (STATE, state), ("action", action or state):
        recorded.info["features"][name]["names"] = names
    recorded.info |= info
    return tensormill.open(recorded.save(root))


def relative(**config):
    return [Transform("delta-actions", config)]


def test_validation_runs_only_the_random_steps_that_ask():
    def held_out(*steps):
        windows = {STATE: 0, "action": 0, CAMERA: 0}
        options = {"validation": 0.2, "part": "validation"}
        return epoch(Loader(robot(), windows=windows, transforms=steps, **options))

    plain = held_out()
    noisy = held_out(
        Transform("noise", {"fields": [STATE]}),
        Transform("random-shift", {"fields": [CAMERA], "record": "shifts"}),
        Transform("noise", {"fields": ["action"]}, validation=True),
    )
    assert noisy.keys() == plain.keys()
    assert {name for name in plain if not np.array_equal(plain[name], noisy[name])} == {"action"}


def test_a_choice_of_episodes_moves_none_across_the_split():
    def side(part, episodes=None):
        return set(Loader(robot(30), validation=0.3, part=part, episodes=episodes).episodes)

    chosen = set(np.random.default_rng(0).choice(30, 17, replace=False))
    for part in "train", "validation":
        assert side(part, sorted(chosen)) == side(part) & chosen
    with pytest.raises(tensormill.UsageError, match="none of the chosen episodes is held out"):
        side("validation", sorted(side("train")))


@pytest.mark.parametrize("preset", ["lerobot", "openpi", "diffusion-policy"])
@pytest.mark.parametrize(
    "change",
    [
        {"normalize": {"action": "quantile"}},
        {"resident": {"action": "float16"}},
        {"windows": {"action": range(12)}},
    ],
)
def test_a_change_to_the_action_changes_nothing_else(preset, change):
    dataset = robot(**{"obs/force": motion(200, 5)["action"]})
    before, after = (Loader(dataset, preset=preset, **it).take([7]) for it in ({}, change))
    assert after.keys() == before.keys() >= {CAMERA, "obs/force"}
    assert after["action"].shape == ((1, 12, 3) if "windows" in change else before["action"].shape)
    for name in CAMERA, STATE, "obs/force":
        assert_array_equal(after[name], before[name])


@pytest.mark.parametrize("mode", ["quantile", "min-max"])
def test_another_mode_leaves_the_cameras_as_they_were(mode):
    before, after = (Loader(robot(), preset="lerobot", **it) for it in ({}, {"normalize": mode}))
    assert_array_equal(after.take([3])[CAMERA], before.take([3])[CAMERA])


def test_act_takes_the_environments_state_as_it_is():
    scene = 5 * motion(200, 3)["action"]
    loader = Loader(robot(**{"observation.environment_state": scene}), preset="lerobot", **ORDERED)
    assert_array_equal(epoch(loader)["observation.environment_state"], scene)


@pytest.mark.parametrize("reach", [0.5, 3.0])
def test_diffusion_policy_on_robomimic(tmp_path, reach):
    values, frames = motion(30, 0)["action"] * reach, pictures(30)
    arrays = {"actions": values, "obs/eef_quat": values / 4, "obs/eef_pos": values / 4}
    arrays |= {"obs/image": frames, "next_obs/image": frames, "next_obs/eef_pos": values}
    path = write_hdf5(tmp_path / "d.hdf5", {f"data/demo_0/{k}": v for k, v in arrays.items()})
    batch = Loader(tensormill.open(path), preset="diffusion-policy").take([1])
    scaled = 2 * (values - values.min(0)) / np.ptp(values, axis=0) - 1
    assert not any(name.startswith("next_obs") for name in batch)
    assert_array_equal(batch["obs/eef_quat"][0], values[:16] / 4)
    assert_allclose(batch["obs/eef_pos"][0], scaled[:16], atol=1e-6)
    assert_allclose(batch["actions"][0], (values if reach < 1 else scaled)[:16], atol=1e-6)


def test_indexes_and_timestamps_keep_their_values():
    counts = {name: np.arange(200) for name in ("frame_index", "subtask_index", "obs/timestamp")}
    others = {"finger_index": np.arange(200.0), "ticks": np.arange(200)}
    batch = epoch(Loader(robot(**counts, **others), normalize="min-max", **ORDERED))
    assert {name for name in counts | others if batch[name].max() == 199} == counts.keys()


@pytest.mark.parametrize(
    ("options", "present"),
    [({}, 1), ({"pad_before": 3}, 3), ({"windows": {STATE: range(3)}}, 2)],
)
def test_diffusion_policys_present_is_its_last_observed_step(options, present):
    options = options | {"preset": "diffusion-policy", "normalize": "none"}
    raw = Loader(robot(), **options).take([6])
    ours = Loader(robot(), transforms=relative(), **options).take([6])
    assert_array_equal(ours["action"], raw["action"] - raw[STATE][:, present])


def test_openpi_keeps_grippers_absolute(tmp_path):
    dataset = named(tmp_path / "a", ["pan", "left_Gripper.pos", "lift"])
    options = {"preset": "openpi", "normalize": "none"}
    raw = Loader(dataset, **options).take([6])
    ours = Loader(dataset, transforms=relative(), **options).take([6])
    assert_array_equal(ours["action"], raw["action"] - raw[STATE] * np.float32([1, 0, 1]))
    with pytest.raises(tensormill.UsageError, match=r"mask.*\[true, true, false\]"):
        Loader(named(tmp_path / "b", ["m0", "m1", "m2"]), transforms=relative(), **options)


def test_dimensions_with_other_names_are_not_subtracted(tmp_path):
    dataset = named(tmp_path, ["state.x", "elbow", "wrist"], ["action.x", "wrist", "elbow"])
    with pytest.raises(tensormill.UsageError, match="dimension 1 is 'wrist' .* and 'elbow'"):
        Loader(dataset, preset="lerobot", transforms=relative())
    for config in {"mask": [True]}, {"ignore_names": True}:
        assert len(Loader(dataset, preset="lerobot", transforms=relative(**config))) == 1


@pytest.mark.parametrize("file", ["stats.json", "norm_stats.json"])
@pytest.mark.parametrize("preset", ["lerobot", "openpi", "diffusion-policy", None])
def test_an_export_trains_as_its_recipe_did(tmp_path, file, preset):
    options = {"windows": {STATE: 0, "action": range(9)}, "normalize": "quantile"}
    steps = relative(state=STATE, mask=[True] * 2)
    recipe = Recipe(preset=preset, validation=0.3, transforms=steps, **options)
    trained, path = Loader(robot(), recipe), tmp_path / file
    sources = {"statistics": {STATE: path, "action": path}}
    for source, data in (recipe, robot()), (trained.freeze(), robot(4, seed=1)):
        tensormill.export_statistics(data, path, recipe=source)
        assert tensormill.digest(Loader(robot(), recipe, **sources)) == tensormill.digest(
            Loader(robot(), recipe)
        )
    tensormill.export_statistics(robot(), path, recipe=recipe.replace(transforms=[]))
    with pytest.raises(tensormill.UsageError, match="those of absolute actions"):
        Loader(robot(), recipe, **sources)


def test_the_command_exports_a_frozen_recipe(tmp_path):
    root = (recorded := Recorded()).save(tmp_path / "d")
    Recipe(preset="lerobot", episodes=[1]).freeze(tensormill.open(root)).save(tmp_path / "frozen")
    done = command("stats", root, "--recipe", tmp_path / "frozen", "--out", tmp_path / "s.json")
    assert done.returncode == 0, done.stderr
    for name, right in measures(recorded.actions[1]).items():
        assert_allclose(json.loads((tmp_path / "s.json").read_text())["action"][name], right)


@pytest.mark.parametrize(("rest", "is_padding"), [(0, True), (0.5, False)])
def test_further_dimensions_in_a_file_must_be_padding(tmp_path, rest, is_padding):
    entry = {"mean": [1, 2, 3, 0, rest], "std": [2, 2, 2, 0, rest]}
    (path := tmp_path / "norm_stats.json").write_text(
        json.dumps({"norm_stats": {"actions": entry}})
    )
    options = {"windows": {"action": 0}, "normalize": "mean-std", "statistics": path} | ORDERED
    if is_padding:
        expected = (robot()["action"] - [1, 2, 3]) / 2
        assert_allclose(epoch(Loader(robot(), **options))["action"], expected, rtol=1e-6)
    else:
        with pytest.raises(tensormill.DataError, match="has 5 values, and it has 3"):
            Loader(robot(), **options)


@pytest.mark.parametrize("jitter", [0, 2e-5])
def test_a_joint_that_stood_still_is_only_shifted(jitter):
    state = motion(200, 0)[STATE] * np.float32([1, 1, jitter]) + 1
    tiny = motion(200, 1)[STATE] * 2e-5
    loader = Loader(tensormill.Dataset({STATE: state, "tiny": tiny}), normalize="mean-std")
    moved = loader.freeze().normalize({STATE: [1, 1, 1.001]})[STATE]
    assert moved[2] == pytest.approx(0.001, abs=1e-5)
    assert_allclose(epoch(loader)["tiny"].std(0), 1, rtol=1e-3)


@pytest.mark.parametrize("mode", ["min-max", "quantile"])
def test_a_joint_that_only_jittered_is_not_stretched_to_a_range(mode):
    state = motion(200, 0)[STATE] * np.float32([1, 1, 1e-6]) + 1
    tiny = motion(200, 1)[STATE] * 2e-5
    loader = Loader(tensormill.Dataset({STATE: state, "tiny": tiny}), normalize=mode)
    moved = loader.freeze().normalize({STATE: [1, 1, 1.001]})[STATE]
    assert moved[2] == pytest.approx(0.001, abs=1e-5)
    assert_allclose(np.ptp(epoch(loader)["tiny"], 0), 2, rtol=0.1)


def test_pixels_of_another_range_are_never_cast():
    frames = pictures(20)

    def frozen(stored):
        return Loader(tensormill.Dataset({"img": stored}), normalize="mean-std").freeze()

    floats, to_one = frames.astype("f4"), frames.astype("f4") / 255
    for stored, given in (
        (to_one, frames),
        (frames, to_one.round()),
        (floats, to_one),
        (to_one, floats),
    ):
        with pytest.raises(tensormill.UsageError, match="255"):
            frozen(stored).normalize({"img": given[0]})
    for stored, given in (floats, frames), (frames, floats):
        ours, right = (frozen(stored).normalize({"img": it[0]})["img"] for it in (given, stored))
        assert_array_equal(ours, right)


def test_a_frozen_choice_of_episodes_holds_only_on_its_own_data():
    trained = Loader(robot(), episodes=range(8), validation=0.3)
    frozen = tensormill.FrozenRecipe.from_bytes(trained.freeze().to_bytes())
    assert_array_equal(Loader(robot(), frozen).episodes, trained.episodes)
    for other, count in (robot(seed=1), 10), (robot(3), 3):
        assert len(Loader(other, frozen).episodes) == count
    assert len(Loader(robot(12), frozen, episodes=range(8)).episodes) == 8


def test_frozen_windows_in_seconds_refuse_another_rate(tmp_path):
    slow, fast = (named(tmp_path / str(fps), None, fps=fps) for fps in (10, 30))
    frozen = Recipe(delta_timestamps={"action": [0, 0.1]}).freeze(slow)
    frozen = tensormill.FrozenRecipe.from_bytes(frozen.to_bytes())
    with pytest.raises(tensormill.UsageError, match=r"30 fps.* 10 fps"):
        Loader(fast, frozen)
    assert Loader(fast, frozen, fps=10).total_samples == Loader(slow, frozen).total_samples
    assert len(Loader(fast, Recipe(windows={"action": range(2)}).freeze(slow))) == 1
