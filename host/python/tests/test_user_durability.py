"""The store under crashes, full disks and other writers, each in processes of their own."""

import itertools
import os
import random
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from multiprocessing import get_context

import numpy as np
import pytest

from tensormill import DataError, UserStore
from users_support import K, add_one, contents, expected, fill, random_states

FORK = get_context("fork")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "users.sqlite"


def in_processes(*jobs):
    processes = [FORK.Process(target=job) for job in jobs]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * len(jobs)


def count(state):
    state.reward_ma += 1
    state.z_long.fill(state.reward_ma)


def assert_whole(store):
    states = [store.peek(id) for id in store.list()]
    mean = np.mean([state.z_long for state in states], axis=0, dtype=np.float64)
    np.testing.assert_allclose(store.global_init_z, mean, rtol=1e-6)
    with closing(sqlite3.connect(store.database)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_two_processes_lose_no_update(path):
    start = FORK.Barrier(2)

    def write(own):
        start.wait()
        store = UserStore(K, path)
        for step in range(100):
            for id in "shared", own, f"{own}{step % 10}":
                store.update(id, count)

    in_processes(lambda: write("a"), lambda: write("b"))
    store = UserStore(K, path)
    counts = {f"{own}{at}": 10 for own in "ab" for at in range(10)} | {"a": 100, "b": 100}
    assert {id: store.peek(id).reward_ma for id in store.list()} == counts | {"shared": 200}
    assert_whole(store)
    assert os.listdir(path.parent) == [path.name]


def test_threads_and_forks_share_an_open_store(path):
    store = UserStore(K, path)

    def write(_=None):
        for _ in range(25):
            store.update("a", count)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, range(2)))
    in_processes(write, write)
    assert store.peek("a").reward_ma == 100


def test_two_writers_that_persist_keep_each_others_users(path):
    one, other, states = UserStore(K, path), UserStore(K, path), random_states("abcd")
    fill(one, states[::2]), fill(other, states[1::2]), one.persist()
    assert contents(UserStore(K, path)) == expected(states)


def test_kill_9_at_100_moments_loses_no_acknowledged_write(path):
    def write(acknowledge):
        store = UserStore(256, path)
        for step in itertools.count():
            if step % 2:
                store.update("single", count)
            else:
                count(store.get_state("left")), count(store.get_state("right"))
                store.save_state(*random_states([f"new {store.peek('left').reward_ma}"], 256))
                store.persist()
            acknowledge.send("single" if step % 2 else "left")

    rng, interrupted = random.Random(0), 0
    UserStore(256, path).reset("single")
    counts = {"single": 0, "left": 0}
    for _ in range(100):
        receiver, sender = FORK.Pipe(duplex=False)
        writer = FORK.Process(target=write, args=(sender,))
        writer.start()
        sender.close()
        counts[receiver.recv()] += 1
        time.sleep(rng.uniform(0, 0.01))
        os.kill(writer.pid, signal.SIGKILL)
        writer.join()
        with receiver, pytest.raises(EOFError):
            while True:
                counts[receiver.recv()] += 1
        interrupted += os.path.exists(f"{path}-journal")

        store = UserStore(256, path)
        found = {id: store.peek(id).reward_ma for id in counts}
        # The last write may have landed without its acknowledgement.
        assert sorted(found[id] - counts[id] for id in counts) in ([0, 0], [0, 1])
        assert store.peek("right").reward_ma == found["left"] == len(store.list()) - 3
        counts = found
    assert interrupted > 10
    assert_whole(store)


@pytest.mark.parametrize("room", ["none for the journal", "none for new pages"])
def test_a_full_disk_is_an_error_that_loses_nothing(path, tmp_path, room):
    states = random_states(map(str, range(200)), 256)
    old, new = states[:100], states[100:]
    fill(UserStore(256, path), old).export_npz(tmp_path / "out.npz")
    files = {file: file.read_bytes() for file in tmp_path.iterdir()}

    def write():
        store, usual = UserStore(256, path), resource.getrlimit(resource.RLIMIT_FSIZE)
        most = path.stat().st_size + 20_000 if room == "none for new pages" else 1000
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, usual[1]))
        with pytest.raises(DataError, match="full"):
            fill(store, new)
        assert contents(UserStore(256, path)) == expected(old)

        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, usual[1]))
        with pytest.raises(DataError, match="full"):
            store.update("0", add_one)
        with pytest.raises(DataError, match="too large"):
            store.export_npz(tmp_path / "out.npz")
        with pytest.raises(DataError, match="full"):
            UserStore(256, tmp_path / "out.npz")
        assert {file: file.read_bytes() for file in tmp_path.iterdir()} == files

        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        store.persist()

    in_processes(write)
    assert contents(UserStore(256, path)) == expected(states)
    assert_whole(UserStore(256, path))


def test_ctrl_c_ends_a_wait_for_another_writer(path, ctrl_c):
    store = UserStore(K, path)
    hold = (
        "import sys, tensormill as t; t.UserStore(4, sys.argv[1]).update('a', lambda _: input('>'))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold, path], **pipes) as holder:
        assert holder.stdout.read(1) == b">"
        with pytest.raises(KeyboardInterrupt):
            ctrl_c()
            store.update("b", add_one)
        holder.communicate(b"\n")
    assert store.list() == ["a"]
