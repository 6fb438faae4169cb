"""`python -m tensormill.lerobot` beside `lerobot-train`."""

import json
import os
import pickle
import shutil
import socket
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import zarr
from safetensors.numpy import load_file

import tensormill
from support import from_environment, run

SCRIPT = Path(__file__).with_name("by_trainer.py")
TOP, STATE = "observation.images.top", "observation.state"
USUAL = """--dataset.repo_id=local/cr5 --policy.device=cpu --policy.pretrained_backbone_weights=null
    --policy.push_to_hub=false --trackio.enable=false --batch_size=4 --num_workers=0"""
ACT = """--policy.type=act --policy.chunk_size=6 --policy.n_action_steps=6 --policy.dim_model=32
    --policy.dim_feedforward=32 --policy.n_encoder_layers=1 --policy.n_vae_encoder_layers=1"""
DIFFUSION = """--policy.type=diffusion --policy.horizon=8 --policy.n_action_steps=4
    --policy.down_dims=[16,32] --policy.drop_n_last_frames=3 --policy.num_inference_steps=2"""
UNSAVED = "--save_checkpoint=false"
JITTER = "--dataset.image_transforms.enable=true"


def in_lerobots_python(*arguments, home):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(home / "hub"), "GLOO_SOCKET_IFNAME": "lo"}
    return run(from_environment("TENSORMILL_LEROBOT"), *arguments, env=os.environ | offline)


@pytest.fixture(scope="module")
def sample():
    return from_environment("TENSORMILL_FIXTURES") / "data/episodes/lerobot-v2.1-cr5-a"


