"""Checking and correcting the statistics that a LeRobot dataset stores."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import tensormill
from lerobot_support import MOMENTS, Recorded, found, measures, places
from robots_support import epoch
from video_files import CAMERA, write_dataset

CODE = "stored-statistics"


def assert_measures(entry, values):
    for name, right in measures(values).items():
        assert_allclose(entry[name], right, atol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "shape"), [("uint8", (5, 4, 3)), ("uint8", (3, 4, 6)), ("float32", (2, 5))]
)
def test_all_axes_but_the_last_are_pooled_in_stored_units(tmp_path, dtype, shape):
    pads = np.random.default_rng(0).integers(0, 256, (4, 30, *shape)).astype(dtype)
    recorded = Recorded(lengths=[30] * 4).add("pad", dtype, shape, lambda at, _: pads[at])
    every = np.concatenate(pads)
    recorded.statistics["pad"] = measures(every)
    assert found(recorded.save(tmp_path / "right"), CODE) == []
    recorded.statistics["pad"]["mean"][-1] += 9
    root = recorded.save(tmp_path / "wrong")
    assert places(found(root, CODE)) == [("error", "pad", None)]
    tensormill.correct_statistics(root)
    entry = json.loads((root / "meta/stats.json").read_text())["pad"]
    assert_measures(entry, every)
    assert_allclose(entry["q90"], np.quantile(every.reshape(-1, shape[-1]), 0.9, axis=0))


def test_pooled_statistics_normalize_a_feature_of_two_axes(tmp_path):
    pads = np.random.default_rng(0).normal(5, 3, (4, 30, 2, 5)).astype("f4")
    recorded = Recorded(lengths=[30] * 4).add("pad", "float32", (2, 5), lambda at, _: pads[at])
    own = recorded.statistics["pad"] = measures(np.concatenate(pads))
    options = {"normalize": "mean-std", "statistics": "stored", "shuffle": False}
    dataset = tensormill.open(recorded.save(tmp_path))
    ours = epoch(tensormill.Loader(dataset, windows={"pad": 0}, **options))["pad"]
    assert_allclose(ours, (np.concatenate(pads) - own["mean"]) / own["std"], atol=1e-6)


def test_a_second_file_beside_a_v21_dataset_keeps_what_is_not_ours(tmp_path):
    root = (recorded := Recorded("v2.1")).save(tmp_path)
    notes = {"__fingerprints__": {"action": "9c"}, "version": 2, "other": {"mean": [1]}}
    action = recorded.statistics["action"] | {"std": [9, 9, 9], "by": "a script"}
    (file := root / "meta/stats.json").write_text(json.dumps(notes | {"action": action}))
    assert places(found(root, CODE)) == [("error", "action", None)]
    tensormill.correct_statistics(root)
    written = json.loads(file.read_text())
    assert_measures(written["action"], np.concatenate(recorded.actions))
    assert written["action"]["by"] == "a script"
    assert notes.items() <= written.items()
    assert json.loads((root / "meta/stats.json.bak").read_text())["action"] == action
    assert found(root, CODE) == []


def test_those_of_single_episodes_in_v3(tmp_path):
    recorded = Recorded()
    recorded.lists = [0, 0, 1, 1]
    recorded.episode_statistics[2]["action"]["max"][1] = 7.0
    recorded.episode_statistics[3]["action"]["std"] = [1.0]
    root = recorded.save(tmp_path)
    assert places(found(root, CODE)) == [("warning", "action", 2)]
    file = root / "meta/episodes/chunk-000/file-001.parquet"
    before = pq.read_table(file)
    tensormill.correct_statistics(root)
    after = pq.read_table(file)
    assert after.schema == before.schema
    kept = [name for name in before.column_names if not name.startswith("stats/")]
    assert after.select(kept) == before.select(kept)
    for row, actions in zip(after.to_pylist(), recorded.actions[2:], strict=True):
        assert_measures({it: row[f"stats/action/{it}"] for it in (*MOMENTS, "count")}, actions)
    assert found(root, CODE) == []


def test_those_of_a_video(tmp_path):
    frames = write_dataset(tmp_path)
    own = measures(frames / 255)
    file = tmp_path / "meta/stats.json"
    file.write_text(json.dumps({CAMERA: own}))
    assert [it for it in found(tmp_path, CODE) if it.field == CAMERA] == []
    file.write_text(json.dumps({CAMERA: own | {"std": [0, 0, 0]}}))
    assert ("error", CAMERA, None) in places(found(tmp_path, CODE))
    tensormill.correct_statistics(tmp_path)
    written = json.loads(file.read_text())[CAMERA]
    assert np.shape(written["std"]) == (3, 1, 1)
    assert_allclose(np.ravel(written["std"]), own["std"], atol=0.01)
