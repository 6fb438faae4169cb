"""Ranks and workers within one budget, forks beside other threads, and signals."""

import io
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import zarr
from PIL import Image

import tensormill
import tensormill.torch
from lerobot_support import Recorded
from servers import Server
from support import ROOT, from_environment, needs_proc
from video_files import CAMERA, write_dataset

pytestmark = needs_proc
FORK = multiprocessing.get_context("fork")


def shared_bytes(processes):
    """The memory that Tensormill's shared files take, each counted once."""
    files = {}
    for link in (it for process in processes for it in Path(f"/proc/{process}/fd").iterdir()):
        if link.exists() and "memfd:tensormill" in os.readlink(link):
            files[link.stat().st_ino] = link.stat().st_blocks * 512
    return sum(files.values())


def own_bytes():
    status = Path("/proc/self/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) * 1024


def on_ranks(count, work):
    """What `work(rank)` returns in each of some processes, and their shared memory at the end."""
    results, may_end = FORK.SimpleQueue(), FORK.Event()

    def run(rank):
        try:
            kept, result = work(rank)
        except BaseException as error:  # noqa: BLE001
            kept, result = None, error
        results.put((rank, result))
        may_end.wait()
        del kept

    ranks = [FORK.Process(target=run, args=[rank]) for rank in range(count)]
    before = shared_bytes([os.getpid()])
    for rank in ranks:
        rank.start()
    given = dict(results.get() for _ in ranks)
    shared = shared_bytes([it.pid for it in ranks]) - before
    may_end.set()
    for rank in ranks:
        rank.join()
    return [given[rank] for rank in range(count)], shared


@pytest.mark.parametrize(("budget", "is_resident"), [(120_000_000, True), (40_000_000, False)])
def test_ranks_share_one_copy_within_the_budget(tmp_path, budget, is_resident):
    frames = np.random.default_rng(0).integers(0, 256, (4000, 20_000), "u1")
    zarr.create_array(tmp_path / "x.zarr", data=frames, chunks=(20, 20_000), compressors=None)
    options = {"batch_size": 8, "shuffle_block": 20, "world_size": 4}

    def loader_of(rank, **host):
        return tensormill.Loader(
            tensormill.open(tmp_path / "x.zarr"), rank=rank, host=tensormill.Host(**host), **options
        )

    def work(rank):
        before, loader = own_bytes(), loader_of(rank, memory_bytes=budget)
        return loader, (tensormill.digest(loader), own_bytes() - before)

    tensormill.Loader(tensormill.demo_dataset())  # Compiling is no part of the budget.
    results, shared = on_ranks(4, work)
    assert [digest for digest, _ in results] == [
        tensormill.digest(loader_of(it, memory_bytes=30_000_000)) for it in range(4)
    ]
    assert shared + sum(grown for _, grown in results) < 1.25 * budget
    assert shared >= frames.nbytes if is_resident else shared > budget / 2


def test_ranks_with_other_data_share_the_default_budget(tmp_path):
    for rank in range(4):
        np.save(
            tmp_path / f"{rank}.npy", np.broadcast_to(np.uint8(rank), (1, 100_000)).repeat(3000, 0)
        )
    script = """
import resource, sys, tensormill as tm
resource.setrlimit(resource.RLIMIT_DATA, (2_100_000_000,) * 2)
loader = tm.Loader(tm.open(sys.argv[1]), batch_size=2)
print(next(iter(loader.take([7]).values())).max(), flush=True)
input()
"""
    pipes = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "env": os.environ | {"LOCAL_WORLD_SIZE": "4"},
    }
    ranks = [
        subprocess.Popen([sys.executable, "-c", script, tmp_path / f"{it}.npy"], **pipes)
        for it in range(4)
    ]
    assert [int(rank.stdout.readline()) for rank in ranks] == [0, 1, 2, 3]
    # A third of the limit has room for two of the four fields, and the others stream.
    assert 600_000_000 <= shared_bytes([it.pid for it in ranks]) < 700_000_000
    for rank in ranks:
        rank.communicate(b"\n")


def test_nothing_is_shared_between_other_bytes_views_or_steps(tmp_path):
    values, file = np.random.default_rng(0).random((3000, 500), np.float32), tmp_path / "x.npy"
    for host in tensormill.Host(), tensormill.Host(memory_bytes=3_000_000):
        kept = []

        def frames(view=lambda it: it, host=host, kept=kept, **options):
            kept.append(
                tensormill.Loader(
                    view(tensormill.open(file)), world_size=2, shuffle=False, host=host, **options
                )
            )
            return kept[-1].take([1234])["x"][0]

        np.save(file, values)
        assert np.array_equal(frames(), values[1234])
        assert np.array_equal(frames(lambda it: it.trim({0: (1, None)})), values[1235])
        assert np.array_equal(frames(lambda it: it.trim({0: (0, -1)})), values[1234])
        assert np.allclose(
            frames(normalize="mean-std"),
            ((values - values.mean(0)) / values.std(0))[1234],
            atol=1e-4,
        )
        values[1234] += 1
        np.save(file, values)
        assert np.array_equal(frames(), values[1234])


