"""LeRobot datasets whose metadata does not describe their rows, or whose rows are out of order."""

import shutil

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import tensormill
from lerobot_support import Recorded, found, places
from robots_support import command, encoded, epoch

VERSIONS = pytest.mark.parametrize("version", ["v2.1", "v3.0"])


def assert_has_rows(root, recorded):
    dataset = tensormill.open(root)
    assert_array_equal(dataset["action"], np.concatenate(recorded.actions), strict=True)
    assert list(dataset.episode_ends) == list(np.cumsum([len(it) for it in recorded.actions]))
    second = tensormill.Loader(dataset, windows={"action": 0}, episodes=[1], shuffle=False)
    assert_array_equal(epoch(second)["action"], recorded.actions[1])


def complaints(root):
    return " / ".join(finding.message for finding in found(root, "metadata"))


@VERSIONS
def test_a_sound_dataset_has_no_fault(tmp_path, version):
    root = (recorded := Recorded(version)).save(tmp_path)
    assert_has_rows(root, recorded)
    assert found(root, "metadata", "unreadable", "stored-statistics", "stuck-state") == []


def test_files_with_gaps_in_their_numbers(tmp_path):
    recorded = Recorded(files=[1, 1, 4, 9])
    recorded.lists = [0, 3, 3, 7]
    assert_has_rows(recorded.save(tmp_path), recorded)
    assert complaints(tmp_path) == ""


@pytest.mark.parametrize("claims", [[0, 0, 1, 2], [7, 7, 7, 7], [3, 2, 1, 0], None])
def test_file_numbers_that_are_wrong_or_absent(tmp_path, claims):
    recorded = Recorded(lengths=[20] * 4, files=[0, 1, 2, 3])
    for episode, entry in enumerate(recorded.listed):
        del entry["data/file_index"]
        entry |= {"data/file_index": claims[episode]} if claims else {}
    assert_has_rows(recorded.save(tmp_path), recorded)
    assert "its rows are in data/chunk-000/file-00" in complaints(tmp_path)


@VERSIONS
@pytest.mark.parametrize(
    "template",
    [
        "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "data/{shard}/{name!s}.parquet",
    ],
)
def test_templates_with_other_placeholders(tmp_path, version, template):
    recorded = Recorded(version)
    recorded.info["data_path"] = template
    assert_has_rows(recorded.save(tmp_path), recorded)


@VERSIONS
@pytest.mark.parametrize("lengths", [(30, 0, 37, 30), (33, 41, 37, 30), (30, 44, 37, 99)])
def test_listed_lengths_that_are_wrong(tmp_path, version, lengths):
    recorded = Recorded(version)
    for entry, length in zip(recorded.listed, lengths, strict=True):
        entry["length"] = length
    assert_has_rows(recorded.save(tmp_path), recorded)
    assert "the list of episodes gives it" in complaints(tmp_path)


@VERSIONS
@pytest.mark.parametrize("group_rows", [7, 1000])
def test_shuffled_rows(tmp_path, version, group_rows):
    def shuffle(file, table):
        return table.take(np.random.default_rng(file).permutation(len(table)))

    recorded = Recorded(version)
    assert_has_rows(recorded.save(tmp_path, shuffle, row_group_size=group_rows), recorded)


def test_episodes_that_are_stored_out_of_order(tmp_path):
    recorded = Recorded(files=[2, 0, 1, 0])
    assert_has_rows(recorded.save(tmp_path), recorded)
    assert complaints(tmp_path) == ""


def test_an_episode_that_runs_on_into_the_next_file(tmp_path):
    recorded = Recorded(files=[0, 0, 1, 1])
    tail = {name: values[-9:] for name, values in recorded.rows[1].items()}
    recorded.rows[1] = {name: values[:-9] for name, values in recorded.rows[1].items()}
    recorded.rows.append(tail)
    recorded.files.append(1)
    assert_has_rows(recorded.save(tmp_path), recorded)


