"""Each fault is planted in a clean dataset, and must be the only thing found."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose

import tensormill
from robots_support import (
    JOINTS,
    command,
    edit_json,
    encoded,
    episodes,
    epoch,
    motion,
    real,
    reference,
    report,
    writable_copy,
    write_hdf5,
    write_lerobot,
)

STATE = "observation.state"


def found(root):
    findings = tensormill.check(tensormill.open(root))
    return [(it.severity, it.code, it.field, it.episode, it.frame) for it in findings]


def put(field, frames, value, dimension=slice(None)):
    def plant(written):
        values = written[2][field]
        values[frames, dimension] = (
            values[value.at, dimension] if isinstance(value, Like) else value
        )

    return plant


class Like:
    def __init__(self, at):
        self.at = at


def constant(written):
    for episode in written:
        episode[STATE][:, 1] = 0.1


def narrow(written):
    for episode in written:
        episode[STATE][:, 1] = 1.56913 + episode[STATE][:, 1] * 0.00049
    written[2][STATE][0, 1] = 0


def late(written):
    for episode in written:
        episode["timestamp"] = np.arange(len(episode["action"]), dtype=np.float32) / 10
    written[2]["timestamp"][31:] += 0.2


def fast(written):
    for episode in written:
        episode["timestamp"] = np.arange(len(episode["action"])) / 15


def column(name, value):
    return lambda written: written[2].update({name: np.full(len(written[2]["action"]), value)})


def misnumbered(written):
    written[2]["frame_index"] = np.r_[:40, :34]


@pytest.mark.parametrize(
    "plant, expected",
    [
        (lambda _: None, None),
        (put(STATE, 5, np.nan, 1), ("error", "non-finite", STATE, 2, 5)),
        (constant, ("warning", "constant-dimension", STATE, None, None)),
        (narrow, ("error", "narrow-range", STATE, 2, 0)),
        (put("action", slice(50, None), Like(50)), ("warning", "frozen-action", "action", 2, 50)),
        (put("action", slice(15), Like(15)), ("warning", "idle-start", "action", 2, 0)),
        (put(STATE, 20, 3, 1), ("warning", "joint-jump", STATE, 2, 20)),
        (late, ("error", "timestamp-gap", "timestamp", 2, 31)),
        (misnumbered, ("error", "metadata", "frame_index", 2, 40)),
        (column("episode_index", 1), ("error", "metadata", "episode_index", 2, 0)),
        (fast, ("error", "metadata", "timestamp", None, None)),
        (lambda it: it.append(motion(4, 9)), ("warning", "short-episode", None, 4, 0)),
        (lambda it: it.append(it[1]), ("warning", "duplicate-episode", None, 4, 0)),
    ],
)
def test_a_fault_in_the_frames_is_found_at_its_place(tmp_path, plant, expected):
    written = episodes()
    plant(written)
    findings = found(write_lerobot(tmp_path / "d", written))
    if plant is narrow:
        findings.remove(("warning", "joint-jump", STATE, 2, 1))
    assert findings == ([expected] if expected else [])


def reorder(root):
    features = json.loads((root / "meta/info.json").read_text())["features"]
    features["action"]["names"] = JOINTS[::-1]
    edit_json(root / "meta/info.json", features=features)


def misstate(root):
    action = json.loads((root / "meta/stats.json").read_text())["action"]
    action["std"][1] *= 1.02
    edit_json(root / "meta/stats.json", action=action)


@pytest.mark.parametrize(
    "plant, code, field",
    [
        (reorder, "names-disagree", "action"),
        (misstate, "stored-statistics", "action"),
        (lambda root: edit_json(root / "meta/info.json", total_frames=9), "metadata", None),
        (lambda root: (root / "data/03.parquet").unlink(), "unreadable", None),
    ],
)
def test_a_fault_in_the_files_is_an_error_in_json_and_junit(tmp_path, plant, code, field):
    plant(write_lerobot(tmp_path / "<d>", episodes()))
    done = command("check", tmp_path / "<d>", "--json", "--junit", tmp_path / "junit.xml")
    [finding] = json.loads(done.stdout)["findings"]
    assert (done.returncode, finding["code"], finding["field"]) == (1, code, field)
    [failed] = ElementTree.parse(tmp_path / "junit.xml").findall(".//testcase[failure]")
    assert failed.get("name") == code and finding["message"] in failed[0].text


def test_an_absent_chunk_is_found_at_its_first_frame(tmp_path):
    group = zarr.open_group(tmp_path / "d.zarr", mode="w")
    group.create_array("points", data=np.random.default_rng(0).random((90, 2)), chunks=(20, 2))
    group.create_array("episode_ends", data=np.array([30, 90]))
    (tmp_path / "d.zarr/points/c/2/0").unlink()
    assert found(tmp_path / "d.zarr") == [("error", "absent-chunks", "points", 1, 10)]
    assert command("check", tmp_path / "d.zarr", "--allow=absent-chunks").returncode == 0


def test_demos_are_named_and_held_against_their_attributes(tmp_path):
    arrays = {f"data/demo_{number}/actions": motion(60, number)["action"] for number in (3, 7)}
    arrays["mask/train"] = np.array([b"demo_3", b"demo_77"])
    path = write_hdf5(tmp_path / "d.hdf5", arrays, {"data/demo_7": {"num_samples": 61}})
    assert [(it.episode_name, it.message) for it in tensormill.check(tensormill.open(path))] == [
        (None, "mask/train lists demo_77, which does not exist"),
        ("demo_7", "its num_samples is 61, and it has 60 frames"),
    ]


def test_corrected_statistics_of_depths_keep_their_units(tmp_path):
    written, rng = episodes(), np.random.default_rng(0)
    for episode in written:
        depths = rng.integers(500, 4000, (len(episode["action"]), 16, 24), np.uint16)
        episode |= {
            "metres": depths[..., None] / 1000,
            "png": [encoded(it, "PNG") for it in depths],
        }
    tensormill.correct_statistics(write_lerobot(tmp_path / "d", written))
    assert "stored-statistics" not in {code for _, code, *_ in found(tmp_path / "d")}
    options = {"windows": {"metres": 0, "png": 0}, "images": {"png": {"dtype": "float32"}}}
    dataset = tensormill.open(tmp_path / "d")
    loader = tensormill.Loader(dataset, normalize="mean-std", statistics="stored", **options)
    for values in epoch(loader).values():
        assert_allclose([values.mean(), values.std()], [0, 1], atol=1e-4)


def test_a_preset_takes_depth_images_as_they_are(tmp_path):
    written = episodes()
    for episode in written:
        depths = np.random.default_rng(0).integers(500, 4000, (len(episode["action"]), 16, 24))
        episode["depth"] = [encoded(it, "PNG") for it in np.uint16(depths)]
    dataset = tensormill.open(write_lerobot(tmp_path / "d", written))
    fed = epoch(tensormill.Loader(dataset, preset="lerobot", shuffle=False))["depth"]
    stored = np.moveaxis(dataset["depth"], -1, 1)
    assert_allclose(fed, (stored - stored.mean()) / stored.std(), atol=1e-4)


def test_real_data_push_t_has_no_error(pusht):
    assert {finding["severity"] for finding in report("check", pusht)["findings"]} <= {"warning"}


def test_real_data_wrong_quantiles_are_found_and_corrected_only_on_request(tmp_path):
    root = writable_copy(real("lerobot-v3.0-so101"), tmp_path / "d")
    old = (root / "meta/stats.json").read_bytes()
    done = command("check", root, "--json")
    errors = [it for it in json.loads(done.stdout)["findings"] if it["severity"] == "error"]
    assert {(it["code"], it["field"]) for it in errors} == {
        ("stored-statistics", name) for name in ("action", STATE)
    }
    assert all(", q" in it["message"] for it in errors)
    assert done.returncode == 1 and (root / "meta/stats.json").read_bytes() == old

    for _ in range(2):
        findings = report("check", root, "--correct-statistics")["findings"]
    assert "stored-statistics" not in {finding["code"] for finding in findings}
    assert (root / "meta/stats.json.bak").read_bytes() == old
    new, camera = json.loads((root / "meta/stats.json").read_text()), "observation.images.top"
    assert_allclose(
        new["action"]["q01"], np.quantile(reference(root)[0]["action"].astype(float), 0.01, 0)
    )
    assert new[camera] == json.loads(old)[camera]


def test_real_data_statistics_by_episode_are_pooled_and_corrected(tmp_path):
    root = writable_copy(real("lerobot-v2.1-g1"), tmp_path / "d")
    action = reference(root)[0]["action"].astype(float)
    assert_allclose(
        tensormill.open(root).stored_statistics()["action"]["std"], action.std(0), 1e-4, 1e-5
    )
    file = root / "meta/episodes_stats.jsonl"
    lines = [json.loads(line) for line in file.read_text().splitlines()]
    right = lines[7]["stats"]["action"]["max"]
    lines[7]["stats"]["action"]["max"] = [99] * 26
    file.write_text("\n".join(map(json.dumps, lines)))
    assert ("error", "stored-statistics", "action", None, None) in found(root)
    assert tensormill.correct_statistics(root) == root / "meta/episodes_stats.jsonl.bak"
    assert json.loads(file.read_text().splitlines()[7])["stats"]["action"]["max"] == right
    assert "stored-statistics" not in {code for _, code, *_ in found(root)}
