"""Claims from Python, among processes that are killed and servers that crash."""

import itertools
import multiprocessing
import pickle
import random
import subprocess
import sys
import time

import pytest

from kv_support import crashing, running, valkey, wait_until
from support import ROOT, from_environment, run
from tensormill import UsageError, kv

FORK = multiprocessing.get_context("fork")
GROUP, GROUPS, WORKERS = 4, 160, 4


def test_a_block_finishes_its_claim_or_gives_it_back(tmp_path):
    store = kv.Store(tmp_path / "kv")
    store.put(range(1, 12), {"x": range(11)})
    with pytest.raises(ZeroDivisionError), store.claim("x", task="train", group=4):
        _ = 1 / 0
    with store.claim("x", task="train", group=4) as claim:
        assert claim.indexes == [4, 5, 6, 7]
    with pytest.raises(kv.WaitTimeoutError, match="had 4 of 8 samples free") as raised:
        store.claim("x", task="train", count=8, group=4, timeout=0)
    assert raised.value.ready == [8, 9, 10, 11]

    claim = store.claim("x", task="train", group=4)
    pickle.loads(pickle.dumps(claim)).release()
    with pytest.raises(kv.ClaimLostError, match="no longer has this claim"):
        claim.done()
    with pytest.raises(kv.WaitTimeoutError, match="no field 'xx'; did you mean 'x'"):
        store.claim("xx", task="train", timeout=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": 6, "group": 4}, "6 make no whole groups of 4"),
        ({"count": 0}, "count"),
        ({"count": 2**20 + 1}, "1 to 1,048,576 samples"),
        ({"lease": 0}, "longer than 0"),
        ({"lease": float("nan")}, "lease must be a number of seconds"),
        ({"timeout": None}, "timeout must be a number of seconds"),
        ({"task": ""}, "a task's name cannot be empty"),
        ({"fields": []}, "must name the fields"),
    ],
)
def test_a_bad_claim_is_refused(options, message):
    with pytest.raises(UsageError, match=message):
        kv.Store().claim(**{"fields": "x", "task": "train"} | options)


def produce(store, progress, worker):
    """A restarted producer repeats the put that it was killed in."""
    while (group := progress[worker] * WORKERS + worker) < GROUPS:
        for index in range(group * GROUP, (group + 1) * GROUP, 2):
            store.put([index, index + 1], {"ids": [[index], [index + 1, 0]]})
        store.put(range(group * GROUP, (group + 1) * GROUP), {"reward": [group] * GROUP})
        progress[worker] += 1
        time.sleep(0.03)


def consume(store, folder):
    """It leaves each claim in a file before it finishes it, so that the store can say which count."""
    while True:
        claim = store.claim(["ids", "reward"], task="train", group=GROUP, lease=1)
        assert [ids[0] for ids in store.get(claim.indexes)["ids"]] == claim.indexes
        (folder / f"{claim._id}.part").write_bytes(pickle.dumps(claim))
        (folder / f"{claim._id}.part").rename(folder / f"{claim._id}.claim")
        time.sleep(0.01)
        try:
            claim.done()
        except kv.ClaimLostError:
            continue
        (folder / f"{claim._id}.done").touch()


def is_done(claim):
    try:
        claim.release()
    except UsageError:
        return True
    return False


