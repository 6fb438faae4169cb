"""Datasets by address. The local copy gives every right answer."""

import contextlib
import itertools
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import time
import urllib.request

import numpy as np
import pytest
import zarr

import graph_folder
import tensormill
import tensormill.torch
from lerobot_support import Recorded
from remote_support import KEY, SECRET, digest_of, isolate, pythons_server, s3_server
from robots_support import command, episodes, real, report, write_hdf5, write_lerobot
from servers import Server, commit_of
from support import from_environment
from video_files import CAMERA, video_of, write_dataset

TOKEN = "hf_notARealToken"
NOISE = np.random.default_rng(0).random((4000, 300), np.float32)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("served")
    write_dataset(root / "cameras")
    Recorded().save(root / "v3")
    write_lerobot(root / "v2", episodes())
    (root / "files/ä b+c").mkdir(parents=True)
    np.save(root / "files/ä b+c/noise.npy", NOISE)
    write_hdf5(root / "files/demo.hdf5", {"data/demo_0/actions": NOISE[:50]})
    store = zarr.open_group(root / "store", mode="w", zarr_format=2)
    store.create_array("data/action", data=NOISE[:900, :4], chunks=(10, 4))
    store.create_array("meta/episode_ends", data=np.array([400, 900]))
    zarr.consolidate_metadata(root / "store")
    shutil.make_archive(root / "files/store", "zip", root / "store")
    return root


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)


@contextlib.contextmanager
def serving(root, monkeypatch):
    with Server(root) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        yield server


@pytest.fixture
def server(root, monkeypatch):
    with serving(root, monkeypatch) as server:
        yield server


@pytest.fixture
def own_server(tmp_path, monkeypatch):
    (tmp_path / "served").mkdir()
    with serving(tmp_path / "served", monkeypatch) as server:
        yield server


def sign_in(monkeypatch, endpoint, secret=SECRET):
    for name, value in {
        "ENDPOINT_URL": endpoint,
        "ACCESS_KEY_ID": KEY,
        "SECRET_ACCESS_KEY": secret,
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)


@contextlib.contextmanager
def prefix_of(service, root, monkeypatch):
    if service in ("hub", "web"):
        with serving(root, monkeypatch) as server:
            server.page = 7
            yield "hf://datasets/me/" if service == "hub" else f"{server.url}/files/"
    elif service == "python":
        with pythons_server(root) as url:
            yield f"{url}/"
    else:
        with s3_server(root, signed=service == "s3") as url:
            sign_in(monkeypatch, url)
            monkeypatch.setenv("STORAGE_EMULATOR_HOST", url)
            yield f"{service}://"


def gets(server, ending=""):
    files = [it for it in server.requests if it.path.startswith("/files/")]
    return [it for it in files if it.method == "GET" and it.path.endswith(ending)]


@pytest.mark.parametrize("service", ["hub", "web", "python", "s3", "gs"])
def test_every_address_gives_the_local_digest(service, root, monkeypatch):
    files = ["files/ä b+c/noise.npy", "files/demo.hdf5", "files/store.zip"]
    with prefix_of(service, root, monkeypatch) as prefix:
        for name in "cameras", "v3", "v2/", "store", *files:
            assert digest_of(prefix + name) == digest_of(root / name), name
        local, remote = (tensormill.open(it) for it in (root / "cameras", f"{prefix}cameras"))
        assert tensormill.check(remote) == tensormill.check(local)
        options = {"windows": {CAMERA: [0, 1]}, "shuffle_block": 4, "batch_size": 3}
        states = [tensormill.Loader(it, **options).state_dict() for it in (local, remote)]
        assert states[0] == states[1]
        assert digest_of(remote.drop([0]), **options) == digest_of(local.drop([0]), **options)
        with pytest.raises(tensormill.DataError, match="absent"):
            tensormill.open(f"{prefix}v3/absent")


@pytest.mark.parametrize("service", ["hub", "s3"])
def test_real_recordings_give_the_local_digest(service, monkeypatch):
    folder = real("")
    with prefix_of(service, folder, monkeypatch) as prefix:
        for name in "lerobot-v3.0-so101", "lerobot-v2.1-cr5-b":
            options = {"episodes": [0], "shuffle_block": 50}
            assert digest_of(prefix + name, **options) == digest_of(folder / name, **options)


