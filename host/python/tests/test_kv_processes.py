"""Producers and consumers in processes of their own, and producers that die."""

import contextlib
import filecmp
import json
import multiprocessing
import multiprocessing.dummy
import os
import re
import resource
import signal
import subprocess
import time

import numpy as np
import pytest

from kv_support import valkey, wait_until
from support import from_environment, run
from tensormill import DataError, kv

MODELS = ["6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification"]
CELLS, CELL_BYTES = 64, 100_000
MEMORY = 120 << 20
FORK = multiprocessing.get_context("fork")


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("valkey")
    with valkey(folder) as server, valkey(folder, nodes=3) as cluster:
        yield {"server": server, "cluster": cluster}


@pytest.fixture
def store(request, tmp_path, kind):
    if kind in ("memory", "file"):
        return kv.Store(tmp_path / "kv" if kind == "file" else None)
    url, clients = request.getfixturevalue("servers")[kind]
    for client in clients:
        client.flushall()
    return kv.Store(url)


def tokens(text):
    return np.frombuffer(text.encode("utf-32-le"), np.int32)


def generate(store, samples, order):
    for part in np.array_split(order, 20):
        chosen = [samples[index] for index in part]
        batch = {name: [sample[name] for sample in chosen] for name in ("question", "about")}
        store.put(part, batch | {"response": [tokens(sample["solution"]) for sample in chosen]})


def score(store, samples, order):
    for part in np.array_split(order[::-1], 7):
        store.wait("response", indexes=part, timeout=120)
        correct = np.array([samples[index]["is_correct"] for index in part])
        store.put(part, {"correct": correct, "reward": correct.astype(np.float32)})


@pytest.mark.parametrize("kind", ["memory", "file", "server", "cluster"])
def test_gsm8k_passes_from_two_producers_to_a_consumer(store, kind):
    path = from_environment("TENSORMILL_FIXTURES") / "data/rollouts/gsm8k.jsonl"
    samples = [
        {"question": line["question"], "about": {"model": model, "truth": line["ground_truth"]}}
        | line[model]
        for line in map(json.loads, path.read_text().splitlines())
        for model in MODELS
    ]
    assert len(samples) == 1319 * 4
    order = np.random.default_rng(0).permutation(len(samples))
    # Memory is one process's own, so there the producers are threads.
    start = multiprocessing.dummy.Process if kind == "memory" else FORK.Process
    producers = [start(target=work, args=(store, samples, order)) for work in (generate, score)]
    for producer in producers:
        producer.start()

    fields, seen = ["about", "correct", "question", "response", "reward"], []
    while len(seen) < len(samples):
        indexes = store.wait(fields, count=min(512, len(samples) - len(seen)), timeout=120)
        batch = store.get(indexes, to="torch")
        assert batch["reward"].shape == (len(indexes),) and batch["response"].is_nested
        for at, (index, response) in enumerate(
            zip(indexes, batch["response"].unbind(), strict=True)
        ):
            assert samples[index] == {
                "question": batch["question"][at],
                "about": batch["about"][at],
                "solution": "".join(map(chr, response.tolist())),
                "is_correct": batch["correct"][at].item(),
            }
        assert batch["reward"].tolist() == batch["correct"].tolist()
        assert store.clear(indexes) == len(indexes) * len(fields)
        seen += indexes
    for producer in producers:
        producer.join()
    assert sorted(seen) == list(range(len(samples))) and store.ready("response") == []


def write_for_ever(store):
    """Each put replaces some cells and adds as many, and all hold its number."""
    for turn in range(1, 256):
        values = np.full((CELLS, CELL_BYTES), turn, np.uint8)
        store.put(range(CELLS), {"latest": values, f"turn{turn}": values[:, :1]})


@pytest.mark.parametrize("kind", ["file", "server", "cluster"])
def test_a_killed_writer_leaves_whole_puts_and_nothing_after_a_clear(request, store, kind):
    for delay in np.random.default_rng(0).uniform(0, 0.1, 8):
        writer = FORK.Process(target=write_for_ever, args=(store,))
        writer.start()
        store.wait("latest", count=1, timeout=60)
        time.sleep(delay)
        writer.kill()
        writer.join()

        # A commit that was sent just before the end may yet arrive, so one read has to tell all.
        latest = store.get(range(CELLS), "latest")["latest"]
        assert latest.min() == latest.max() and f"turn{latest.max()}" in store.schema()
        assert all(indexes in ([], list(range(CELLS))) for indexes in store.list().values())
        store.clear()
    if kind != "file":
        assert not any(client.keys() for client in request.getfixturevalue("servers")[kind][1])