def test_v2_files_that_were_renamed_without_renumbering_their_rows(tmp_path):
    recorded = Recorded("v2.1")
    for rows in recorded.rows:
        rows["episode_index"] %= 2
    assert_has_rows(recorded.save(tmp_path), recorded)
    assert "where the list of episodes calls for 2" in complaints(tmp_path)


@VERSIONS
def test_an_episode_that_only_the_list_lacks_is_read(tmp_path, version):
    recorded = Recorded(version)
    recorded.listed.pop()
    assert_has_rows(recorded.save(tmp_path), recorded)
    assert "the list of episodes lacks it" in complaints(tmp_path)


@VERSIONS
def test_rows_of_a_recording_that_was_broken_off_are_not(tmp_path, version):
    recorded = Recorded(version)
    recorded.listed.pop()
    recorded.info |= {"total_episodes": 3, "total_frames": 111}
    recorded.actions.pop()
    assert_has_rows(recorded.save(tmp_path), recorded)
    assert complaints(tmp_path).startswith("no episode is listed for rows in 1 Parquet file")


def test_a_second_copy_of_rows_is_ambiguous(tmp_path):
    root = Recorded(files=[0, 0, 1, 1]).save(tmp_path)
    shutil.copy(root / "data/chunk-000/file-001.parquet", root / "data/chunk-000/file-002.parquet")
    with pytest.raises(tensormill.DataError, match=r"episode 2 are ambiguous.*001.*002"):
        tensormill.open(root)


@pytest.mark.parametrize(("episode", "number"), [(1, 0), (2, 0)])
def test_two_episodes_under_one_number_are_ambiguous(tmp_path, episode, number):
    recorded = Recorded()
    recorded.rows[episode]["episode_index"][:] = number
    with pytest.raises(tensormill.DataError, match="episode 0 are ambiguous"):
        tensormill.open(recorded.save(tmp_path))


@VERSIONS
@pytest.mark.parametrize("spoil", ["unlink", "touch"])
def test_a_partial_download_never_passes_for_a_whole_one(tmp_path, version, spoil):
    recorded = Recorded(version, files=[0, 1, 2, 3])
    recorded.rows[3]["action"][5, 1] = np.nan
    (file := recorded.save(tmp_path) / recorded.path(1)).unlink()
    if spoil == "touch":
        file.touch()
    dataset = tensormill.open(tmp_path)
    for read in (lambda: dataset["action"], lambda: tensormill.Loader(dataset)):
        with pytest.raises(tensormill.DataError, match=recorded.path(1)):
            read()
    others = tensormill.Loader(dataset, windows={"action": 0}, episodes=[0, 2], shuffle=False)
    assert_array_equal(epoch(others)["action"], np.concatenate(recorded.actions[::2]))
    faults = places(found(dataset, "unreadable", "non-finite"))
    assert faults == [("error", None, 1), ("error", "action", 3)]


def test_a_missing_list_of_episodes_is_named(tmp_path):
    recorded = Recorded()
    recorded.lists = [0, 1, 2, 2]
    (recorded.save(tmp_path) / "meta/episodes/chunk-000/file-001.parquet").unlink()
    with pytest.raises(tensormill.DataError, match=r"file-001\.parquet: the file is missing"):
        tensormill.open(tmp_path)


def test_a_download_without_its_last_files_is_not_taken_for_a_shorter_dataset(tmp_path):
    recorded = Recorded(files=[0, 0, 1, 1])
    recorded.lists, last_list = recorded.files, "meta/episodes/chunk-000/file-001.parquet"
    statistics = (recorded.save(tmp_path) / "meta/stats.json").read_bytes()
    for path in recorded.path(1), last_list:
        (tmp_path / path).unlink()
    dataset = tensormill.open(tmp_path)
    with pytest.raises(tensormill.DataError, match=f"{last_list}.* 2 of the 4 episodes"):
        tensormill.Loader(dataset, windows={"action": range(8)})
    others = tensormill.Loader(dataset, windows={"action": 0}, episodes=[0, 1], shuffle=False)
    assert_array_equal(epoch(others)["action"], np.concatenate(recorded.actions[:2]))
    assert "total_frames 141, and its files have 74" in complaints(tmp_path)
    assert command("check", tmp_path, "--correct-statistics").returncode != 0
    assert (tmp_path / "meta/stats.json").read_bytes() == statistics