def test_every_command_takes_an_address(server, root, tmp_path):
    address, local = "hf://datasets/me/cameras@main", root / "cameras"
    window = "--window", f"{CAMERA}=0"
    assert (
        report("batches", address, *window)["digest"] == report("batches", local, *window)["digest"]
    )
    assert report("info", address)["frames"] == 34
    assert report("stats", address)["fields"] == report("stats", local)["fields"]
    assert command("check", address).stdout == command("check", local).stdout
    report("freeze", address, "--window", "action=0", "--out", tmp_path / "a.frozen")
    report("convert", address, "--out", tmp_path / "saved")
    assert np.array_equal(
        tensormill.open(tmp_path / "saved")[CAMERA], tensormill.open(local)[CAMERA]
    )
    for name, places in {
        "far": (address, f"{server.url}/files/v2"),
        "near": (local, root / "v2"),
    }.items():
        (tmp_path / f"{name}.toml").write_text(
            "".join(f'[[source]]\npath = "{it}"\n' for it in places)
        )
    far, near = (
        report("batches", tmp_path / it, "--window", "timestamp=0")
        for it in ("far.toml", "near.toml")
    )
    assert far["digest"] == near["digest"]
    for arguments in (
        ("convert", local, "--out", "s3://bucket/a"),
        ("check", address, "--correct-statistics"),
    ):
        assert "address cannot be written to" in command(*arguments).stderr


