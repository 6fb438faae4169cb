"""Cameras and tasks in batches: what presets take, and what changes no bit."""

import multiprocessing
import pickle

import numpy as np
import pytest
import torch

import tensormill
from robots_support import command, real, report
from video_files import AV1, CAMERA, X264, video_of, write_dataset
from video_support import in_order, loader_of

WRIST = "observation.images.wrist"
TASKS = ["stack the cups", "把杯子叠起来"]
GROUPS_OF_5 = X264 | {"options": {"x264-params": "keyint=5:min-keyint=5:scenecut=0"}}
ENDS = np.array([11, 25, 34])


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    root = tmp_path_factory.mktemp("cameras")
    return root, write_dataset(root, encoding=GROUPS_OF_5, cameras=(CAMERA, WRIST))


def test_the_preset_gives_a_real_datasets_camera_and_task():
    dataset = tensormill.open(real("lerobot-v2.1-cr5-a"))
    batch = next(iter(tensormill.Loader(dataset, preset="lerobot", batch_size=16)))
    assert (batch[CAMERA].dtype, batch[CAMERA].shape) == (np.float32, (16, 3, 480, 640))
    assert batch["task"] == ["grasp_cube"] * 16


def test_which_fields_come(made):
    def fields(**options):
        loader = tensormill.Loader(tensormill.open(made[0]), **options)
        assert set(next(iter(loader))) == set(loader.fields)
        return {name for name in loader.fields if not name.endswith("_is_pad")}

    plain, by_preset = {"action", "index", "task_index", "timestamp"}, {"action", "task"}
    assert fields() == plain
    assert fields(cameras=[WRIST]) == plain | {WRIST}
    assert fields(windows={"task": 0}) == {"task"}
    assert fields(preset="lerobot") == by_preset | {CAMERA, WRIST}
    assert fields(preset="lerobot", windows={"action": range(3)}) == by_preset | {CAMERA, WRIST}
    assert fields(preset="lerobot", normalize="quantile") == by_preset | {CAMERA, WRIST}
    assert fields(preset="openpi", cameras=[WRIST]) == by_preset | {WRIST}
    assert fields(preset="lerobot", cameras=[]) == by_preset


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"cameras": ["observation.images.tip"]}, f"no such camera; did you mean '{CAMERA}'"),
        ({"cameras": ["action"]}, "no such camera"),
        ({"cameras": CAMERA}, "must be a list of names"),
        ({"image": {"size": [8, 8]}}, "the batch has no camera"),
        ({"images": {CAMERA: {"size": [8, 8]}}}, "is not in the batch"),
        ({"cameras": [CAMERA], "image": {"fit": "pad"}}, "fit needs a size"),
        ({"cameras": [CAMERA], "image": {"size": [0, 8]}}, "is empty"),
        ({"cameras": [CAMERA], "image": {"size": [2**40, 2**40]}}, "a frame would have over"),
        ({"cameras": [CAMERA], "image": {"size": [8, 4], "channels": "first"}}, "must be over 4"),
        ({"windows": {"task": range(2)}}, "'task' is text"),
    ],
)
def test_mistakes_are_refused(made, options, said):
    with pytest.raises(tensormill.Error, match=said):
        tensormill.Loader(tensormill.open(made[0]), **options)