@pytest.mark.parametrize("kind", ["cluster"])
def test_a_put_that_a_clear_overtakes_stores_nothing(servers, store):
    (url, clients), indexes = servers["cluster"], np.arange(8000)
    store.put([0], {"x": [0]})
    (home,) = (client for client in clients if client.keys("*:index"))
    # A node that has only cells to take holds the put up.
    held = next(it for it in clients if it is not home and not it.keys("*:partitions"))
    other, process = kv.Store(url), held.info()["process_id"]
    with multiprocessing.dummy.Pool(2) as pool:
        os.kill(process, signal.SIGSTOP)
        try:
            put = pool.apply_async(store.put, (indexes, {"x": indexes}))
            wait_until(lambda: b"pending" in home.hvals("tensormill:1:{partition:default}:bundles"))
            clear = pool.apply_async(other.clear)
            wait_until(lambda: not home.keys("*:index"))
        finally:
            os.kill(process, signal.SIGCONT)
        with pytest.raises(DataError, match="was cleared during a put"):
            put.get()
        assert clear.get() == 1
    assert store.list() == {} and not any(client.keys("*:cells:*") for client in clients)


@pytest.mark.parametrize("kind", ["server", "cluster"])
@pytest.mark.parametrize("indexes", [[0, 1, 2], None])
def test_a_clear_whose_reply_a_signal_cuts_off_counts_and_frees_its_cells(
    store, kind, servers, indexes
):
    nodes = servers[kind][1]
    store.put([0, 1, 2], {"x": [1, 2, 3]})
    earlier = signal.signal(signal.SIGALRM, lambda *_: None)
    for node in nodes:
        node.client_pause(600, all=False)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    count = store.clear(indexes)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, earlier)
    assert count == 3
    left = [
        key for node in nodes for kept in ("*:cells:*", "*:receipt:*") for key in node.keys(kept)
    ]
    assert left == []


@pytest.mark.parametrize("kind", ["server", "cluster"])
def test_a_later_put_frees_a_killed_writers_bundles(store, kind, servers):
    url, nodes = servers[kind]

    def bundles():
        return sum(len(node.keys("*:cells:*")) for node in nodes)

    store.put([0], {"kept": [7]})
    with contextlib.closing(FORK.Queue()) as started:

        def write():
            hasty = kv.Store(f"{url}?socket_timeout=0.5")
            started.put(None)
            hasty.put(range(2000), {"lost": np.zeros((2000, CELL_BYTES), np.uint8)})

        writer = FORK.Process(target=write)
        writer.start()
        started.get()
    wait_until(lambda: bundles() > 1)
    writer.kill()
    writer.join()
    assert bundles() > 1
    time.sleep(1.2)
    store.put([0], {"kept": [8]})
    assert bundles() == 1 and store.list() == {"kept": [0]}


@pytest.mark.parametrize("kind", ["file", "server"])
@pytest.mark.parametrize("suffix", ["jsonl", "safetensors"])
def test_the_command_moves_a_file_that_is_larger_than_its_memory(store, tmp_path, suffix):
    def command(*arguments):
        def limit():
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))

        arguments = [from_environment("TENSORMILL_COMMAND"), "kv", *arguments]
        return subprocess.run(
            arguments, check=False, preexec_fn=limit, capture_output=True, text=True
        )

    place, first, second = store._location, tmp_path / f"a.{suffix}", tmp_path / f"b.{suffix}"
    # The samples grow suddenly, so that the earlier ones say nothing of their size.
    store.put(range(900), {"text": ["a"] * 600 + [str(at % 10) * 500_000 for at in range(300)]})
    for arguments in [
        ["get", place, "--out", first],
        ["put", place, first, "--partition", "copy"],
        ["get", place, "--out", second, "--partition", "copy"],
    ]:
        assert command(*arguments).stderr == ""
    assert first.stat().st_size > MEMORY and filecmp.cmp(first, second, shallow=False)

    store.put([0], {"text": ["a" * MEMORY]})
    run(
        from_environment("TENSORMILL_COMMAND"), "kv", "get", place, "--indexes", "0", "--out", first
    )
    for arguments in ["get", place, "--out", second], ["put", place, first]:
        refused = command(*arguments)
        assert refused.returncode > 0 and re.search(
            "cannot allocate|not fit in memory", refused.stderr
        )