def test_the_viewer_serves_a_remote_file_in_ranges(server, root):
    program, file = from_environment("TENSORMILL_COMMAND"), "meta/info.json"
    words = [program, "view", "hf://datasets/me/v3", "--no-open"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as viewer:
        try:
            url = f"{viewer.stdout.readline().strip()}dataset/v3/"
            part = urllib.request.urlopen(
                urllib.request.Request(url + file, headers={"Range": "bytes=3-9"})
            )
            assert part.read() == (root / "v3" / file).read_bytes()[3:10]
            assert b'href="meta/"' in urllib.request.urlopen(url).read()
        finally:
            viewer.kill()


def test_a_graph_opens_by_address(own_server):
    graph_folder.write(own_server.root / "air", graph_folder.generated(24, 90, 200))
    far, near = (
        report("graph", "batches", it, "--steps", 2)
        for it in ("hf://datasets/me/air", own_server.root / "air")
    )
    assert far["digest"] == near["digest"]


def test_a_second_epoch_and_a_second_run_fetch_nothing(server):
    options = {"host": tensormill.Host(memory_bytes=0)}
    first = digest_of("hf://datasets/me/cameras", **options)
    assert gets(server, ".mp4")
    server.requests.clear()
    assert digest_of("hf://datasets/me/cameras", **options) == first
    assert [it.path for it in server.requests] == ["/api/datasets/me/cameras/revision/main"]


def _read_noise(address):
    return float(tensormill.open(address)["noise"].sum())


def test_processes_fetch_each_byte_once_between_them(server):
    server.delay = 0.02
    with multiprocessing.get_context("fork").Pool(4) as pool:
        sums = pool.map(_read_noise, [f"{server.url}/files/files/ä b+c/noise.npy"] * 4)
    assert sums == [float(NOISE.sum())] * 4
    assert sum(it.sent for it in gets(server)) == NOISE.nbytes + 128
    assert len(gets(server)) < 10


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_workers_read_by_address(server, root, context):
    options = {"windows": {CAMERA: 0}, "batch_size": 4}
    dataset = tensormill.open("hf://datasets/me/cameras")
    loader = tensormill.torch.Loader(
        dataset, num_workers=2, multiprocessing_context=context, **options
    )
    assert tensormill.digest(loader) == digest_of(root / "cameras", **options)


def test_the_cache_stays_within_its_limit_and_a_damaged_one_is_mended(
    own_server, monkeypatch, tmp_path
):
    (own_server.root / "many").mkdir()
    for at in range(12):
        np.save(own_server.root / f"many/{at}.npy", NOISE[at : at + 200])
    monkeypatch.setenv("TENSORMILL_DATA_CACHE_SIZE", "1MB")
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/notes.txt").write_text("not ours")
    for _ in range(2):
        assert digest_of("hf://datasets/me/many") == digest_of(own_server.root / "many")
        cached = list((tmp_path / "cache").glob("*.cached"))
        assert 200_000 < sum(it.stat().st_blocks * 512 for it in cached) <= 1_000_000
        for file in cached:
            file.write_bytes(file.read_bytes()[:-9] + b"flipped..")
    assert (tmp_path / "cache/notes.txt").exists()


@pytest.mark.parametrize("prefix", ["hf://datasets/me/", "/files/"])
def test_a_first_batch_of_many_episodes_needs_few_of_their_files(own_server, prefix):
    root = Recorded("v2.1", [70] * 600).save(own_server.root / "many")
    address = f"{own_server.url * (prefix[0] == '/')}{prefix}many"
    options = {
        "windows": {"action": range(4), "task": 0},
        "normalize": "mean-std",
        "statistics": "stored",
    }
    loader = tensormill.Loader(
        tensormill.open(address), batch_size=4, host=tensormill.Host(threads=1), **options
    )
    next(iter(loader))
    assert len({it.path for it in gets(own_server, ".parquet")}) < 30
    assert digest_of(address, **options) == digest_of(root, **options)


def test_rows_out_of_order_among_many_files_are_refused_and_not_misread(own_server):
    def reverse(file, table):
        return table.take(np.arange(5)[::-1]) if file == 7 else table

    for count in 20, 300:
        root = Recorded("v2.1", [5] * count).save(own_server.root / f"of{count}", reverse)
        with (
            pytest.raises(tensormill.DataError, match="out of order")
            if count > 256
            else contextlib.nullcontext()
        ):
            assert digest_of(f"hf://datasets/me/of{count}") == digest_of(root)


@pytest.mark.parametrize("fault", [429, 500, 503, "cut", "drop", "stall"])
def test_a_passing_fault_is_tried_again(server, root, fault):
    turns, every = itertools.count(), 12 if fault == "stall" else 3
    server.fault = lambda _: (
        fault if next(turns) % every == 0 and len(server.requests) < 30 else None
    )
    assert digest_of("hf://datasets/me/cameras") == digest_of(root / "cameras")


@pytest.mark.parametrize("header", [{"Retry-After": "1"}, {"RateLimit": '"resolvers";r=0;t=1'}])
def test_a_rate_limit_is_waited_out(server, header):
    start = time.monotonic()
    server.fault = lambda _: (429, header) if time.monotonic() < start + 0.9 else None
    tensormill.open("hf://datasets/me/v3")
    assert sum("revision" in it.path for it in server.requests) == 2


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(403, "403"), (503, "503.*attempts"), ("stall", "in time"), ("page", "web page")],
)
@pytest.mark.parametrize(
    ("name", "file"), [("store", "action/70.0"), ("v3", "tasks.parquet"), ("cameras", "1.mp4")]
)
def test_a_lasting_fault_is_never_an_absent_file(server, monkeypatch, fault, cause, name, file):
    monkeypatch.setenv("TENSORMILL_RETRY_SECONDS", "0.3")
    server.fault = lambda request: fault if request.path.endswith(file) else None
    with pytest.raises(tensormill.DataError, match=cause):
        digest_of(
            f"{server.url}/files/{name}", **{"windows": {CAMERA: 0}} if name == "cameras" else {}
        )


def test_a_dataset_opens_where_an_absent_file_is_forbidden(server, root):
    server.absent = 403
    for name in "v3", "cameras":
        assert digest_of(f"{server.url}/files/{name}") == digest_of(root / name)


def test_a_chunk_that_is_really_absent_gets_a_warning(server):
    server.fault = lambda request: 404 if request.path.endswith("action/70.0") else None
    with pytest.warns(tensormill.DataWarning, match="absent"):
        tensormill.open(f"{server.url}/files/store")["action"]


def write_ones(folder, chunks):
    store = zarr.open_group(folder, mode="w", zarr_format=2)
    store.create_array("data/x", data=np.ones(chunks, "f4"), chunks=(1,))
    store.create_array("meta/episode_ends", data=np.arange(1, chunks + 1))
    zarr.consolidate_metadata(folder)
    return folder


