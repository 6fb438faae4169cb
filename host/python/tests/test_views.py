"""Views, beside the same edits made to NumPy arrays."""

import pickle

import numpy as np
import pytest

import tensormill
from lerobot_support import TASKS, Recorded, found
from robots_support import (
    command,
    episodes,
    epoch,
    padded_windows,
    real,
    reference,
    report,
    write_lerobot,
)
from video_files import AV1, CAMERA, X264, write_dataset
from views_support import random_edits

STATE = "observation.state"


@pytest.fixture(scope="module", params=["v2.1", "v3.0"])
def recorded(request, tmp_path_factory):
    recording = Recorded(request.param)
    root = recording.save(tmp_path_factory.mktemp("recorded"))
    return tensormill.open(root), np.concatenate(recording.actions), root


@pytest.mark.parametrize("seed", range(12))
def test_windows_statistics_and_tasks_see_a_chain_of_edits(recorded, seed):
    dataset, actions, _ = recorded
    view, kept = random_edits(dataset, seed)
    view, rows = pickle.loads(pickle.dumps(view)), np.concatenate(kept)
    ends = np.cumsum([len(it) for it in kept])
    assert np.array_equal(view.episode_ends, ends)
    assert np.array_equal(view["action"], actions[rows])
    assert np.allclose(view.statistics("action").std, actions[rows].astype(float).std(0))

    options = {"windows": {"action": range(-2, 3), "task": 0}, "pad": "edge", "shuffle": False}
    batch, (frames, is_pad) = (
        epoch(tensormill.Loader(view, **options)),
        padded_windows(ends, range(-2, 3)),
    )
    assert np.array_equal(batch["action"], actions[rows][frames])
    assert np.array_equal(batch["action_is_pad"], is_pad)
    tasks = np.take(TASKS, np.searchsorted(dataset.episode_ends, rows, "right") % 2)
    assert list(batch["task"]) == list(tasks)
    assert [it for it in tensormill.check(view) if it.severity == "error"] == []

    by_recipe = tensormill.Loader(dataset, edits=view.edits, **options)
    assert tensormill.digest(by_recipe) == tensormill.digest(tensormill.Loader(view, **options))


@pytest.mark.parametrize("encoding", [AV1, X264], ids=["av1", "h264"])
def test_a_view_of_a_video_has_the_kept_frames(tmp_path, encoding):
    frames = write_dataset(tmp_path, encoding=encoding)
    view = tensormill.open(tmp_path).drop([0]).trim({0: (3, 9), 1: (-4, None)})
    rows = np.r_[14:20, 30:34]
    loader = tensormill.Loader(view, windows={CAMERA: 0, "index": 0}, batch_size=3)
    batch = epoch(loader)
    assert sorted(batch["index"]) == list(rows)
    assert np.array_equal(batch[CAMERA], tensormill.open(tmp_path)[CAMERA][batch["index"]])
    assert np.abs(batch[CAMERA] - frames[batch["index"]].astype(int)).mean() < 2


def test_stored_statistics_are_passed_on_only_while_they_hold(recorded):
    dataset, actions, _ = recorded
    renamed = dataset.rename({"action": "command"}).stored_statistics()
    assert np.allclose(renamed["command"]["mean"], actions.mean(0), atol=1e-6)
    assert "action" not in dataset.trim({0: (5, None)}).stored_statistics()
    assert "action" not in dataset.slice("action", "action", [1, 0, 2]).stored_statistics()


def test_trim_idle_cuts_what_check_finds(tmp_path):
    recording = episodes()
    recording[2]["action"][:25] = recording[2]["action"][25] + 0.5
    dataset = tensormill.open(write_lerobot(tmp_path, recording))
    assert [it.episode for it in found(dataset, "idle-start")] == [2]
    assert list(np.diff(dataset.trim_idle().episode_ends, prepend=0)) == [60, 67, 74 - 25, 81]
    assert found(dataset.trim_idle(), "idle-start") == []


