"""LeRobot and HDF5 against pyarrow and h5py."""

import io
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import tensormill
from robots_support import (
    JOINTS,
    command,
    edit_json,
    encoded,
    episodes,
    epoch,
    motion,
    padded_windows,
    pictures,
    real,
    reference,
    report,
    write_hdf5,
    write_lerobot,
)

REAL = ["lerobot-v2.1-g1", "lerobot-v3.0-so101", "robomimic-layout.hdf5", "robosuite-wipe.hdf5"]


@pytest.mark.parametrize("name", [*REAL, "pusht_cchi_v7_replay.zarr"])
def test_real_data_gives_the_reference_frames_through_every_front(name, tmp_path):
    fields, ends = reference(real(name))
    dataset, info = tensormill.open(real(name)), report("info", real(name))
    assert (info["frames"], info["episodes"]) == (ends[-1], len(ends))
    assert_array_equal(dataset.episode_ends, ends)
    videos = [name for name, field in info["fields"].items() if "codec" in field]
    assert sorted(info["fields"]) == sorted([*fields, *videos]) == list(dataset)

    fields = {key: values[:] for key, values in fields.items() if key != "img"}
    statistics = report("stats", real(name), *(f"--field={key}" for key in fields))["fields"]
    windows = [f"--window={key}=-1:3" for key in fields]
    report(
        "batches", real(name), *windows, "--pad=edge", "--no-shuffle", "--out", tmp_path / "b.npz"
    )
    batches, (frames, is_pad) = np.load(tmp_path / "b.npz"), padded_windows(ends, range(-1, 3))
    for key, values in fields.items():
        assert_array_equal(dataset[key], values, strict=True)
        assert_array_equal(batches[key], values[frames], strict=True)
        assert_array_equal(batches[f"{key}_is_pad"], is_pad)
        assert_allclose(statistics[key]["std"], values.astype(float).std(0), 1e-9, 1e-12)
        assert_allclose(
            statistics[key]["q99"], np.quantile(values.astype(float), 0.99, 0), 1e-9, 1e-12
        )
    assert not [it for it in tensormill.check(dataset) if it.code in ("unreadable", "non-finite")]


def test_real_data_brings_names_rate_and_tasks_and_needs_no_videos():
    g1, so101 = map(tensormill.open, map(real, REAL[:2]))
    assert (g1.fps, so101.fps) == (30, 30)
    assert (g1.names["action"][3], so101.names["action"][5]) == ("kLeftElbow", "gripper.pos")
    assert g1.tasks[99] == [g1.task_texts[0]] and "yellow bottle" in g1.task_texts[0]
    assert so101.tasks[3] == [so101.task_texts[0]] and "orange cube" in so101.task_texts[0]
    with pytest.raises(tensormill.DataError, match="file-000.mp4: the file is missing"):
        tensormill.Loader(so101, windows={"observation.images.top": 0})
    assert command("batches", real(REAL[1]), "--strict").returncode == 0


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "zstd", "row_group_size": 7},
        {"compression": "gzip", "use_dictionary": False, "data_page_version": "2.0"},
        {"compression": "lz4", "data_page_size": 64, "write_batch_size": 8},
    ],
)
def test_every_kind_of_parquet_column_is_read(tmp_path, options):
    rng, written = np.random.default_rng(0), episodes()
    kinds = ["bool", "int8", "uint8", "int16", "uint32", "uint64", "float16", "float64"]
    for episode in written:
        length = len(episode["action"])
        episode |= {kind: (rng.random((length, 2)) * 100).astype(kind) for kind in kinds}
        episode |= {"grid": rng.random((length, 2, 400)), "done": rng.random(length) < 0.5}
        episode |= {"none": np.zeros((length, 0), np.float32), "text": ["words"] * length}
    dataset = tensormill.open(write_lerobot(tmp_path / "d", written, **options))
    for name in written[0].keys() - {"text"}:
        expected = np.concatenate([episode[name] for episode in written])
        assert_array_equal(dataset[name], expected, strict=True)
    assert (dataset.names["action"], dataset.tasks[3]) == (JOINTS, ["task 1"])
    loader = tensormill.Loader(
        dataset, windows={"grid": 0}, shuffle_block=5, host=tensormill.Host(memory_bytes=10**6)
    )
    assert_array_equal(np.sort(epoch(loader)["grid"], 0), np.sort(dataset["grid"], 0))
    with pytest.raises(tensormill.DataError, match="holds text"):
        dataset["text"]