@pytest.mark.parametrize("service", ["web", "python", "s3"])
def test_chunks_that_vanish_or_never_came_are_no_zeros(service, tmp_path, monkeypatch):
    store, strict = write_ones(tmp_path / "served/bucket/x", 300), tensormill.Host(strict=True)
    with prefix_of(service, tmp_path / "served", monkeypatch) as prefix:
        untouched = tensormill.open(f"{prefix}bucket/x")
        loader = tensormill.Loader(tensormill.open(f"{prefix}bucket/x"), shuffle=False)
        (store / "data/x/280").unlink()
        with pytest.raises(tensormill.DataError, match="removed"):
            list(loader)
        with pytest.raises(tensormill.DataError, match="1 of 300 chunks are absent"):
            tensormill.Loader(tensormill.open(f"{prefix}bucket/x"), host=strict)
        shutil.rmtree(store)
        with pytest.raises(tensormill.DataError, match="removed"):
            untouched["x"]


def test_a_suspended_job_holds_up_no_other(server, root):
    stalls = itertools.count()
    server.fault = lambda it: "stall" if it.method == "GET" and not next(stalls) else None
    address = f"{server.url}/files/files/demo.hdf5"
    with subprocess.Popen([from_environment("TENSORMILL_COMMAND"), "info", address]) as first:
        try:
            while not gets(server):
                time.sleep(0.01)
            first.send_signal(signal.SIGSTOP)
            assert digest_of(address) == digest_of(root / "files/demo.hdf5")
        finally:
            first.kill()


def test_an_address_in_the_place_of_a_file_is_refused_without_its_password(root):
    address = "http://ana:hush@127.0.0.1:1/x.json"
    for flags in (
        ["--recipe"],
        ["--normalize=mean-std", "--statistics"],
        ["--frame-cache"],
    ):
        said = command("batches", root / "cameras", "--preset=lerobot", *flags, address).stderr
        assert "http:// address" in said and "hush" not in said


def test_a_misplaced_address_in_a_mixtures_file_is_refused_without_its_password(tmp_path):
    (tmp_path / "mix.toml").write_text('source = ["http://ana:hush@127.0.0.1:1/x"]')
    said = command("batches", tmp_path / "mix.toml").stderr
    assert 'line 1: invalid type: string "http://…", expected' in said and "hush" not in said


@pytest.mark.parametrize("service", ["web", "s3"])
def test_a_file_that_changes_during_a_run_is_an_error(service, tmp_path, monkeypatch):
    (file := tmp_path / "served/bucket/x.npy").parent.mkdir(parents=True)
    np.save(file, NOISE)
    os.utime(file, (1e9, 1e9))
    with prefix_of(service, tmp_path / "served", monkeypatch) as prefix:
        dataset = tensormill.open(f"{prefix}bucket/x.npy")
        time.sleep(1.1)
        np.save(file, NOISE + 1)
        for read in (lambda: dataset["x"]), (lambda: pickle.loads(pickle.dumps(dataset))["x"]):
            with pytest.raises(tensormill.DataError, match="changed"):
                read()
        assert np.array_equal(tensormill.open(f"{prefix}bucket/x.npy")["x"], NOISE + 1)


def test_a_hub_dataset_stays_at_its_commit(server, root):
    dataset = tensormill.open("hf://datasets/me/v3")
    server.revisions = {"main": "v2", "refs/pr/1": "cameras"}
    assert (
        digest_of(pickle.loads(pickle.dumps(dataset)))
        == digest_of(dataset)
        == digest_of(root / "v3")
    )
    assert digest_of("hf://datasets/me/v3") == digest_of(root / "v2")
    assert tensormill.open("hf://datasets/me/v3@refs/pr/1").frames == 34
    with pytest.raises(tensormill.DataError, match="no revision 'v9'"):
        tensormill.open("hf://datasets/me/v3@v9")


def test_the_hubs_own_cache_is_used_also_offline(server, root, tmp_path, monkeypatch):
    folder, commit = tmp_path / ".cache/huggingface/hub/datasets--me--cameras", commit_of("cameras")
    shutil.copytree(root / "cameras", folder / "snapshots" / commit)
    (folder / "refs").mkdir()
    (folder / "refs/main").write_text(commit)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert digest_of("hf://datasets/me/cameras") == digest_of(root / "cameras")
    assert not server.requests
    monkeypatch.delenv("HF_HUB_OFFLINE")
    video_of(folder / "snapshots" / commit, 1).unlink()
    assert digest_of("hf://datasets/me/cameras") == digest_of(root / "cameras")
    assert {it.path for it in gets(server)} == {f"/files/cameras/videos/{CAMERA}/1.mp4"}