def test_ranks_decode_each_frame_once_between_them(tmp_path):
    frames = write_dataset(tmp_path, lengths=(40, 40, 40))

    def work(rank):
        options = {
            "windows": {CAMERA: 0, "index": 0},
            "batch_size": 5,
            "rank": rank,
            "world_size": 4,
        }
        loader = tensormill.Loader(
            tensormill.open(tmp_path), host=tensormill.Host(memory_bytes=50_000_000), **options
        )
        batches = [batch for _ in range(2) for batch in loader]
        return loader, (loader.decoding[CAMERA].frames, batches)

    results, _ = on_ranks(4, work)
    assert sum(decoded for decoded, _ in results) < 1.2 * len(frames)
    alone = tensormill.open(tmp_path)[CAMERA]
    assert all(
        np.array_equal(it[CAMERA], alone[it["index"].ravel()]) for _, own in results for it in own
    )


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_what_workers_have_cached_outlasts_them(tmp_path, context):
    write_dataset(tmp_path)
    options = {
        "windows": {CAMERA: 0},
        "batch_size": 4,
        "host": tensormill.Host(memory_bytes=51_000_000),
    }
    dataset = tensormill.open(tmp_path)
    loader = tensormill.torch.Loader(
        dataset, num_workers=2, multiprocessing_context=context, **options
    )
    assert tensormill.digest(loader) == tensormill.digest(tensormill.Loader(dataset, **options))
    later = pickle.loads(pickle.dumps(loader))
    later.take(range(34))
    assert later.decoding[CAMERA].frames == 0


@pytest.mark.parametrize("budget", [30_000_000, 3_000_000], ids=["pictures fit", "only places fit"])
@pytest.mark.parametrize(
    "parquet",
    [{}, {"use_dictionary": False, "data_page_version": "2.0"}, {"compression": None}],
    ids=["usual", "second version", "uncompressed"],
)
def test_shuffled_pictures_are_read_about_once_in_an_epoch(tmp_path, budget, parquet):
    rng, pixels = np.random.default_rng(0), []

    def pictures(episode, length):
        files = []
        for _ in range(length):
            # A third is noise, so that a file is about a third of its pixels.
            pixels.append(np.zeros((450, 400, 3), "u1"))
            pixels[-1][:150] = rng.integers(0, 256, (150, 400, 3))
            Image.fromarray(pixels[-1]).save(file := io.BytesIO(), "PNG", compress_level=1)
            files.append({"bytes": file.getvalue(), "path": ""})
        return pa.array(files)

    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    Recorded("v2.1", [25] * 3).add("top", "image", [450, 400, 3], pictures).save(
        tmp_path, **parquet
    )
    size = sum(it.stat().st_size for it in tmp_path.glob("data/*/*"))
    options = {
        "windows": {"top": 0, "index": 0},
        "batch_size": 2,
        "host": tensormill.Host(memory_bytes=budget),
    }
    loader = tensormill.Loader(tensormill.open(tmp_path).trim({1: (2, None)}), **options)
    for most in [1.1, 0.05] if budget > size else [2.5, 1.5]:
        before = bytes_read()
        for batch in loader:
            assert np.array_equal(batch["top"], [pixels[it] for it in batch["index"].ravel()])
        assert bytes_read() - before < most * size


def assert_forks_work(in_threads, in_child, forks=40):
    has_ended = threading.Event()

    def work():
        while not has_ended.is_set():
            in_threads()

    threads = [threading.Thread(target=work) for _ in range(2)]
    for thread in threads:
        thread.start()
    try:
        for _ in range(forks):
            (child := FORK.Process(target=in_child)).start()
            child.join(20)
            child.kill()
            assert child.exitcode == 0
    finally:
        has_ended.set()
        for thread in threads:
            thread.join()


def test_a_fork_beside_decoders_and_new_loaders(tmp_path):
    write_dataset(tmp_path)
    options = {
        "windows": {CAMERA: 0, "action": 0},
        "normalize": {"action": "mean-std"},
        "batch_size": 8,
    }
    dataset, host = tensormill.open(tmp_path), tensormill.Host(memory_bytes=100_000)

    def epoch():
        return tensormill.digest(tensormill.Loader(dataset, host=host, **options))

    right = epoch()
    assert_forks_work(epoch, lambda: sys.exit(epoch() != right), 15)


