"""Threads, signals, forks and memory."""

from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from multiprocessing import get_context

import numpy as np
import pytest

import tensormill
from support import (
    WINDOWS,
    misbehaving,
    needs_proc,
    prefetching_threads,
    resident_bytes,
    wide_dataset,
)
from tensormill import Host, Loader, digest


@pytest.fixture(scope="module")
def wide():
    return wide_dataset()


def test_two_threads_share_a_dataset_a_loader_and_a_frozen_recipe(dataset):
    shared = Loader(dataset, windows=WINDOWS, normalize="mean-std")
    frozen = shared.freeze()

    def work(seed):
        own = Loader(dataset, windows=WINDOWS, normalize="quantile", seed=seed, batch_size=8)
        taken = [frozen.denormalize(shared.take(range(seed, 300))) for _ in range(20)]
        return digest(own), digest(taken)

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, range(16))) == list(map(work, range(16)))


@pytest.mark.parametrize("call", ["next", "next on threads", "take", "normalize", "fit"])
def test_ctrl_c_stops_an_endless_call(wide, dataset, ctrl_c, call):
    # Longer than the test run may take, so that the limit cannot be what ends the call.
    host = Host(threads=2 if call == "next on threads" else 1, limits={"time": "60min"})
    options = {"transforms": misbehaving("loop"), "batch_size": 64, "host": host}
    loader = Loader(wide if call == "next on threads" else dataset, **options)
    endless = {
        "take": lambda: loader.take([0]),
        "normalize": lambda: loader.freeze().normalize({"action": [0, 0]}),
        "fit": lambda: Loader(dataset, normalize="mean-std", **options),
    }.get(call, lambda: next(iter(loader)))
    with pytest.raises(KeyboardInterrupt):
        ctrl_c()
        endless()
    assert sum(len(batch["frame"]) for batch in Loader(wide, batch_size=64)) == wide.frames


def test_an_epoch_on_threads_goes_on_in_a_forked_child(wide):
    batches = iter(Loader(wide, batch_size=64, host=Host(threads=2)))
    next(batches)
    fork = get_context("fork")
    results = fork.Queue()
    child = fork.Process(target=lambda: results.put(digest(batches)))
    child.start()
    assert results.get(timeout=120) == digest(batches)
    child.join()


@needs_proc
def test_an_abandoned_iterator_leaves_no_thread_or_memory(wide):
    loader = Loader(wide, batch_size=64, host=Host(threads=2))
    batches = iter(loader)
    list(islice(batches, 2))
    assert prefetching_threads() == 2
    del batches

    def abandon(times):
        for _ in range(times):
            next(iter(loader))
        return resident_bytes()

    # Each iterator has 8 MB under way, so a leak would come to 1.6 GB.
    settled = abandon(20)
    assert abandon(200) - settled < 50e6
    # A joined thread can stay listed for a moment.
    assert any(prefetching_threads() == 0 for _ in range(10_000))


@needs_proc
def test_memory_stays_flat_over_100_epochs():
    windows = {"state": 0, "action": range(16)}
    loader = Loader(tensormill.demo_dataset(), windows=windows, normalize="mean-std", batch_size=32)

    def run(epochs):
        for _ in range(epochs):
            assert sum(len(batch["state"]) for batch in loader) == loader.samples
        return resident_bytes()

    # Even one small object lost with each batch would exceed this.
    settled = run(3)
    assert run(100) - settled < 16 * 100 * len(loader)


def test_a_kept_view_of_a_large_batch_outlasts_later_batches():
    rows = np.arange(1000 * 300, dtype="f4").reshape(1000, 300)
    loader = tensormill.Loader(tensormill.Dataset({"x": rows}), shuffle=False, batch_size=128)
    kept = [batch["x"][1:3] for at, batch in enumerate(loader) if at % 3 == 0]
    assert np.array_equal(np.concatenate([batch["x"] for batch in loader]), rows)
    assert np.array_equal(kept, [rows[start + 1 : start + 3] for start in (0, 384, 768)])
