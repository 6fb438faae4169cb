"""HDF5 files as h5py, ManiSkill, Mobile ALOHA and robomimic write them."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensormill
from lerobot_support import found, places
from robots_support import command, encoded, epoch, motion, pictures, report, write_hdf5


def actions(length, seed=0):
    return motion(length, seed)["action"]


def test_maniskill_loses_its_final_observations(tmp_path):
    arrays, lengths = {}, {0: 12, 2: 9, 10: 15}
    for number, length in lengths.items():
        arrays[f"traj_{number}/actions"] = actions(length, number)
        arrays[f"traj_{number}/obs/agent/qpos"] = actions(length + 1, number + 50)
        arrays[f"traj_{number}/success"] = np.arange(length) > 7
    dataset = tensormill.open(write_hdf5(tmp_path / "trajectory.h5", arrays))
    assert list(dataset.episode_ends) == [12, 21, 36]
    for key in ("actions", "obs/agent/qpos", "success"):
        expected = [arrays[f"traj_{number}/{key}"][:n] for number, n in lengths.items()]
        assert_array_equal(dataset[key], np.concatenate(expected), strict=True)


@pytest.mark.parametrize("libver", ["earliest", "v110", "latest"])
@pytest.mark.parametrize("compression", [None, "gzip", "lzf"])
@pytest.mark.parametrize("maxshape", [(700, 3), (None, 3), (None, None)])
def test_every_layout_and_soft_links(tmp_path, libver, compression, maxshape):
    values = actions(700).round(1)
    options = {"compression": compression, "maxshape": maxshape, "chunks": (9, 2)}
    with h5py.File(tmp_path / "demos.hdf5", "w", libver=libver) as file:
        file.create_dataset("raw/a", data=values, shuffle=True, fletcher32=True, **options)
        for demo in range(11):
            file[f"data/demo_{demo}/actions"] = h5py.SoftLink("/raw/a")
            file[f"data/demo_{demo}/obs"] = h5py.SoftLink("/raw")
            file[f"data/demo_{demo}/up"] = h5py.SoftLink("/")
            file[f"data/demo_{demo}/gone"] = h5py.SoftLink("/nothing")
    dataset = tensormill.open(tmp_path / "demos.hdf5")
    assert set(dataset.fields) == {"actions", "obs/a"}
    assert_array_equal(dataset["obs/a"], np.tile(values, (11, 1)), strict=True)


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("maxshape", [(6, 8), (None, 8), (6, None), (60, 4)])
def test_room_for_wider_rows_never_gives_other_rows(tmp_path, libver, maxshape):
    values = np.arange(24.0).reshape(6, 4)
    with h5py.File(tmp_path / "demos.hdf5", "w", libver=libver) as file:
        file["data/demo_0/actions"] = values
        file.create_dataset("data/demo_1/actions", data=values, chunks=(2, 2), maxshape=maxshape)
    dataset = tensormill.open(tmp_path / "demos.hdf5")
    if (libver, maxshape) == ("latest", (6, 8)):
        with pytest.raises(tensormill.DataError, match=r"demo_1: its maxshape \[6, 8\]"):
            dataset["actions"]
    else:
        assert_array_equal(dataset["actions"], np.tile(values, (2, 1)))


@pytest.mark.parametrize("size", [512, 4096])
def test_a_file_that_starts_with_a_block_of_its_users(tmp_path, size):
    with h5py.File(tmp_path / "episode.hdf5", "w", userblock_size=size) as file:
        file.create_dataset("action", data=actions(20), compression="gzip")
    for path in tmp_path, tmp_path / "episode.hdf5":
        assert_array_equal(tensormill.open(path)["action"], actions(20))


def test_maniskill_with_an_action_for_each_of_two_robots(tmp_path):
    arrays = {f"traj_0/actions/panda-{robot}": actions(9, robot) for robot in range(2)}
    arrays["traj_0/obs"] = actions(10, 5)
    dataset = tensormill.open(write_hdf5(tmp_path / "trajectory.h5", arrays))
    assert_array_equal(dataset["actions/panda-1"], actions(9, 1))
    assert_array_equal(dataset["obs"], actions(10, 5)[:9])


def test_a_demo_in_another_file_is_not_passed_over(tmp_path):
    with h5py.File(tmp_path / "demos.hdf5", "w") as file:
        file["data/demo_0/actions"] = actions(9)
        file["data/demo_1"] = h5py.ExternalLink("more.hdf5", "/data/demo_0")
    with pytest.raises(tensormill.DataError, match=r"more\.hdf5"):
        tensormill.open(tmp_path / "demos.hdf5")


def test_rows_of_variable_length(tmp_path):
    with h5py.File(tmp_path / "episode.hdf5", "w") as file:
        file["action"] = values = actions(6)
        even = file.create_dataset("even", (6,), h5py.vlen_dtype("f4"))
        ragged = file.create_dataset("ragged", (6,), h5py.vlen_dtype("f4"))
        for frame, row in enumerate(values):
            even[frame], ragged[frame] = row, row[: 3 - frame // 4]
    dataset = tensormill.open(tmp_path / "episode.hdf5")
    assert_array_equal(dataset["even"], values, strict=True)
    with pytest.raises(tensormill.DataError, match="frame 4 has 2 values, and the first has 3"):
        dataset["ragged"]


@pytest.mark.parametrize("is_mobile", [True, False])
def test_only_mobile_alohas_jpegs_have_red_and_blue_swapped(tmp_path, is_mobile):
    seen = pictures(5)
    with h5py.File(tmp_path / "episode_0.hdf5", "w") as file:
        file["action"], file.attrs["compress"] = actions(5), is_mobile
        cells = file.create_dataset("observations/images/top", (5,), h5py.vlen_dtype("u1"))
        for frame, picture in enumerate(seen[..., ::-1] if is_mobile else seen):
            cells[frame] = np.frombuffer(encoded(picture.copy(), "JPEG"), "u1")
    ours = tensormill.open(tmp_path / "episode_0.hdf5")["observations/images/top"]
    assert_allclose(ours.astype(int), seen, atol=16)


def test_a_damaged_episodes_file_hides_nothing_in_the_others(tmp_path):
    episodes = [actions(40, seed) for seed in range(3)]
    episodes[2][7, 0] = np.inf
    for number, values in enumerate(episodes):
        write_hdf5(tmp_path / f"episode_{number}.hdf5", {"action": values})
    (file := tmp_path / "episode_1.hdf5").write_bytes(file.read_bytes()[:-100])
    faults = places(found(tmp_path, "unreadable", "non-finite", "short-episode"))
    assert faults == [("error", None, 1), ("error", "action", 2)]
    assert command("check", tmp_path).returncode == 1
    with pytest.raises(tensormill.DataError, match=r"episode_1\.hdf5: truncated"):
        tensormill.Loader(tensormill.open(tmp_path), windows={"action": range(8)})


def test_splits_are_chosen_by_name(tmp_path):
    arrays = {f"data/demo_{n}/actions": actions(10 + n, n) for n in range(12)}
    arrays["mask/valid"] = np.array(["demo_10", "demo_2"], "S")
    arrays["mask/20_percent"] = np.array(["demo_5"], "S")
    dataset = tensormill.open(path := write_hdf5(tmp_path / "demos.hdf5", arrays))
    options = {"fit_episodes": "20_percent", "normalize": "mean-std", "shuffle": False}
    loader = tensormill.Loader(dataset, episodes="valid, 0", **options)
    assert loader.episodes.tolist() == [0, 2, 10]
    mean, std = actions(15, 5).mean(0), actions(15, 5).std(0)
    assert_allclose(epoch(loader)["actions"][:10], (actions(10) - mean) / std, atol=1e-4)
    assert report("batches", path, "--episodes", "valid")["samples"] == 32
    with pytest.raises(tensormill.DataError, match=r"no split 'val'.*valid"):
        tensormill.Loader(dataset, episodes="val")