def test_png_and_jpeg_cells_decode_as_pillow_has_them(tmp_path):
    written = [motion(20, 0), motion(30, 1)]
    for seed, episode in enumerate(written):
        rgb = pictures(len(episode["action"]), seed)
        episode["png"] = [encoded(frame, "PNG") for frame in rgb]
        episode["depth"] = [encoded(frame[..., 0].astype(np.uint16) * 200, "PNG") for frame in rgb]
        episode["jpeg"] = [encoded(frame, "JPEG") for frame in rgb]
    dataset = tensormill.open(write_lerobot(tmp_path / "d", written))

    def by_pillow(name):
        return np.array([Image.open(io.BytesIO(it)) for episode in written for it in episode[name]])

    assert_array_equal(dataset["png"], by_pillow("png"), strict=True)
    assert_array_equal(dataset["depth"], by_pillow("depth")[..., None], strict=True)
    assert_allclose(dataset["jpeg"].astype(int), by_pillow("jpeg"), atol=4)


def test_windows_in_seconds_are_those_in_frames(tmp_path):
    dataset = tensormill.open(write_lerobot(tmp_path / "d", episodes()))
    expected = tensormill.digest(tensormill.Loader(dataset, windows={"action": range(-1, 2)}))
    for options in [
        {"windows": {"action": "-0.1:0.2s"}},
        {"delta_timestamps": {"action": [-0.1, 0, 0.1]}},
        {"delta_timestamps": {"action": [-0.02, 0, 0.02]}, "fps": 50},
    ]:
        assert tensormill.digest(tensormill.Loader(dataset, **options)) == expected
    with pytest.raises(tensormill.DataError, match=r"0\.15 s lies between two frames at 10 fps"):
        tensormill.Loader(dataset, delta_timestamps={"action": [0.15]})


@pytest.mark.parametrize(
    "options", [{}, {"compression": "gzip", "shuffle": True}, {"compression": "lzf"}]
)
def test_demos_sort_by_number_and_bring_their_splits(tmp_path, options):
    arrays = {"mask/valid": np.array([b"demo_10", b"demo_2"])}
    for number in range(12):
        frames = np.full(3 + number, number)
        members = {"actions": frames[:, None].astype(">f4"), "dones": frames > 5}
        members |= {"obs/empty": np.zeros((len(frames), 0)), "obs/image": pictures(len(frames))}
        arrays |= {f"data/demo_{number}/{key}": values for key, values in members.items()}
    settings = {"data": {"env_args": json.dumps({"env_kwargs": {"control_freq": 20}})}}
    dataset = tensormill.open(write_hdf5(tmp_path / "demos", arrays, settings, **options))
    numbers = np.repeat(np.arange(12), np.arange(3, 15))
    assert_array_equal(dataset["actions"], numbers[:, None].astype(np.float32), strict=True)
    assert_array_equal(dataset["dones"], numbers > 5, strict=True)
    assert_array_equal(dataset["obs/image"][-14:], pictures(14))
    assert (dataset.fps, dataset.splits) == (20, {"valid": [2, 10]})
    batch = next(iter(tensormill.Loader(dataset, normalize="mean-std")))
    assert batch["obs/empty"].shape == (len(numbers), 0)
    assert report("stats", tmp_path / "demos")["fields"]["obs/empty"]["mean"] == []