@pytest.mark.parametrize("wide", [0, 2])
def test_a_column_of_two_types_has_the_declared_one(tmp_path, wide):
    recorded = Recorded("v2.1")
    recorded.rows[wide]["action"] = recorded.rows[wide]["action"].astype(np.float64)
    assert_has_rows(recorded.save(tmp_path), recorded)
    assert f"episode_00000{wide}.parquet has float64" in complaints(tmp_path)


def test_a_fraction_is_not_cut_to_the_declared_integer(tmp_path):
    recorded = Recorded("v2.1").add("n", "int64", [1], lambda at, n: np.full(n, [1, 2.5][at == 2]))
    with pytest.raises(tensormill.DataError, match=r"000002\.parquet: row 0 has 2\.5"):
        tensormill.open(recorded.save(tmp_path))["n"]


@pytest.mark.parametrize(("dtype", "unit"), [("u2", "mm"), ("f4", "mm"), ("f4", "m")])
def test_depth_as_tiff_comes_in_millimetres(tmp_path, dtype, unit):
    depths = np.random.default_rng(0).uniform(0, 4000, (4, 44, 5, 7)).astype(dtype)

    def cells(episode, length):
        return [{"bytes": encoded(it, "TIFF"), "path": ""} for it in depths[episode, :length]]

    info = {"is_depth_map": True, "depth_unit": unit}
    root = Recorded().add("depth", "image", [5, 7, 1], cells, info=info).save(tmp_path)
    expected = depths[1, ..., None] * (1000 if unit == "m" else 1)
    assert_array_equal(tensormill.open(root)["depth"][30:74], expected, strict=True)


def test_annotations_are_no_damage_and_text_can_be_asked_for(tmp_path):
    def said(episode, length):
        return [None, *(f"étape {episode}.{frame // 9}" for frame in range(1, length))]

    recorded = Recorded().add("subtask", "string", [1], said).add("zone", "string", [1], said)
    recorded.add("blob", "binary", [1], lambda _, n: [b"\0\1"] * n)
    event = pa.list_(pa.struct({"role": pa.string(), "content": pa.string()}))
    recorded.add("events", "language", [1], lambda _, n: pa.array([[]] * n, event))
    dataset = tensormill.open(recorded.save(tmp_path))
    assert found(dataset, "unreadable", "metadata") == []
    windows = {"action": 0, "subtask": 0, "zone": 1, "task": 0}
    loader = tensormill.Loader(dataset, windows=windows, episodes=[1], shuffle=False)
    (batch,) = loader
    assert batch["subtask"] == ["", *said(1, 44)[1:-1]]
    assert batch["zone"] == said(1, 44)[1:]
    assert batch["task"] == ["close it"] * 43
    assert loader.freeze().normalize(batch)["zone"] == batch["zone"]
    with pytest.raises(tensormill.DataError, match="language notes"):
        tensormill.Loader(dataset, windows={"events": 0})


def test_gaps_in_episode_numbers_and_foreign_tasks_are_found(tmp_path):
    recorded = Recorded()
    recorded.listed[3]["episode_index"] = recorded.rows[3]["episode_index"][:] = 5
    recorded.rows[1]["task_index"][10:] = 0
    findings = found(recorded.save(tmp_path), "metadata")
    assert places(findings) == [("error", None, 3), ("error", "task_index", 1)]
    assert "'open the drawer', and the episode's task is 'close it'" in findings[1].message