@pytest.fixture(scope="module")
def recording(sample, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recording")
    in_lerobots_python(SCRIPT, "record", sample, folder / "cr5", home=folder)
    return folder / "cr5"


class Runs:
    """Runs of either trainer, which share a process since importing LeRobot is slow."""

    def __init__(self, folder, root, learns=False):
        self.folder, self.root, self.learns, self.runs = folder, root, learns, []

    def add(self, name, *flags, ours=True, root=None, moved=()):
        where = f"--dataset.root={root or self.root} --output_dir={self.folder / name}"
        flags = " ".join([USUAL, where, *flags]).split()
        self._add(name, flags, ours, moved)

    def resume(self, name, earlier, step):
        saved = self.model(earlier, f"{step:06}") / "train_config.json"
        flags = ["--resume=true", f"--config_path={saved}", f"--output_dir={self.folder / name}"]
        self._add(name, flags, True, ())

    def _add(self, name, flags, ours, moved):
        run = {"out": str(self.folder / name), "flags": flags, "ours": ours, "moved": moved}
        self.runs.append(run | {"learns": self.learns})

    def start(self, *launcher):
        (self.folder / "runs.json").write_text(json.dumps(self.runs))
        in_lerobots_python(*launcher, SCRIPT, "watch", self.folder / "runs.json", home=self.folder)
        self.runs = []
        return self

    def seen(self, name, rank=0):
        return pickle.loads((self.folder / f"{name}.{rank}.pickle").read_bytes())

    def model(self, name, step="last"):
        return self.folder / name / "checkpoints" / step / "pretrained_model"

    def statistics(self, name):
        return load_file(next(self.model(name).glob("policy_preprocessor*.safetensors")))


COMPARED = {
    "act": [ACT, "--steps=17"],
    "diffusion": [DIFFUSION, UNSAVED, "--steps=9 --dataset.episodes=[4,0,1,3]"],
    "one observation": [DIFFUSION, UNSAVED, "--steps=1 --policy.n_obs_steps=1"],
    "held out": [
        *(DIFFUSION, UNSAVED, "--steps=2 --dataset.exclude_episodes=[2] --seed=7"),
        "--dataset.eval_split=0.3 --eval_steps=2 --max_eval_samples=6",
    ],
}
REFUSED = {
    "--dataset.streaming=true": "--dataset.streaming cannot be honoured",
    "--dataset.video_backend=pyav": "--dataset.video_backend cannot be honoured",
    "--prefetch_factor=9": "--tensormill.prefetch_bytes",
    "--dataset.episodes=[9]": "no episode 9",
    "--job.target=a10g-small": "--job.target cannot be honoured",
    "--tensormill.cache=x": "there is no flag --tensormill.cache",
    "--tensormill.memory_bytes=much": "a size such as",
    JITTER + ' --dataset.image_transforms.tfs={"x":{"type":"GaussianBlur"}}': "GaussianBlur",
}


@pytest.fixture(scope="module")
def watched(sample, recording, tmp_path_factory):
    """Runs in which the policy learns nothing."""
    runs = Runs(tmp_path_factory.mktemp("runs"), recording)
    for name, flags in COMPARED.items():
        runs.add(name.replace(" ", "-"), *flags)
        runs.add(name.replace(" ", "-") + "-theirs", *flags, ours=False)
    for number, flags in enumerate(REFUSED):
        runs.add(f"refused-{number}", ACT, flags)
    runs.add("moved", ACT, moved=["make_dataloaders"])
    cache = f"--tensormill.frame_cache {runs.folder / 'frames'} --num_workers=2"
    runs.add("jitter", ACT, JITTER, cache, "--steps=17 --save_freq=12")
    runs.resume("resumed", "jitter", 12)
    runs.add("v2.1", ACT, "--steps=1 --dataset.episodes=[1]", root=sample)

    wrong = shutil.copytree(recording, runs.folder / "dataset")
    statistics = json.loads((wrong / "meta/stats.json").read_text())
    statistics["action"]["std"][0] *= 3
    del statistics[STATE]
    (wrong / "meta/stats.json").write_text(json.dumps(statistics))
    runs.add("wrong", ACT, "--steps=1", root=wrong)
    runs.add("strict", ACT, "--tensormill.strict=true", root=wrong)
    part = shutil.copytree(
        sample, runs.folder / "part", ignore=shutil.ignore_patterns("*0[02-9].*")
    )
    runs.add("partial", ACT, UNSAVED, "--steps=1 --dataset.episodes=[1]", root=part)
    mix = runs.folder / "mix.toml"
    mix.write_text(
        f"[[source]]\npath = '{recording}'\nweight = 3\nedit = [{{ select = [0, 2] }}]\n"
        f"[[source]]\npath = '{recording}'\nweight = 1\nedit = [{{ drop = [0, 2] }}]\n"
    )
    runs.add("mixed", DIFFUSION, JITTER, "--steps=20 --save_freq=12", root=mix)
    runs.resume("mixed-resumed", "mixed", 12)
    held_out = "--steps=1 --dataset.eval_split=0.3 --eval_steps=1 --max_eval_samples=4"
    runs.add("mixed-held-out", ACT, UNSAVED, held_out, root=mix)
    pusht = sample.with_name("pusht_cchi_v7_replay.zarr")
    (runs.folder / "zarr.toml").write_text(
        f"[[source]]\npath = '{pusht}'\nedit = [{{ select = [0] }}, {{ trim = {{ 0 = [0, 4] }} }}]\n"
        f"rename = {{ img = '{TOP}', state = '{STATE}' }}\n"
    )
    runs.add("zarr", ACT, UNSAVED, "--steps=1", root=runs.folder / "zarr.toml")
    gr1 = sample.with_name("lerobot-v2.0-gr1")
    runs.add("no-camera", ACT, root=gr1)
    camera = '{"observation.images.ego_view":{"type":"VISUAL","shape":[3,256,256]}}'
    runs.add("v2.0", ACT, UNSAVED, f"--steps=1 --policy.input_features={camera}", root=gr1)
    return runs.start()


def assert_same_batches(ours, theirs):
    assert len(ours) == len(theirs) > 0
    for own, other in zip(ours, theirs, strict=True):
        assert own.keys() == other.keys()
        for name in own:
            np.testing.assert_array_equal(own[name], other[name], err_msg=name, strict=True)


def column(root, name):
    tables = map(pq.read_table, sorted(root.glob("data/*/*.parquet")))
    return np.array([row for table in tables for row in table[name].to_pylist()])


@pytest.mark.parametrize("name", [name.replace(" ", "-") for name in COMPARED])
def test_batches_equal_those_of_lerobot_train(watched, name):
    ours, theirs = watched.seen(name), watched.seen(f"{name}-theirs")
    assert_same_batches(ours["batches"], theirs["batches"])
    assert_same_batches([ours["prepared"]], [theirs["prepared"]])


@pytest.mark.parametrize(("number", "cause"), list(enumerate(REFUSED.values())))
def test_a_flag_that_cannot_be_honoured_is_refused_by_name(watched, number, cause):
    seen = watched.seen(f"refused-{number}")
    assert (seen["status"], seen["batches"]) == (2, [])
    assert cause in seen["log"].splitlines()[-1]


def test_a_seam_that_has_moved_is_refused_by_name(watched):
    assert "changed lerobot.scripts.lerobot_train.make_dataloaders" in watched.seen("moved")["log"]


def test_jitter_changes_only_the_cameras_and_resumes_exactly(watched):
    jittered, plain = (watched.seen(name)["batches"] for name in ("jitter", "act"))
    for name in plain[0]:
        assert np.array_equal(jittered[0][name], plain[0][name]) != ("images" in name), name
    assert_same_batches(watched.seen("resumed")["batches"], jittered[12:])
    assert any((watched.folder / "frames").iterdir())


def test_a_dataset_of_version_2_trains(watched, sample):
    (batch,) = watched.seen("v2.1")["batches"]
    assert batch[TOP].shape == (4, 3, 480, 640)
    assert set(batch["episode_index"]) == {1}
    assert np.array_equal(batch[STATE], np.float32(column(sample, STATE)[batch["index"]]))
    saved = watched.statistics("v2.1")
    assert np.allclose(saved["action.mean"], column(sample, "action").mean(0), atol=1e-3)


def test_a_mixture_trains_by_its_weights_on_pooled_statistics(watched, recording):
    batches, states = watched.seen("mixed")["batches"], column(recording, STATE)
    # Episodes have 9 to 13 frames, of which the policy drops the last 3.
    ends, actions = np.cumsum(np.arange(9, 14)), column(recording, "action")
    windows = {}
    for episode, end in enumerate(ends):
        start = end - 9 - episode
        for row in range(start, end - 3):
            frames = np.arange(row - 1, row + 7).clip(start, end - 1)
            windows[np.float32(states[frames[:2]]).tobytes()] = episode, frames
    drawn = [windows[state.tobytes()] for batch in batches for state in batch[STATE]]
    assert sum(episode in (0, 2) for episode, _ in drawn) == 60
    given = np.concatenate([batch["action"] for batch in batches])
    assert np.array_equal(given, np.float32([actions[frames] for _, frames in drawn]))
    assert batches[0][TOP].shape == (4, 2, 3, 96, 128)
    assert np.allclose(watched.statistics("mixed")["action.max"], actions.max(0))
    assert_same_batches(watched.seen("mixed-resumed")["batches"], batches[12:])
    assert len(watched.seen("mixed-held-out")["batches"]) == 2


def test_a_camera_of_floats_in_zarr_trains_through_a_mixtures_file(watched, pusht):
    (batch,), stored = watched.seen("zarr")["batches"], zarr.open_group(pusht, mode="r")["data"]
    rows = [stored["state"][:4].tolist().index(state) for state in batch[STATE].tolist()]
    assert np.array_equal(np.moveaxis(batch[TOP], 1, -1), stored["img"][:4][rows])


def test_the_checkpoint_has_lerobots_statistics_unless_they_are_wrong(watched, recording):
    ours, theirs = watched.statistics("act"), watched.statistics("act-theirs")
    assert ours.keys() == theirs.keys()
    for name in ours:
        assert name.split(".")[-1].startswith("q") or np.array_equal(ours[name], theirs[name])

    corrected, log = watched.statistics("wrong"), watched.seen("wrong")["log"]
    for name in "action", STATE:
        assert np.allclose(corrected[f"{name}.std"], column(recording, name).std(0), atol=1e-6)
        assert f"std of '{name}', for training and for the checkpoint" in log
    frozen = tensormill.FrozenRecipe.from_checkpoint(watched.folder / "wrong")
    assert np.array_equal(frozen.statistics("action").std, corrected["action.std"])


def test_statistics_that_are_in_doubt_are_reported(watched):
    assert watched.seen("strict")["status"] == 2
    assert "the statistics of 'action' are wrong" in watched.seen("strict")["log"]
    assert "cannot check the statistics of 'action'" in watched.seen("partial")["log"]


def test_a_camera_without_videos_hinders_only_a_policy_that_takes_it(watched):
    assert "--policy.input_features" in watched.seen("no-camera")["log"].splitlines()[-1]
    assert watched.seen("v2.0")["batches"][0]["observation.images.ego_view"].shape[:2] == (4, 3)


@pytest.mark.trains
@pytest.mark.parametrize("policy", [ACT, DIFFUSION], ids=["act", "diffusion"])
def test_a_policy_trains_saves_and_resumes_as_under_lerobot_train(policy, recording, tmp_path):
    runs = Runs(tmp_path, recording, learns=True)
    runs.add("ours", policy, "--steps=5 --save_freq=2")
    runs.add("theirs", policy, "--steps=5", UNSAVED, ours=False)
    runs.resume("resumed", "ours", 2)
    runs.start()
    losses = {name: runs.seen(name)["losses"] for name in ["ours", "theirs", "resumed"]}
    assert len(losses["ours"]) == 5
    assert np.allclose(losses["ours"], losses["theirs"], rtol=0, atol=1e-4)
    assert losses["resumed"] == losses["ours"][2:]
    in_lerobots_python(SCRIPT, "act", runs.model("resumed"), tmp_path / "action.npy", home=tmp_path)
    assert np.isfinite(np.load(tmp_path / "action.npy")).all()


@pytest.mark.trains
def test_two_processes_get_what_they_get_under_lerobot_train(recording, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = f"""-m accelerate.commands.launch --multi_gpu --num_processes=2
        --main_process_ip=127.0.0.1 --main_process_port={port}""".split()
    runs = Runs(tmp_path, recording, learns=True)
    # The last batches of the first epoch are filled up from its start.
    flags = ACT, "--steps=9 --save_freq=3 --dataset.eval_split=0.2 --eval_steps=9"
    for add in (
        lambda: runs.add("ours", *flags),
        lambda: runs.add("theirs", *flags, UNSAVED, ours=False),
        lambda: runs.resume("resumed", "ours", 3),
    ):
        add()
        runs.start(*launcher)
    for rank in 0, 1:
        ours, theirs, resumed = (runs.seen(name, rank) for name in ("ours", "theirs", "resumed"))
        assert_same_batches(ours["batches"], theirs["batches"])
        assert_same_batches(resumed["batches"], ours["batches"][3:])
        assert np.allclose(ours["losses"], theirs["losses"], rtol=0, atol=1e-4)
    assert set(runs.seen("ours", 0)["batches"][0]["index"]).isdisjoint(ours["batches"][0]["index"])


@pytest.mark.trains
def test_the_command_trains_act_at_its_full_size(sample, tmp_path):
    flags = f"{USUAL} --dataset.root={sample} --policy.type=act --steps=2 --batch_size=2"
    out = f"--output_dir={tmp_path / 'out'}"
    in_lerobots_python("-m", "tensormill.lerobot", *flags.split(), out, home=tmp_path)
    frozen = tensormill.FrozenRecipe.from_checkpoint(tmp_path / "out")
    assert frozen.normalize({TOP: np.zeros((480, 640, 3), np.uint8)})[TOP].shape == (3, 480, 640)