def test_a_folder_of_aloha_episodes_with_raw_and_compressed_cameras(tmp_path):
    for number in (10, 9, 1):
        cells = [encoded(frame[..., ::-1].copy(), "JPEG") for frame in pictures(number, number)]
        width = max(map(len, cells)) + number
        arrays = {
            "action": np.full((number, 14), number, np.float32),
            "observations/qpos": np.zeros((number, 14)),
            "observations/images/top": pictures(number, number),
            "observations/images/wrist": [
                np.frombuffer(it.ljust(width, b"\0"), "u1") for it in cells
            ],
            "compress_len": np.zeros((1, number)),
        }
        write_hdf5(tmp_path / f"episode_{number}.hdf5", arrays)
    dataset, info = tensormill.open(tmp_path), report("info", tmp_path, "--strict")
    assert (info["format"], dataset.episode_ends.tolist()) == ("aloha", [1, 10, 20])
    expected = np.concatenate([pictures(number, number) for number in (1, 9, 10)])
    assert_array_equal(dataset["observations/images/top"], expected)
    assert np.abs(dataset["observations/images/wrist"].astype(int) - expected).mean() < 3
    assert tensormill.open(tmp_path / "episode_9.hdf5").frames == 9


def test_a_demo_that_lacks_a_key_hinders_only_that_field(tmp_path):
    arrays = {f"data/demo_{number}/actions": np.ones((4, 2)) for number in range(3)}
    path = write_hdf5(tmp_path / "d.hdf5", arrays | {"data/demo_0/obs/x": np.ones(4)})
    assert tensormill.open(path)["actions"].shape == (12, 2)
    done = command("batches", path, "--window=obs/x=0")
    assert (done.returncode, done.stderr) == (2, f"error: {path}: field 'obs/x': demo_1 lacks it\n")


LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"


def info(**changes):
    return lambda root: edit_json(root / "meta/info.json", **changes)


def rewrite(path, change):
    return lambda root: (root / path).write_bytes(change((root / path).read_bytes()))


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda root: (root / "data/02.parquet").unlink(), "data/02.parquet: the file is missing"),
        (lambda root: (root / "data/00.parquet").unlink(), "data/00.parquet: the file is missing"),
        (rewrite("data/01.parquet", lambda _: LFS.encode()), "data/01.parquet: it is a Git LFS"),
        (rewrite("data/01.parquet", lambda it: it[:-30]), "data/01.parquet: truncated or damaged"),
        (rewrite("meta/info.json", lambda _: LFS.encode()), "meta/info.json: it is a Git LFS"),
        (rewrite("meta/episodes.jsonl", lambda it: it[:-9]), "episodes.jsonl: line 4: broken JSON"),
        (info(codebase_version="v4.0"), "meta/info.json: it is a LeRobot dataset of version v4.0"),
        (info(data_path="../{episode_index}.parquet"), "leaves the dataset's folder"),
        (info(data_path="/{episode_index}.parquet"), "leaves the dataset's folder"),
        (info(storage_format="lance"), "its storage_format is lance"),
    ],
)
def test_damage_is_named_with_its_file(tmp_path, damage, message):
    damage(write_lerobot(tmp_path / "d", episodes()))
    done = command("batches", tmp_path / "d", "--window=action=0")
    assert done.returncode == 2 and message in done.stderr, done.stderr


def test_a_damaged_episode_can_be_left_out(tmp_path):
    written = episodes()
    (write_lerobot(tmp_path / "d", written) / "data/01.parquet").unlink()
    options = {"windows": {"action": 0}, "episodes": [0, 2], "shuffle": False}
    batch = epoch(tensormill.Loader(tensormill.open(tmp_path / "d"), **options))
    assert_array_equal(batch["action"], np.r_[written[0]["action"], written[2]["action"]])


def test_flipped_bytes_give_frames_or_an_error(tmp_path):
    written = [motion(9, 0) | {"png": [encoded(frame, "PNG") for frame in pictures(9)]}]
    root = write_lerobot(tmp_path / "d", written, compression="none")
    demos = write_hdf5(
        tmp_path / "d.hdf5", {"data/demo_0/actions": np.ones((9, 2))}, compression="gzip"
    )
    rng, refused = np.random.default_rng(0), 0
    for path, file in [(root, root / "data/00.parquet"), (demos, demos)]:
        whole = file.read_bytes()
        for at in rng.integers(len(whole), size=400):
            file.write_bytes(whole[:at] + rng.bytes(1) + whole[at + 1 :])
            try:
                dataset = tensormill.open(path)
                [dataset[name] for name in dataset]
            except tensormill.Error:
                refused += 1
    assert refused > 20