@pytest.mark.parametrize("file", [None, "cells.kv"])
def test_a_fork_beside_puts_and_a_long_wait(tmp_path, file):
    store, rows = tensormill.kv.Store(file and tmp_path / file), np.ones((500, 64), "f4")

    def put():
        store.put(range(500), {"x": rows})
        time.sleep(0.01)

    put()
    waiter = threading.Thread(
        target=store.wait, args=[["late"]], kwargs={"count": 1, "timeout": 100}
    )
    waiter.start()
    assert_forks_work(put, lambda: sys.exit(int(store.get([3])["x"].sum() != 64)), 20)
    store.put([0], {"late": [1.0]})
    waiter.join()


def test_a_fork_beside_updates_loses_none(tmp_path):
    users, counted = tensormill.UserStore(4, tmp_path / "users"), []

    def add():
        users.update("ana", lambda state: np.add(state.z_long, 1, out=state.z_long))
        counted.append(1)

    def add_and_rest():
        add()
        time.sleep(0.01)

    assert_forks_work(add_and_rest, add, 20)
    assert users.peek("ana").z_long[0] == len(counted) + 20


FORK_BESIDE_A_FIRST_UPDATE = """
import os, sys, threading, time, tensormill
users = tensormill.UserStore(4, sys.argv[1])
def add(state):
    state.z_long += 1
(first := threading.Thread(target=users.update, args=["ana", add])).start()
time.sleep(0.05)
assert first.is_alive(), "it is not compiling the rule"
if not os.fork():
    users.update("ana", add)
    os._exit(0)
first.join()
print(os.wait()[1], users.peek("ana").z_long[0])
"""


def test_a_fork_waits_for_a_store_that_compiles_its_rule(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORMILL_CACHE", str(tmp_path / "empty"))
    command = [sys.executable, "-c", FORK_BESIDE_A_FIRST_UPDATE, tmp_path / "users"]
    assert subprocess.check_output(command, text=True, timeout=100).split() == ["0", "2.0"]


def test_a_fork_inside_an_update_is_refused_and_harms_nothing(tmp_path):
    users, parent = tensormill.UserStore(4, tmp_path / "users"), os.getpid()

    def fork(state):
        state.z_long[:] = 7
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0

    try:
        users.update("ana", fork)
    except tensormill.UsageError:
        if os.getpid() == parent:
            raise
        try:
            users.list()
        except tensormill.UsageError as error:
            os._exit("forked in the middle" not in str(error))
    finally:
        if os.getpid() != parent:
            os._exit(1)
    assert tensormill.UserStore(4, tmp_path / "users").peek("ana").z_long[0] == 7


def end_once(command, is_under_way, sent):
    default = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, preexec_fn=default, stderr=subprocess.DEVNULL) as process:  # noqa: PLW1509
        while not is_under_way():
            assert process.poll() is None
            time.sleep(0.001)
        process.send_signal(sent)
        assert process.wait(10) == -sent


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("job", ["batches", "convert", "save", "fetch"])
def test_a_signal_leaves_no_partial_file(tmp_path, sent, job, monkeypatch):
    source, out, program = (
        tmp_path / "x.npy",
        tmp_path / "out",
        from_environment("TENSORMILL_COMMAND"),
    )
    np.lib.format.open_memmap(source, "w+", "f4", (200_000, 256))
    out.mkdir()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Server(tmp_path) as server:
        server.fault = lambda _: (200, {"Content-Length": "9999999"})
        save = f"import tensormill as tm; tm.open('{source}').save('{out}/new', fps=1)"
        commands = {
            "batches": [program, "batches", source, "--out", out / "epoch.npz"],
            "convert": [program, "convert", source, "--fps", "1", "--out", out / "new"],
            "save": [sys.executable, "-c", save],
            "fetch": [program, "fetch", "pusht", "--dir", out, "--url", server.url],
        }
        end_once(commands[job], lambda: any(out.glob(".partial*")), sent)
    assert not list(out.iterdir())


def test_ctrl_c_ends_compiling(tmp_path, monkeypatch):
    script = f"""
import os, signal, threading, time, tensormill as tm
from pathlib import Path
signal.signal(signal.SIGINT, signal.default_int_handler)
def is_compiling():
    return any("tensormill-comp" in it.read_text() for it in Path("/proc/self/task").glob("*/comm"))
def press():
    while not is_compiling():
        time.sleep(0.001)
    os.kill(os.getpid(), signal.SIGINT)
plugin = tm.Plugin("{ROOT}/components/built/tokenize.wasm")
threading.Thread(target=press, daemon=True).start()
try:
    tm.Loader(tm.demo_dataset(), host=tm.Host(components={{"sampler": plugin}}))
except KeyboardInterrupt:
    deadline = time.monotonic() + 2
    while is_compiling() and time.monotonic() < deadline:
        time.sleep(0.01)
    print(not is_compiling())
"""
    monkeypatch.setenv("TENSORMILL_CACHE", "")
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True\n"
