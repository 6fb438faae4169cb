"""Saved datasets, as LeRobot, pyarrow and FFmpeg read them."""

import json
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tensormill
from lerobot_support import Recorded
from robots_support import command, pictures, real, reference, report, write_hdf5
from support import from_environment, run
from video_files import AV1, CAMERA, X264, by_ffmpeg, packets, video_of, write_dataset
from views_support import random_edits

pytestmark = pytest.mark.filterwarnings("ignore:.*so it is left out")
EGO = "observation.images.ego_view"
SEEDS = range(4)
REAL = {
    "gr1": ("lerobot-v2.0-gr1", {}),
    "cr5": ("lerobot-v2.1-cr5-a", {}),
    "so101": ("lerobot-v3.0-so101", {}),
    "robomimic": ("robomimic-layout.hdf5", {"fps": 20, "task": "lift"}),
    "pusht": ("pusht_cchi_v7_replay.zarr", {"fps": 10, "task": "push"}),
    "embedded": ("pusht_cchi_v7_replay.zarr", {"fps": 10, "task": "push", "pictures": "embed"}),
}


def read_by_lerobot(folder):
    script, offline = Path(__file__).with_name("by_lerobot.py"), {"HF_HUB_OFFLINE": "1"}
    environment = os.environ | offline | {"HF_HOME": str(folder / "hub")}
    run(from_environment("TENSORMILL_LEROBOT"), script, "read_saved", folder, env=environment)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """For each case, its source, the frames that were kept, its folder and what LeRobot has read."""
    folder, cases = tmp_path_factory.mktemp("saved"), {}
    for name, (file, options) in REAL.items():
        dataset = tensormill.open(real(file))
        ends, view = (
            dataset.episode_ends,
            dataset.select([1, 3]).trim({0: (51, 74), 1: (-21, None)}),
        )
        view.save(folder / name, **options)
        cases[name] = real(file), [ends[0] + np.arange(51, 74), np.arange(ends[3] - 21, ends[3])]
    for codec, encoding in ("av1", AV1), ("h264", X264 | {"options": {"g": "5", "bf": "2"}}):
        source = tmp_path_factory.mktemp(codec)
        write_dataset(source, (11, 24, 9, 17, 13), encoding)
        for seed in SEEDS:
            view, kept = random_edits(tensormill.open(source), seed)
            view.save(folder / f"{codec}-{seed}")
            cases[f"{codec}-{seed}"] = source, kept
    read_by_lerobot(folder)
    return {
        name: (*case, folder / name, np.load(folder / f"{name}.npz"))
        for name, case in cases.items()
    }


def assert_is_numbered_anew(read, kept):
    lengths = [len(rows) for rows in kept]
    assert np.array_equal(read["index"], np.arange(sum(lengths)))
    assert np.array_equal(read["episode_index"], np.arange(len(kept)).repeat(lengths))
    assert np.array_equal(read["frame_index"], np.concatenate([np.arange(it) for it in lengths]))


def assert_has_no_errors(folder):
    assert [it for it in tensormill.check(tensormill.open(folder)) if it.severity == "error"] == []


@pytest.mark.parametrize("name", REAL)
def test_lerobot_reads_the_kept_rows_with_exact_statistics(saved, name):
    source, kept, folder, read = saved[name]
    field = "actions" if name == "robomimic" else "action"
    if name == "so101":
        table = pq.read_table(next(source.glob("data/*/*.parquet")))
        actions = np.stack(table[field].to_numpy())
    else:
        actions = reference(source)[0][field][:]
    expected = actions[np.concatenate(kept)]
    assert np.array_equal(np.float32(read[field]), np.float32(expected))
    assert_is_numbered_anew(read, kept)
    dataset = tensormill.open(source)
    tasks = [REAL[name][1].get("task") or dataset.tasks[at][0] for at in (1, 3)]
    assert list(read["task"][[0, -1]]) == tasks

    stored, values = (
        json.loads((folder / "meta/stats.json").read_text())[field],
        np.float64(expected),
    )
    assert np.allclose(stored["std"], values.std(0), atol=1e-6)
    assert np.allclose(stored["q01"], np.quantile(values, 0.01, axis=0), atol=1e-6)
    assert_has_no_errors(folder)