def test_fields_are_sliced_and_joined_by_their_dimensions_names(tmp_path):
    recording = episodes(1)
    dataset = tensormill.open(write_lerobot(tmp_path, recording))
    view = dataset.slice("hand", "action", ["grip", 0]).join("both", ["hand", STATE])
    expected = np.c_[recording[0]["action"][:, [2, 0]], recording[0][STATE]]
    assert np.array_equal(view["both"], expected)
    assert view.names["both"] == ["grip", "pan", "pan", "lift", "grip"]
    assert "hand" not in view.without(["hand"]).fields


def test_modality_adds_the_slices_that_gr00t_takes():
    root = real("lerobot-v2.0-gr1")
    (fields, _), view = reference(root), tensormill.open(root).modality()
    assert np.array_equal(view["state.left_hand"], fields[STATE][:, 7:13])
    assert np.array_equal(view["action.waist"], fields["action"][:, 41:44])
    # This entry has an `original_key`.
    assert np.array_equal(view["state.left_arm"], fields["action"][:, :7])


def test_the_command_makes_a_recipes_edits(recorded, tmp_path):
    dataset, actions, root = recorded
    recipe = tmp_path / "clean.toml"
    edits = "[[edit]]\ndrop = [1]\n[[edit]]\ntrim = { 1 = [7, 20] }\n"
    recipe.write_text(f'normalize = "mean-std"\n{edits}[fields.action]\n')
    view = dataset.drop([1]).trim({1: (7, 20)})
    loader = tensormill.Loader(view, windows={"action": 0}, normalize="mean-std")
    expected = tensormill.digest(loader)
    assert report("batches", root, "--recipe", recipe)["digest"] == expected
    assert report("info", root, "--recipe", recipe)["frames"] == 30 + 13 + 30
    assert command("check", root, "--recipe", recipe).returncode == 0

    report("freeze", root, "--recipe", recipe, "--out", tmp_path / "clean.frozen")
    frozen = tensormill.FrozenRecipe.load(tmp_path / "clean.frozen")
    rows = np.r_[0:30, 81:94, 111:141]
    assert np.allclose(frozen.statistics("action").mean, actions[rows].mean(0), atol=1e-6)
    assert tensormill.digest(tensormill.Loader(dataset, frozen)) == expected


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda it: it.select([4]), "episode 4"),
        (lambda it: it.drop([0, 1]).drop([2]), "episode 2"),
        (lambda it: it.drop(range(4)), "no episode"),
        (lambda it: it.trim({0: (5, 31)}), "episode 0 has 30 frames"),
        (lambda it: it.trim({0: (5, 5)}), "episode 0 has 30 frames"),
        (lambda it: it.trim({0: 5}), "a start and a stop"),
        (lambda it: it.rename({"acton": "a"}), "action"),
        (lambda it: it.rename({"action": STATE}), STATE),
        (lambda it: it.slice("a", "action", [3]), "no dimension 3"),
        (lambda it: it.join("a", ["action", "index"]), "cannot be joined"),
        (lambda it: it.modality(), "modality.json"),
    ],
)
def test_an_edit_that_makes_no_sense_is_refused(recorded, edit, cause):
    with pytest.raises(tensormill.Error, match=cause):
        edit(recorded[0])


def test_a_frozen_recipe_does_not_rearrange_what_has_been_rearranged(tmp_path):
    dataset = tensormill.open(write_lerobot(tmp_path, episodes()))
    view = dataset.slice("action", "action", [2, 1, 0])
    options = {"windows": {"action": 0}, "normalize": "mean-std"}
    tensormill.Loader(dataset, edits=view.edits, **options).freeze().save(tmp_path / "frozen")
    frozen = tensormill.FrozenRecipe.load(tmp_path / "frozen")
    expected = tensormill.digest(tensormill.Loader(view, **options))
    assert tensormill.digest(tensormill.Loader(dataset, frozen)) == expected
    with pytest.raises(tensormill.UsageError, match="as it was before those edits"):
        tensormill.Loader(view, frozen)