@pytest.mark.parametrize("kind", ["file", "restart", "failover", "stall"])
def test_each_group_is_done_once_though_workers_and_servers_are_killed(tmp_path, kind):
    folder, progress, rng = tmp_path / "claims", FORK.RawArray("i", WORKERS), random.Random(0)
    folder.mkdir()
    with crashing(tmp_path, kind) as (location, crash):
        store = kv.Store(location)
        jobs = [(produce, store, progress, worker) for worker in range(WORKERS)]
        jobs += [(consume, store, folder)] * WORKERS

        def start(job):
            process = FORK.Process(target=job[0], args=job[1:], daemon=True)
            process.start()
            return process

        workers, has_crashed = list(map(start, jobs)), False
        for kills in itertools.count():
            time.sleep(0.05)
            assert all(worker.exitcode in (None, 0) for worker in workers) and kills < 2000
            if sum(progress) == GROUPS:
                break
            if sum(progress) > GROUPS // 3 and not has_crashed:
                has_crashed = crash("*:index")
            victim = rng.randrange(len(workers))
            workers[victim].kill()
            workers[victim].join()
            workers[victim] = start(jobs[victim])
        for worker in workers:
            worker.kill()
            worker.join()

        claims = {path.stem: pickle.loads(path.read_bytes()) for path in folder.glob("*.claim")}
        done = {name: claim.indexes for name, claim in claims.items() if is_done(claim)}
        assert has_crashed and {path.stem for path in folder.glob("*.done")} <= set(done)
        trained = [index for indexes in done.values() for index in indexes]
        while len(trained) < GROUPS * GROUP:
            with store.claim(["ids", "reward"], task="train", group=GROUP, timeout=20) as claim:
                trained += claim.indexes
        assert sorted(trained) == list(range(GROUPS * GROUP))
        with pytest.raises(kv.WaitTimeoutError):
            store.claim("ids", task="train", timeout=0)


def test_a_replaced_primary_takes_no_write_from_a_client_that_knew_no_replica(tmp_path):
    settings = "--enable-debug-command yes --repl-diskless-sync-delay 0"
    with running(tmp_path, 3, 3, settings) as nodes:
        store, (old, *others) = kv.Store(nodes[1].url), nodes
        old.client.execute_command("DEBUG", "DROP-CLUSTER-PACKET-FILTER", -2)
        nodes[3].client.execute_command("CLUSTER", "FAILOVER", "TAKEOVER")

        def first_primary(node):
            return min(node.client.execute_command("CLUSTER", "SLOTS"))[2][1]

        wait_until(lambda: {first_primary(node) for node in others} == {nodes[3].port})
        assert first_primary(old) == old.port
        for index in range(30):
            store.put([index], {"x": [index]})
        assert list(kv.Store(nodes[1].url).get(range(30))["x"]) == list(range(30))


def test_the_grpo_example_trains_on_each_group_once(tmp_path):
    rollouts = from_environment("TENSORMILL_FIXTURES") / "data/rollouts/gsm8k.jsonl"
    script = ROOT / "examples/python/grpo.py"
    said = run(sys.executable, script, rollouts, tmp_path / "kv")
    assert "1,319 groups were trained on, and 0 of them twice" in said


@pytest.fixture(params=["memory", "file", "server"])
def store(request, tmp_path):
    if request.param == "server":
        with valkey(tmp_path) as (url, _):
            yield kv.Store(url)
    else:
        yield kv.Store(tmp_path / "kv" if request.param == "file" else None)


def test_a_new_sample_at_a_claimed_index_ends_the_claim(store):
    store.put(range(4), {"x": range(4)})
    cleared, replaced = (store.claim("x", task="train", group=2) for _ in range(2))
    store.clear([0, 1, 2])
    store.put([2], {"x": [9]})
    cleared.done()
    with pytest.raises(kv.ClaimLostError):
        replaced.done()
    assert store.claim("x", task="train", group=2, timeout=0).indexes == [2, 3]


def test_a_password_reaches_a_child_and_no_other_pickle(tmp_path, monkeypatch):
    with running(tmp_path) as (node,):
        node.client.config_set("requirepass", "hush")
        store = kv.Store(node.url.replace("//", "//:hush@"))
        child = multiprocessing.get_context("spawn").Process(
            target=store.put, args=([0], {"x": [7]})
        )
        child.start()
        for secret in store, store.claim("x", task="train", timeout=60):
            with pytest.raises(UsageError, match="TENSORMILL_KV_PASSWORD"):
                pickle.dumps(secret)
        child.join()
        monkeypatch.setenv("TENSORMILL_KV_PASSWORD", "hush")
        pickled = pickle.dumps(kv.Store(node.url))
        assert b"hush" not in pickled and pickle.loads(pickled).get([0])["x"].tolist() == [7]


def test_a_misplaced_address_keeps_its_password():
    command = [from_environment("TENSORMILL_COMMAND"), "kv", "redis://:hush@127.0.0.1:1"]
    said = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    assert "redis://…" in said and "hush" not in said