def test_the_presets_values_and_each_cameras_own_form(made):
    root, frames = made
    options = {"windows": {"index": 0}, "images": {WRIST: {"size": [8, 12]}}}
    batch = next(iter(loader_of(root, preset="lerobot", **options)))
    expected = (frames[batch["index"]] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    np.testing.assert_allclose(batch[CAMERA], expected.transpose(0, 3, 1, 2), atol=1e-5)
    fields = loader_of(root, preset="diffusion-policy", image={"size": [6, 9]}, **options).fields
    assert (fields[CAMERA].shape, fields[WRIST].shape) == ((16, 3, 6, 9), (16, 3, 8, 12))


def test_openpis_floats_run_from_minus_one_to_one(made):
    batches = loader_of(made[0], preset="openpi", image={"dtype": "float32"})
    np.testing.assert_allclose(in_order(batches), made[1] / 127.5 - 1, atol=1e-5)


def test_an_override_changes_only_its_own_part_of_the_form(made, tmp_path):
    file = tmp_path / "recipe.toml"
    file.write_text(
        "preset = 'lerobot'\nimage = { size = [9, 9], fit = 'pad', dtype = 'uint8' }\n"
        f"images.'{WRIST}'.size = [7, 7]"
    )
    dataset, whole = tensormill.open(made[0]), {"size": [12, 12], "fit": "pad", "dtype": "uint8"}
    expected = tensormill.digest(
        tensormill.Loader(dataset, preset="lerobot", cameras=[CAMERA], image=whole)
    )
    assert (
        tensormill.digest(
            tensormill.Loader(dataset, file, cameras=[CAMERA], image={"size": [12, 12]})
        )
        == expected
    )
    for flags in ["--recipe", file], ["--preset=lerobot", "--image=pad", "--image=uint8"]:
        assert (
            report("batches", made[0], *flags, "--image=12x12", "--cameras", CAMERA)["digest"]
            == expected
        )


def test_windows_and_their_padding_stay_in_the_episode(made):
    root, frames = made
    offsets = np.array([-6, -1, 0, 2])
    for batch in loader_of(root, windows={CAMERA: offsets, "index": 0, "task": 0}, pad="edge"):
        episode = np.searchsorted(ENDS, batch["index"], "right")[:, None]
        wanted = batch["index"][:, None] + offsets
        rows = wanted.clip(np.r_[0, ENDS][episode], ENDS[episode] - 1)
        assert np.array_equal(batch[CAMERA], frames[rows])
        assert np.array_equal(batch[f"{CAMERA}_is_pad"], rows != wanted)
        assert batch["task"] == [TASKS[index // 7 % 2] for index in batch["index"]]


@pytest.mark.parametrize("order", [{}, {"shuffle": False}, {"shuffle_pool": 2}])
@pytest.mark.parametrize(
    "form", [{"image": {"dtype": "uint8"}}, {"image": {"size": [20, 20]}, "resident": "float16"}]
)
def test_threads_budgets_and_caches_change_no_bit(made, tmp_path, order, form):
    seen = set()
    for settings in [
        {"threads": 1},
        {"threads": 4},
        {"threads": 3, "memory_bytes": 0},
        {"threads": 3, "memory_bytes": 400_000},
        {"threads": 2, "frame_cache": tmp_path},
        {"threads": 2, "frame_cache": tmp_path},
    ]:
        loader = loader_of(
            made[0], preset="lerobot", host=tensormill.Host(**settings), **order, **form
        )
        first = tensormill.digest(loader)
        seen.add((first, tensormill.digest(loader), loader.state_dict()["fingerprint"]))
    assert len(seen) == 1


def test_the_command_gives_pythons_digest_on_either_device(made, tmp_path):
    options = {"preset": "lerobot", "cameras": [WRIST], "batch_size": 5}
    loader = tensormill.Loader(
        tensormill.open(made[0]), image={"size": [24, 32], "fit": "crop"}, **options
    )
    flags = "--preset=lerobot", f"--cameras={WRIST}", "--batch-size=5", "--image=24x32,crop"
    batches, out = list(loader), tmp_path / "out.npz"
    for device in "cpu", "gpu":
        said = report("batches", made[0], *flags, "--device", device, "--out", out)
        assert (said["device"], said["digest"]) == (device, tensormill.digest(batches))
    saved = [bytes(row).rstrip(b"\0").decode() for row in np.load(out)["task"]]
    assert saved == [task for batch in batches for task in batch["task"]]
    assert "libavcodec" in command("batches", made[0], *flags).stdout
    batches[0]["task"][0] += "!"
    assert tensormill.digest(batches) != said["digest"]


@pytest.mark.parametrize("order", [{}, {"shuffle_block": 3, "shuffle_pool": 2}])
def test_ranks_share_an_epoch_and_each_resumes(made, order):
    root, frames = made
    ranks = [loader_of(root, rank=rank, world_size=2, **order) for rank in range(2)]
    passes = [iter(rank) for rank in ranks]
    first = [next(it) for it in passes]
    resumed = loader_of(root, rank=1, world_size=2, **order)
    resumed.load_state_dict(ranks[0].state_dict())
    assert np.array_equal(in_order([*first, *passes[0], *resumed]), frames)


def test_a_local_shuffle_takes_whole_groups_and_decodes_each_frame_once(made):
    # Room for the groups that are being mixed, and not for the episodes.
    host = tensormill.Host(memory_bytes=400_000, threads=1)
    groups = [
        range(at, min(at + 5, end))
        for start, end in [(0, 11), (11, 25), (25, 34)]
        for at in range(start, end, 5)
    ]
    loader = loader_of(made[0], shuffle_pool=1, batch_size=1, host=host)
    order = [batch["index"].item() for batch in loader]
    assert order != sorted(order)
    for group in groups:
        assert np.ptp([order.index(row) for row in group]) == len(group) - 1
    assert (loader.decoding[CAMERA].frames, loader.decoding[CAMERA].seeks) == (34, len(groups))


@pytest.mark.parametrize(
    "options", [{}, {"shuffle": False, "host": tensormill.Host(memory_bytes=0)}]
)
def test_no_frame_is_decoded_twice_if_it_can_be_kept_or_follows_the_last(tmp_path, options):
    write_dataset(tmp_path, [60], X264 | {"options": {"x264-params": "scenecut=0"}})
    loader = loader_of(tmp_path, **options)
    list(loader)
    assert loader.decoding[CAMERA].frames <= 60 and loader.decoding[CAMERA].seeks <= 1


def test_a_small_cache_keeps_the_frames_that_are_wanted_soonest(tmp_path, capfd):
    frames = write_dataset(tmp_path, [400], AV1)
    capfd.readouterr()
    # It has room for a tenth of the frames. Without a forecast, that spares under a tenth of the seeks.
    loader = loader_of(tmp_path, host=tensormill.Host(memory_bytes=680_000, threads=1))
    assert np.array_equal(in_order(loader), frames)
    assert 200 < loader.decoding[CAMERA].seeks < 290
    assert capfd.readouterr().err == ""


def test_a_full_shuffle_of_long_groups_that_do_not_fit_gets_advice(tmp_path):
    write_dataset(tmp_path, [60], X264 | {"options": {"x264-params": "scenecut=0:keyint=20"}})
    with pytest.warns(tensormill.DataWarning, match="shuffle_block = 20 with shuffle_pool = "):
        loader_of(tmp_path, host=tensormill.Host(memory_bytes=500_000))


def test_a_batch_that_is_kept_is_not_overwritten(made):
    root, frames = made
    kept = []
    for _ in range(3):
        for at, batch in enumerate(loader_of(root, batch_size=8)):
            if at % 2 == 0:
                kept.append((batch["index"], batch[CAMERA][::2]))
    assert all(np.array_equal(pictures, frames[index[::2]]) for index, pictures in kept)


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_workers_and_collation_keep_the_tasks(made, context):
    dataset, windows = tensormill.open(made[0]), {CAMERA: 0, "index": 0, "task": 0}
    workers = {"num_workers": 2, "multiprocessing_context": context}
    expected = tensormill.digest(
        tensormill.Loader(dataset, windows=windows, batch_size=4, shuffle=False)
    )
    ours = tensormill.torch.Loader(dataset, windows=windows, batch_size=4, shuffle=False, **workers)
    samples = tensormill.torch.Dataset(dataset, windows=windows)
    assert (
        tensormill.digest(ours)
        == tensormill.digest(torch.utils.data.DataLoader(samples, 4, **workers))
        == expected
    )
    assert samples[7]["task"] == TASKS[1]
    assert (
        next(iter(tensormill.torch.Loader(dataset, windows=windows, shuffle=False, device="meta")))[
            "task"
        ][7]
        == TASKS[1]
    )


def test_a_fork_in_the_middle_of_decoding_goes_on(tmp_path):
    frames = write_dataset(tmp_path, [40], AV1)
    loader = loader_of(tmp_path, host=tensormill.Host(memory_bytes=1_200_000, threads=3))

    def child():
        assert np.array_equal(loader.take(range(40))[CAMERA], frames)

    for _ in loader:
        process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
        process.start()
        process.join(60)
        assert process.exitcode == 0


def test_a_frozen_recipe_keeps_its_own_cameras_and_task(made):
    dataset = tensormill.open(made[0])
    loader = tensormill.Loader(dataset, preset="lerobot", cameras=[WRIST], image={"size": [8, 8]})
    digest = tensormill.digest(tensormill.Loader(dataset, loader.freeze()))
    assert (
        tensormill.digest(pickle.loads(pickle.dumps(loader))) == tensormill.digest(loader) == digest
    )
    assert loader.freeze().normalize({"task": "wave"}) == {"task": "wave"}
    for change in {"cameras": [CAMERA]}, {"image": {"size": [9, 9]}}:
        with pytest.raises(tensormill.Error, match="when the recipe was fitted|cannot be changed"):
            tensormill.Loader(dataset, loader.freeze(), **change)


def test_only_the_chosen_files_need_to_exist(tmp_path):
    frames = write_dataset(tmp_path, cameras=(CAMERA, WRIST))
    for file in video_of(tmp_path, 0), video_of(tmp_path, 1, WRIST):
        file.unlink()
    assert np.array_equal(in_order(loader_of(tmp_path, episodes=[1, 2])), frames[11:])
    tensormill.export_statistics(tensormill.open(tmp_path), tmp_path / "norm_stats.json")


def test_a_task_that_is_not_listed_is_an_error(tmp_path):
    write_dataset(tmp_path)
    (tmp_path / "meta/tasks.jsonl").write_text('{"task_index": 0, "task": "stack"}')
    with pytest.raises(tensormill.DataError, match="frame 7 has 1, which the tasks do not list"):
        loader_of(tmp_path, windows={"task": 0})


def test_the_demos_camera_shows_its_state():
    demo = tensormill.demo_dataset()
    assert "img" not in tensormill.Loader(demo).fields
    batch = next(iter(tensormill.Loader(demo, cameras=["img"], episodes=range(3))))
    x, y = (batch["state"][:, :2] // 8).astype(int).T
    assert (batch["img"][np.arange(len(x)), y, x] == [65, 105, 225]).all()