def test_a_token_goes_to_the_hub_alone_and_into_nothing(server, root, tmp_path, monkeypatch):
    server.authorization = f"Bearer {TOKEN}"
    with pytest.raises(tensormill.DataError, match="401.*HF_TOKEN"):
        tensormill.open("hf://datasets/me/cameras")
    (tmp_path / ".cache/huggingface").mkdir(parents=True)
    (tmp_path / ".cache/huggingface/token").write_text(f"{TOKEN}\r\n")
    with Server(root) as storage:
        server.storage = storage.url
        loader = tensormill.Loader(tensormill.open("hf://datasets/me/cameras"), windows={CAMERA: 0})
        assert tensormill.digest(loader) == digest_of(root / "cameras", windows={CAMERA: 0})
        assert storage.requests and not any(
            "authorization" in it.headers for it in storage.requests
        )
        storage.fault = lambda _: 403
        with pytest.raises(tensormill.DataError, match="403") as refusal:
            tensormill.open("hf://datasets/me/v3")
    kept = [
        pickle.dumps((loader, loader.state_dict(), loader.freeze())),
        str(refusal.value).encode(),
    ]
    kept += [file.read_bytes() for file in (tmp_path / "cache").iterdir()]
    assert not any(TOKEN.encode() in it for it in kept)


def test_a_password_in_an_address_is_used_and_never_shown(server, root):
    server.demand("ana", "p@ss")
    address = f"{server.url}/files/v3?key=hidden".replace("//", "//ana:p%40ss@")
    dataset = tensormill.open(address)
    assert digest_of(dataset) == digest_of(root / "v3")
    with pytest.raises(tensormill.UsageError, match="no pickle may hold"):
        pickle.dumps(dataset)
    shown = command("info", address).stdout + command("info", address.replace("ana", "bob")).stderr
    assert "401" in shown and "p%40ss" not in shown and "hidden" not in shown


def test_s3_takes_a_profile_and_quotes_no_key(root, tmp_path, monkeypatch, server):
    with s3_server(root) as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        with pytest.raises(tensormill.DataError, match="40[03]"):
            tensormill.open("s3://v3")
        (tmp_path / ".aws").mkdir()
        keys = f"[lab]\naws_access_key_id = {KEY}\naws_secret_access_key={SECRET}\n"
        (tmp_path / ".aws/credentials").write_text(keys)
        monkeypatch.setenv("AWS_PROFILE", "lab")
        assert digest_of("s3://v3") == digest_of(root / "v3")
    sign_in(monkeypatch, server.url)
    monkeypatch.setenv("AWS_SESSION_TOKEN", TOKEN)
    with Server(root) as elsewhere:
        server.fault, elsewhere.fault = (
            (lambda _: (307, {"Location": elsewhere.url})),
            (lambda _: 400),
        )
        with pytest.raises(tensormill.DataError, match="400"):
            tensormill.open("s3://v3")
        assert TOKEN in str(server.requests) and TOKEN not in str(elsewhere.requests)
    server.fault = lambda _: 400
    with pytest.raises(tensormill.DataError) as refusal:
        tensormill.open("s3://v3")
    assert TOKEN not in str(refusal.value) and KEY not in str(refusal.value)


def test_a_socks_proxy_is_refused_and_not_passed_by(server, monkeypatch):
    monkeypatch.setenv("all_proxy", "socks5://127.0.0.1:1")
    with pytest.raises(tensormill.DataError, match="no HTTP proxy"):
        tensormill.open("hf://datasets/me/v3")
    assert not server.requests
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert tensormill.open("hf://datasets/me/v3").frames == 141


def test_ctrl_c_is_heard_during_a_download_and_the_epoch_goes_on(server, root, ctrl_c, monkeypatch):
    monkeypatch.setenv("TENSORMILL_RETRY_SECONDS", "100")
    address, options = f"{server.url}/files/files/ä b+c/noise.npy", {"shuffle": False}
    dataset = tensormill.open(address)
    server.fault, start = (lambda _: "stall"), time.monotonic()
    ctrl_c()
    with pytest.raises(KeyboardInterrupt):
        digest_of(dataset, **options)
    assert time.monotonic() - start < 10
    server.fault = lambda _: None
    assert digest_of(dataset, **options) == digest_of(root / "files/ä b+c/noise.npy", **options)
