"""LeRobot's and openpi's checkpoints, both ways."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import tensormill
from support import ROOT, from_environment, run
from tensormill import FrozenRecipe, Recipe, Transform

STATE, CAMERA = "observation.state", "observation.images.top"
RNG = np.random.default_rng(0)
GIVEN = {
    STATE: RNG.normal([1, -2, 3], [1, 2, 4], (40, 3)).astype(np.float32),
    "action": RNG.normal([0, 2, -1], [2, 1, 3], (40, 5, 3)).astype(np.float32),
    CAMERA: RNG.integers(0, 256, (40, 18, 24, 3), np.uint8),
}
RELATIVE = Transform("delta-actions", {"state": STATE, "mask": [True, False, True]})
THEIRS = {it: [it, False, {}] for it in ("MEAN_STD", "MIN_MAX", "QUANTILES", "QUANTILE10")}
THEIRS["relative"] = ["MEAN_STD", True, {CAMERA: "observation.images.base"}]
FLOATS = {"dtype": "float32", "channels": "first"}
OURS = {
    "preset": {"preset": "lerobot", "transforms": ["jitter"]},
    "own formulas": {"normalize": "min-max", "image": FLOATS, "transforms": [RELATIVE]},
    "openpi's formulas": {"preset": "openpi", "normalize": "quantile", "image": FLOATS},
    "Diffusion Policy's formulas": {"preset": "diffusion-policy"},
    "raw state": {"normalize": {"action": "mean-std"}, "image": FLOATS},
}


def frozen(**options):
    # The last dimension never moves, which each tool's formulas treat in their own way.
    state = GIVEN[STATE] * ([1, 1, 1] if "preset" in options else [1, 1, 0])
    arrays = GIVEN | {STATE: np.float32(state), "action": GIVEN["action"][:, 0]}
    windows = {STATE: 0, CAMERA: 0, "action": range(4)}
    return Recipe(**{"windows": windows} | options).freeze(tensormill.Dataset(arrays))


@pytest.fixture(scope="module")
def processed(tmp_path_factory):
    root = tmp_path_factory.mktemp("checkpoints")
    for name in THEIRS | OURS:
        (root / name).mkdir()
        np.savez(root / name / "in.npz", **GIVEN)
    for name, options in OURS.items():
        frozen(**options).export(root / name, "lerobot")
    (root / "cases.json").write_text(json.dumps(THEIRS))
    run(from_environment("TENSORMILL_LEROBOT"), Path(__file__).with_name("by_processors.py"), root)
    return root


def assert_agrees(recipe, folder):
    theirs, fed = dict(np.load(folder / "out.npz")), recipe.normalize(GIVEN)
    fed |= {"restored": recipe.denormalize({"action": fed["action"] / 2}, raw=GIVEN)["action"]}
    assert fed.keys() == theirs.keys()
    for name, values in theirs.items():
        np.testing.assert_allclose(fed[name], values, rtol=0, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("name", THEIRS)
def test_lerobots_checkpoint_gives_what_its_processors_give(processed, name):
    recipe = FrozenRecipe.from_checkpoint(processed / name)
    assert_agrees(FrozenRecipe.from_bytes(recipe.to_bytes()), processed / name)


@pytest.mark.parametrize("name", OURS)
def test_lerobots_processors_give_what_the_exported_recipe_gives(processed, name):
    assert_agrees(frozen(**OURS[name]), processed / name)
    assert_agrees(FrozenRecipe.from_checkpoint(processed / name), processed / name)


def edited(processed, folder, change, file="policy_preprocessor.json"):
    folder = shutil.copytree(processed / "relative", folder / "pretrained_model")
    written = json.loads((folder / file).read_text())
    change(written["steps"])
    (folder / file).write_text(json.dumps(written))
    return folder


def add_tokenizer(steps):
    steps.insert(2, {"registry_name": "tokenizer_processor", "config": {}})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (add_tokenizer, "step 'tokenizer_processor' changes values"),
        (lambda it: it.append({"class": "my.Step", "config": {}}), "step 'my.Step' changes"),
        (lambda it: it[2]["config"].update(float_dtype="bfloat16"), "floats to bfloat16"),
        (lambda it: it[-1]["config"].update(eps=1e-3), "eps = 1e-3"),
        (lambda it: it[-1]["config"].update(clip=True), "unknown field `clip`"),
        (lambda it: it[-1]["config"]["norm_map"].update(ACTION="MIN_MAX"), "does not undo"),
        (lambda it: it[-1].update(state_file="../other"), "outside the folder"),
        (lambda it: it[-1].update(state_file="in.npz"), "in.npz"),
        (lambda it: it.pop(3), "does not undo"),
        (lambda it: it.append(it.pop(3)), "out of the order"),
    ],
)
def test_a_step_that_is_not_reproduced_is_refused(processed, tmp_path, change, cause):
    edited(processed, tmp_path, change)
    with pytest.raises(tensormill.DataError, match=cause):
        FrozenRecipe.from_checkpoint(tmp_path)


def test_a_fine_tuned_policys_cameras_keep_their_size(processed, tmp_path):
    folder = edited(processed, tmp_path, lambda _: None)
    (folder / "config.json").write_text('{"pretrained_path": "lerobot/base"}')
    recipe = FrozenRecipe.from_bytes(FrozenRecipe.from_checkpoint(folder).to_bytes())
    theirs = np.load(folder / "out.npz")["observation.images.base"][0]
    for rows, columns in (2, 2), (1, 3), (1, 3), (1, 1):
        fed = recipe.normalize({CAMERA: np.tile(GIVEN[CAMERA][0], (rows, columns, 1))})
        assert np.allclose(*fed.values(), np.tile(theirs, (rows, columns)), rtol=0, atol=1e-5)


def test_an_export_loses_nothing_of_a_checkpoint(processed, tmp_path):
    folder, recipe = edited(processed, tmp_path / "a", add_tokenizer), frozen(preset="lerobot")
    with pytest.raises(tensormill.UsageError, match="would be lost.*tokenizer_processor"):
        recipe.export(folder, "lerobot")
    with pytest.raises(tensormill.UsageError, match="takes 'observation.images.base'"):
        recipe.export(edited(processed, tmp_path / "b", lambda _: None), "lerobot")
    folder = shutil.copytree(processed / "MIN_MAX", tmp_path / "c")
    old = {file.read_bytes() for file in folder.iterdir()}
    recipe.export(folder, "lerobot")
    assert old < {file.read_bytes() for file in folder.iterdir()}


CLIP = tensormill.Plugin(ROOT / "components/built/clip.wasm")


@pytest.mark.parametrize(
    ("tool", "options", "cause"),
    [
        ("lerobot", {"image": {"size": [9, 12]}}, "resized to 9 by 12"),
        ("lerobot", {"image": {"dtype": "uint8"}}, "not floats from 0 to 1"),
        ("lerobot", {"image": {"channels": "last"}}, "channels last"),
        ("lerobot", {"transforms": [Transform("random-crop", {"size": 9})]}, "'random-crop'"),
        ("lerobot", {"transforms": [Transform(CLIP, {"limit": 1})]}, "'clip'"),
        ("lerobot", {"transforms": ["normalize", RELATIVE]}, "after normalization"),
        ("lerobot", {"resident": "float16"}, "float16"),
        ("openpi", {"normalize": "min-max"}, "mode min-max"),
        ("openpi", {"normalize": {"action": "quantile"}}, "all must have"),
        ("openpi", {"image": {"size": [9, 12]}}, "224 by 224"),
        ("openpi", {"preset": "lerobot"}, "neither uint8 nor"),
    ],
)
def test_a_recipe_that_the_tool_cannot_express_is_refused(tmp_path, tool, options, cause):
    with pytest.raises(tensormill.UsageError, match=cause):
        frozen(**{"preset": tool} | options).export(tmp_path / "out", tool)
    assert not (tmp_path / "out").exists()


def by_openpi(values, measures, mode):
    own = {name: np.array(it or [])[: values.shape[-1]] for name, it in measures.items()}
    if mode == "mean-std":
        return (values - own["mean"]) / (own["std"] + 1e-6)
    return (values - own["q01"]) / (own["q99"] - own["q01"] + 1e-6) * 2 - 1


@pytest.mark.parametrize("mode", ["mean-std", "quantile"])
@pytest.mark.parametrize("preset", [{"preset": "openpi"}, {}])
def test_openpis_formulas_give_what_the_exported_recipe_gives(tmp_path, mode, preset):
    recipe = frozen(normalize=mode, transforms=[RELATIVE], image={"dtype": "uint8"}, **preset)
    recipe.export(tmp_path, "openpi")
    written = json.loads((tmp_path / "norm_stats.json").read_text())["norm_stats"]
    state, action = GIVEN[STATE], GIVEN["action"]
    theirs = {"state": state, "actions": action - state[:, None] * [1, 0, 1]}
    again = FrozenRecipe.from_checkpoint(tmp_path).normalize({"state": state, "actions": action})
    for name, own in ("state", STATE), ("actions", "action"):
        expected = by_openpi(theirs[name], written[name], mode)
        assert np.allclose(recipe.normalize(GIVEN)[own], expected, rtol=0, atol=1e-5)
        assert np.allclose(again[name], expected, rtol=0, atol=1e-5)


def test_openpis_file_is_found_and_its_padding_left_out(tmp_path):
    measures = {"mean": [1, 2, 3], "std": [2, 1, 4], "q01": [-3, 0, -7], "q99": [5, 4, 13]}
    padded = {name: it + [0] * 29 for name, it in measures.items()}
    (tmp_path / "assets/lab/cups").mkdir(parents=True)
    written = json.dumps({"norm_stats": {"state": padded, "actions": padded}})
    (tmp_path / "assets/lab/cups/norm_stats.json").write_text(written)
    with pytest.warns(tensormill.DataWarning, match="mean-std is taken"):
        recipes = {"mean-std": FrozenRecipe.from_checkpoint(tmp_path)}
    recipes["quantile"] = FrozenRecipe.from_checkpoint(tmp_path, normalize="quantile")
    for mode, recipe in recipes.items():
        fed = recipe.normalize({"state": GIVEN[STATE]})["state"]
        assert np.allclose(fed, by_openpi(GIVEN[STATE], measures, mode), rtol=0, atol=1e-5)
    with pytest.raises(tensormill.DataError, match="no folder with"):
        FrozenRecipe.from_checkpoint(Path(__file__).parent / "by_lerobot.py")
