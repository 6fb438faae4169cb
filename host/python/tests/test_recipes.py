import hashlib
import pickle
import shutil
import tomllib
from types import MappingProxyType

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensormill
from support import ENDS, MISBEHAVING, WINDOWS, arrays, misbehaving
from tensormill import FrozenRecipe, Host, Loader, Plugin, Recipe, Transform, UsageError, digest

FILE = """
batch_size = 7
seed = 3
shuffle = false
drop_last = true
pad = "edge"
pad_before = 1
pad_after = 2
episodes = "0:8"
validation = 0.25
split_seed = 4
fit_episodes = [0, 2]
fields.state = { window = -1, normalize = "min-max", mask = "frame" }
fields.action = { window = "0:4" }
transform = [{ use = "noise", config = { fields = ["action"], std = 0.5 } }]
"""


def test_keywords_say_all_that_a_file_can(tmp_path, dataset):
    (tmp_path / "recipe.toml").write_text(FILE)
    plain = tomllib.loads(FILE)
    del plain["fields"], plain["transform"]
    recipe = Recipe(
        **plain,
        windows={"state": -1, "action": range(4)},
        normalize={"state": "min-max"},
        masks={"state": "frame"},
        transforms=[Transform("noise", {"fields": ["action"], "std": np.float32(0.5)})],
    )
    recipe.save(tmp_path / "saved.toml")
    for file in ("recipe.toml", "saved.toml"):
        assert Recipe.load(tmp_path / file).to_dict() == recipe.to_dict()
    assert digest(Loader(dataset, tmp_path / "recipe.toml")) == digest(Loader(dataset, recipe))
    assert len(next(iter(Loader(dataset, recipe, batch_size=5)))["state"]) == 5


@pytest.fixture(scope="module")
def frozen(dataset):
    recipe = Recipe(windows=WINDOWS, normalize={"state": "mean-std", "action": "min-max"})
    return recipe.freeze(dataset)


def test_a_frozen_recipe_gives_the_bits_of_training(tmp_path, dataset, frozen):
    frozen.save(tmp_path / "policy.frozen")
    batch = next(iter(Loader(dataset, frozen.replace())))
    states = arrays()["state"][batch["frame"]]
    for copy in Recipe.load(tmp_path / "policy.frozen"), pickle.loads(pickle.dumps(frozen)):
        assert_array_equal(copy.normalize({"state": states})["state"], batch["state"], strict=True)
        one = copy.normalize(MappingProxyType({"state": states[0].tolist()}))
        assert_array_equal(one["state"], batch["state"][0], strict=True)
        raw = copy.denormalize(batch)
        assert_allclose(raw["action"][:, 0], arrays()["action"][batch["frame"]], atol=1e-4)


def test_a_frozen_recipe_keeps_its_statistics_on_other_data(frozen):
    states = arrays()["state"]
    shifted = tensormill.Dataset({**arrays(), "state": states + 1}, ENDS)
    batch = next(iter(Loader(shifted, frozen, batch_size=9)))
    expected = (states[batch["frame"]] + 1 - states.mean(axis=0)) / states.std(axis=0)
    assert_allclose(batch["state"], expected, atol=1e-4)
    with pytest.raises(UsageError, match="normalize cannot be changed"):
        Loader(shifted, frozen, normalize="min-max")
    with pytest.raises(UsageError, match="resident cannot be changed"):
        Loader(shifted, frozen, resident="float16")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (np.zeros(3), "its field's name"),
        ({"stat": np.zeros(3)}, "did you mean 'state'"),
        ({"state": np.zeros(4)}, r"float32 \[4\]"),
        ({"state": None}, "not real numbers"),
        ({"frame": 0.5}, "cannot hold"),
    ],
)
def test_a_bad_observation_is_explained(frozen, fields, message):
    with pytest.raises(UsageError, match=message):
        frozen.normalize(fields)


def test_a_damaged_frozen_recipe_is_refused(frozen):
    with pytest.raises(tensormill.DataError, match="damaged"):
        FrozenRecipe.from_bytes(frozen.to_bytes()[:-30])


def test_a_plugin_is_found_by_object_name_or_path(dataset):
    plugin = pickle.loads(pickle.dumps(Plugin(MISBEHAVING)))
    assert plugin.sha256 == hashlib.sha256(MISBEHAVING.read_bytes()).hexdigest()
    assert plugin.interfaces == ["transform", "sampler"]
    for use, host in (plugin, None), ("misbehaving", Host(plugins=[plugin])), (MISBEHAVING, None):
        doubling = Transform(use, {"fault": "wrong-inverse"})
        batch = next(iter(Loader(dataset, transforms=[doubling], host=host)))
        assert_array_equal(batch["action"], 2 * arrays()["action"][batch["frame"]])
    with pytest.raises(tensormill.DataError, match="is pinned to"):
        Loader(dataset, transforms=[Transform(plugin, sha256="0" * 64)])


def test_a_pickled_loader_carries_its_plugins(tmp_path, dataset):
    path = shutil.copy(MISBEHAVING, tmp_path / "gone.wasm")
    loader = Loader(dataset, transforms=[Transform(path, {"fault": "wrong-inverse"})])
    path.unlink()
    assert digest(pickle.loads(pickle.dumps(loader))) == digest(loader)


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        ("out-of-bounds", tensormill.PluginError),
        ("panic", tensormill.PluginError),
        ("wrong-dtype", tensormill.PluginError),
        ("loop", tensormill.LimitError),
        ("refuse", tensormill.RefusedError),
    ],
)
def test_each_fault_has_its_exception(dataset, fault, error):
    loader = Loader(dataset, transforms=misbehaving(fault), host=Host(limits={"fuel": 1e7}))
    with pytest.raises(tensormill.Error, match="misbehaving") as caught:
        next(iter(loader))
    assert caught.type is error and "\x1b" not in str(caught.value)


def test_a_bad_host_or_plugin_is_refused_at_once():
    with pytest.raises(tensormill.PluginError, match="not WebAssembly"):
        Plugin(__file__)
    with pytest.raises(UsageError, match="did you mean 'time'"):
        Host(limits={"tim": 1})
    with pytest.raises(UsageError, match="did you mean 'sampler'"):
        Host(components={"sample": Plugin(MISBEHAVING)})
    with pytest.raises(UsageError, match="threads must be"):
        Host(threads=0)