@pytest.mark.parametrize(("name", "camera"), [("gr1", EGO), ("cr5", CAMERA)])
def test_real_videos_are_copied_without_loss(saved, name, camera):
    source, _, _, read = saved[name]
    videos = sorted(source.glob(f"videos/*/{camera}/*.mp4"))
    expected = np.concatenate([by_ffmpeg(videos[1])[51:74], by_ffmpeg(videos[3])[-21:]])
    assert np.array_equal(read[camera], expected)


def test_pictures_are_encoded_or_embedded_without_loss(saved):
    source, kept, _, encoded = saved["pusht"]
    expected = np.concatenate([reference(source)[0]["img"][it[0] : it[-1] + 1] for it in kept])
    assert np.array_equal(saved["embedded"][3]["img"], expected)
    assert np.abs(encoded["img"] - expected).mean() < 2
    # Each frame is nearer to its own picture than to one further on.
    assert (
        np.abs(encoded["img"][:-3] - expected[3:]).mean() > np.abs(encoded["img"] - expected).mean()
    )


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("codec", ["av1", "h264"])
def test_lerobot_reads_the_frames_that_random_edits_keep(saved, codec, seed):
    source, kept, folder, read = saved[f"{codec}-{seed}"]
    rows, frames = np.concatenate(kept), [by_ffmpeg(video_of(source, at)) for at in range(5)]
    assert np.array_equal(read[CAMERA], np.concatenate(frames)[rows])
    assert np.array_equal(read["action"], rows * 0.5)
    assert list(read["task"]) == [["stack the cups", "把杯子叠起来"][it // 7 % 2] for it in rows]
    assert_is_numbered_anew(read, kept)
    assert np.array_equal(tensormill.open(folder)[CAMERA], tensormill.open(source)[CAMERA][rows])
    assert_has_no_errors(folder)
    # Only the rest of a group of pictures is carried along.
    carried = sum(len(packets(it)) for it in folder.glob("videos/**/*.mp4")) - len(rows)
    assert carried <= len(kept) * {"av1": 1, "h264": 6}[codec]


def test_a_cameras_statistics_are_exact_unless_the_stored_ones_are_kept(tmp_path):
    def stored(folder):
        return json.loads((tmp_path / folder / "meta/stats.json").read_text())["top"]

    write_dataset(tmp_path / "source")
    source = tensormill.open(tmp_path / "source").rename({CAMERA: "top"})
    source.save(tmp_path / "exact")
    levels = source["top"].reshape(-1, 3) / 255
    assert np.allclose(np.ravel(stored("exact")["std"]), levels.std(0))
    assert np.allclose(np.ravel(stored("exact")["q10"]), np.quantile(levels, 0.1, axis=0))

    listed = tmp_path / "exact/meta/episodes/chunk-000/file-000.parquet"
    rows = pq.read_table(listed).to_pylist()
    rows[0]["stats/top/max"] = rows[2]["stats/top/min"] = [[[1.0]], [[0.0]], [[1.0]]]
    pq.write_table(pa.Table.from_pylist(rows), listed)
    view = tensormill.open(tmp_path / "exact").drop([1]).trim({1: (2, None)})
    view.save(tmp_path / "kept", keep_camera_statistics=True)
    levels = view["top"].reshape(-1, 3) / 255
    assert np.allclose(np.ravel(stored("kept")["std"]), levels.std(0))
    assert np.allclose(np.ravel(stored("kept")["min"]), levels.min(0))
    assert stored("kept")["max"][0] == [[1.0]] != [[levels[:, 0].max()]]


def test_datasets_merge_if_their_features_agree(tmp_path):
    roots, recipe = [real(f"lerobot-v2.1-cr5-{name}") for name in "ab"], tmp_path / "numbers.toml"
    recipe.write_text(f'edit = [{{ without = ["{CAMERA}"] }}]')
    out = "--recipe", recipe, "--out", tmp_path / "all"
    assert report("convert", *roots, *out)["frames"] == 530 + 1133
    fields, ends = reference(tmp_path / "all")
    assert np.array_equal(
        fields["action"], np.concatenate([reference(it)[0]["action"] for it in roots])
    )
    merged = tensormill.open(tmp_path / "all")
    texts = [merged.task_texts[it] for it in fields["task_index"][ends - 1]]
    assert texts == ["grasp_cube"] * 5 + ["put the banana on the plate"] * 5

    done = command("convert", roots[0], real("lerobot-v2.1-g1"), "--out", tmp_path / "other")
    assert done.returncode == 2
    assert sorted(it.name for it in tmp_path.iterdir()) == ["all", "numbers.toml"]


def test_features_that_disagree_are_named(tmp_path):
    dataset = tensormill.open(Recorded().save(tmp_path / "source"))
    with pytest.raises(tensormill.UsageError, match=r"cannot be merged .* field 'action' is"):
        tensormill.Mix([dataset, dataset.slice("action", "action", [0, 1])]).save(tmp_path / "out")


def test_nothing_is_written_into_a_source_or_over_content(tmp_path):
    source = Recorded().save(tmp_path / "source")
    (tmp_path / "link").symlink_to(source)
    (tmp_path / "full").mkdir()
    (tmp_path / "full/notes.txt").write_text("mine")
    before, view = sorted(tmp_path.rglob("*")), tensormill.open(source).drop([0])
    for target in "source", "source/clean", "link/clean", "new/../source/clean", "full":
        with pytest.raises(
            tensormill.Error, match=r"lies in the dataset|no empty folder|missing folder"
        ):
            view.save(tmp_path / target)
    assert sorted(tmp_path.rglob("*")) == before
    (tmp_path / "empty").mkdir()
    view.save(tmp_path / "empty")
    assert tensormill.open(tmp_path / "empty").frames == 111


def converting(source, out, **options):
    program = from_environment("TENSORMILL_COMMAND")
    arguments = [program, "convert", source, "--fps", "10", "--out", out]
    return subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, **options)


def test_a_full_disk_leaves_nothing(tmp_path):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    process = converting(real("lerobot-v2.1-cr5-a"), tmp_path / "out", preexec_fn=limit_files)
    assert "File too large" in process.communicate()[1]
    assert (process.returncode, list(tmp_path.iterdir())) == (2, [])


def test_a_kill_leaves_nothing_that_opens(tmp_path):
    with converting(real("pusht_cchi_v7_replay.zarr"), tmp_path / "out") as process:
        while len(list(tmp_path.rglob("*.mp4"))) < 3:
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    assert not (tmp_path / "out").exists()
    assert not list(tmp_path.rglob("info.json"))


def test_a_camera_with_its_channels_first_is_saved_as_lerobot_has_it(tmp_path):
    arrays = {"action": np.arange(9.0), "image": np.moveaxis(pictures(9), -1, 1)}
    dataset = tensormill.open(write_hdf5(tmp_path / "episode.hdf5", arrays))
    dataset.save(tmp_path / "out", fps=5, pictures="embed")
    assert np.array_equal(tensormill.open(tmp_path / "out")["image"], pictures(9))


def test_a_renamed_annotation_still_names_its_text(tmp_path):
    old, dataset = "annotation.human.action.task_description", tensormill.open(real(REAL["gr1"][0]))
    view = dataset.select([3, 4]).trim({0: (0, 2), 1: (0, 2)}).rename({old: "language"})
    view.save(tmp_path / "out")
    saved = tensormill.open(tmp_path / "out")
    texts = [[it.task_texts[at] for at in it["language"]] for it in (saved, view)]
    assert texts[0] == texts[1]


def test_a_field_with_no_finite_value_is_reported(tmp_path):
    with pytest.warns(tensormill.DataWarning, match="no finite value"):
        tensormill.Dataset({"action": [1.0, 2.0], "x": [np.nan] * 2}).save(tmp_path / "out", fps=10)


def test_a_recordings_own_times_are_kept_and_no_rate_is_made_up(tmp_path):
    dataset = tensormill.Dataset({"action": [1.0, 2.0], "timestamp": [5.0, 9.0]})
    with pytest.raises(tensormill.UsageError, match="has no frame rate"):
        dataset.save(tmp_path / "out")
    dataset.save(tmp_path / "out", fps=2)
    saved = tensormill.open(tmp_path / "out")
    assert [saved[it].tolist() for it in ("original.timestamp", "timestamp")] == [[5, 9], [0, 0.5]]
