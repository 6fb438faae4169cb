"""Steps on a program's own arrays, and what a packed transform may return."""

import hashlib
import pickle
import subprocess

import numpy as np
import pytest

import tensormill as tm
from plugins_support import CLIP, PACKED
from support import from_environment

ACTION = {"action": np.zeros((3, 2), np.float32)}


@pytest.mark.parametrize("samples", [0, 1, 5, 3000])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_step_maps_any_batch_and_undoes_it(samples, dtype):
    rng, mask = np.random.default_rng(0), np.arange(13) % 7 != 6
    batch = {
        "state": rng.random((samples, 13), dtype),
        "action": rng.random((samples, 16, 14), dtype),
    }
    step = pickle.loads(pickle.dumps(tm.Step("delta-actions", {"mask": mask}, timed=["action"])))
    origin = np.pad(batch["state"] * mask, ((0, 0), (0, 1)))[:, None]
    moved = step.forward(batch)
    np.testing.assert_array_equal(moved["action"], batch["action"] - origin, strict=True)
    np.testing.assert_array_equal(step.inverse(moved)["action"], moved["action"] + origin)


def test_a_step_follows_its_batches_shapes_and_leaves_them_alone():
    step = tm.Step(CLIP, {"limit": 1})
    for shape in (2, 3), (4, 5), (2, 3):
        action = np.full(shape, 7, np.float32)
        result = step.forward({"action": action, "note": ["é"] * shape[0]})
        assert result["action"].tolist() == np.ones(shape).tolist() and action.min() == 7
        assert result["note"] == ["é"] * shape[0]


def test_a_random_step_needs_a_seed_and_follows_it():
    step, batch = tm.Step("noise", {"std": 1}), {"state": np.zeros((2, 4000))}
    with pytest.raises(tm.UsageError, match="give each call a seed"):
        step.forward(batch)
    first, again, other = (step.forward(batch, seed=seed)["state"] for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).all() and (first[0] != first[1]).all()
    assert first.std() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("plugin", "options", "batch", "message"),
    [
        ("normalize", {}, ACTION, "needs statistics of 'action'"),
        (CLIP, {}, ACTION | {"state": np.zeros(4)}, "the same samples on its first axis"),
        (CLIP, {"timed": ["acton"]}, ACTION, "did you mean 'action'"),
        (CLIP, {"ragged": ["x"]}, ACTION | {"x": [[1], [[2]], [3]]}, "differ only on their first"),
        (CLIP, {}, {}, "no fields"),
    ],
)
def test_a_bad_batch_is_refused(plugin, options, batch, message):
    with pytest.raises(tm.UsageError, match=message):
        tm.Step(plugin, **options).forward(batch)


def test_text_and_ragged_fields_leave_a_step(dataset):
    batch = next(iter(tm.Loader(dataset, transforms=[PACKED], batch_size=2)))
    assert batch["text"] == ["é", "é"] and batch["flag"].tolist() == [True, True]
    assert (batch["ids"].tolist(), batch["ids_lengths"].tolist()) == ([[7, 0]] * 2, [1, 1])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("not-utf8", "a text is not UTF-8"),
        ("long-text", "a text has 64,001 bytes"),
        ("long-row", "a length is 3, outside 0 to 2"),
        ("huge-lengths", "outside 0 to 2"),
        ("few-lengths", "its lengths do not suit 3 rows"),
        ("no-lengths", "its lengths do not suit 3 rows"),
        ("few-bytes", "it has 0 bytes, and not 3"),
        ("not-bool", "neither 0 nor 1"),
        ("few-fields", "it returned 2 fields, not 3"),
        ("timed-text", "that its layout rules out"),
        ("own-lengths", "clashes with a ragged field's lengths"),
    ],
)
def test_a_wrong_result_breaks_the_contract(fault, message):
    with pytest.raises(tm.PluginError, match=f"broke its contract: .*{message}"):
        tm.Step(PACKED, {"fault": fault}).forward(ACTION)


@pytest.mark.parametrize(
    "command", ["batches d.npz --recipe recipe.toml", f"eval {PACKED} --suite suite.toml"]
)
def test_a_strangers_file_gives_a_plugin_only_what_it_pins(tmp_path, command):
    np.savez(tmp_path / "d.npz", **ACTION)
    (tmp_path / "secret").write_text("hush")

    def said(pin):
        config = f'config = {{ key = {{ file = "secret"{pin} }} }}'
        (tmp_path / "recipe.toml").write_text(f'[[transform]]\nuse = "{PACKED}"\n{config}')
        (tmp_path / "suite.toml").write_text(f"[[case]]\n{config}")
        words = [from_environment("TENSORMILL_COMMAND"), *command.split()]
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=False)
        return done.stdout + done.stderr

    right = hashlib.sha256(b"hush").hexdigest()
    for pin, message in (
        ("", "only if it is pinned"),
        (f', sha256 = "{"0" * 64}"', "SHA-256 that it is"),
    ):
        refusal = said(pin)
        assert message in refusal and "hush" not in refusal and right not in refusal
    assert "hush" in said(f', sha256 = "{right}"')


def test_torchs_bfloat16_passes_and_a_lone_text_is_named():
    import torch

    given = {"action": np.float32([[3]]), "other": torch.tensor([[1.5, -3]]).bfloat16().T.T}
    step = tm.Step(CLIP, {"limit": 1})
    other = step.forward(given)["other"]
    assert other.dtype.name == "bfloat16" and other.tolist() == [[1.5, -3]]
    with pytest.raises(tm.UsageError, match="is one str"):
        step.forward(given | {"task": "ab"})
