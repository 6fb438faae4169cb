"""Users on Valkey, on a cluster, and across a crash of either."""

import multiprocessing
import os
import signal
import time
from fractions import Fraction

import numpy as np
import pytest

from kv_support import crashing, running, valkey, wait_until
from tensormill import ConflictError, DataError, UsageError, UserStore
from users_support import K, add_one, bits, contents, expected, fill, random_states

FORK = multiprocessing.get_context("fork")
KEYS = "tensormill:1:{users:default}"


@pytest.fixture(scope="module", params=[1, 3], ids=["server", "cluster"])
def servers(request, tmp_path_factory):
    with valkey(tmp_path_factory.mktemp("valkey"), request.param) as started:
        yield started


@pytest.fixture
def url(servers):
    for client in servers[1]:
        client.flushall()
    return servers[0]


def home(servers):
    return next(client for client in servers[1] if client.keys("*:header"))


def test_a_server_learns_and_ranks_as_a_file_does(url, tmp_path):
    def use(store):
        rng, ids = np.random.default_rng(0), ["ana", "bo", "ana", "é}{"]
        for step in range(20):
            candidates = rng.standard_normal((4, 8, K))
            rankings = store.rank_many(ids, candidates, seeds=range(step, step + 4))
            assert repr(rankings[0]) == repr(store.rank("ana", candidates[0], seed=step))
            store.learn_many(ids, candidates, rankings, rng.random(4))
        store.end_visit("ana"), store.reset("bo")
        return contents(store), store.global_init_z.tobytes()

    assert use(UserStore(K, url)) == use(UserStore(K, tmp_path / "users"))


def test_users_move_between_a_file_and_a_server(url, tmp_path):
    states = random_states([f"user{at}" for at in range(3000)])
    fill(UserStore(K, tmp_path / "first"), states).export_npz(tmp_path / "out.npz")
    assert UserStore(K, url).import_npz(tmp_path / "out.npz") == len(states)
    UserStore(K, url).export_npz(tmp_path / "back.npz")
    assert contents(UserStore(K, tmp_path / "back.npz")) == expected(states)
    assert UserStore(2 * K, f"{url}?store=other").list() == []
    with pytest.raises(DataError, match="k = 4, not 8"):
        UserStore(8, url)


def test_the_mean_is_exact_and_a_deleted_user_leaves_no_trace(url, servers):
    store, states = UserStore(K, url), random_states("abcdefghijklm")
    for state in states:
        fill(UserStore(K, url), [state])
    store.update("a", lambda state: state.z_long.fill(3e38))
    assert store.delete("a") and not store.delete("a")
    sums = [sum(Fraction(float(it.z_long[at])) for it in states[1:]) for at in range(K)]
    assert store.peek("new").z_long.tolist() == [np.float32(float(it / 12)) for it in sums]
    assert store.list() == list("bcdefghijklm") and home(servers).llen(f"{KEYS}:tallies") == 1


def test_a_conflict_is_reported_and_nothing_is_written(url):
    theirs = fill(UserStore(K, url), random_states(["changed", "deleted"]))
    ours = UserStore(K, url)
    for id in "changed", "deleted", "made twice", "ours alone":
        ours.get_state(id).reward_ma = 9.0
    (
        theirs.update("changed", add_one),
        theirs.update("made twice", add_one),
        theirs.delete("deleted"),
    )
    before = contents(theirs)
    with pytest.raises(ConflictError) as conflict:
        ours.persist()
    assert conflict.value.user_ids == ["changed", "deleted", "made twice"]
    with pytest.raises(UsageError, match="reward_ma is inf"):
        theirs.update("changed", lambda state: setattr(state, "reward_ma", np.inf))
    assert contents(theirs) == before
    assert bits(ours.reload("changed")) == before["changed"]


def test_a_slow_or_killed_writer_loses_no_update(url):
    store, other, calls = UserStore(K, url), UserStore(K, url), []

    def overtaken(state):
        calls.append(calls or other.update("a", add_one))
        add_one(state)

    assert store.update("a", overtaken).z_long[0] == len(calls) == 2
    writer = FORK.Process(
        target=store.update, args=("a", lambda _: os.kill(os.getpid(), signal.SIGKILL))
    )
    writer.start()
    writer.join()
    assert store.update("a", add_one).z_long[0] == 3


def test_a_lost_or_damaged_user_never_passes_for_a_new_one(url, servers, tmp_path):
    store = fill(UserStore(K, url), random_states("ab"))
    client = home(servers)
    client.hset(f"{KEYS}:states", "a", client.hget(f"{KEYS}:states", "b"))
    with pytest.raises(DataError, match="user 'a' fails its checksum"):
        store.peek("a")
    with pytest.warns(match="user 'a'"):
        assert store.export_npz(tmp_path / "rest.npz", salvage=True) == 1
    client.delete(f"{KEYS}:states")
    with pytest.raises(DataError, match="has lost a part of the store"):
        store.peek("b")
    client.flushall()
    UserStore(K, url)
    with pytest.raises(DataError, match="has lost the store"):
        store.peek("b")


def test_ranking_many_users_takes_one_round_trip(url, servers):
    ids = [f"user{at}" for at in range(200)]
    store = fill(UserStore(K, url), random_states(ids[:150]))
    for client in servers[1]:
        client.config_resetstat()
    store.rank_many(ids, np.ones((200, 3, K)))
    scripts = [client.info("commandstats").get("cmdstat_eval", {}) for client in servers[1]]
    assert sum(it.get("calls", 0) + it.get("rejected_calls", 0) for it in scripts) == 1


def test_no_message_shows_the_password(tmp_path):
    with running(tmp_path) as (node,):
        store = UserStore(K, node.url.replace("//", "//default:secret@"))
        assert store.database == store.path == node.url
        with pytest.raises(UsageError, match="not a URL") as raised:
            store.export_npz("redis://:secret@127.0.0.1/a.npz")
        assert "secret" not in str(raised.value)


def add_a_hundred(store):
    for _ in range(100):
        store.update("a", add_one)
        time.sleep(0.005)


@pytest.mark.parametrize("kind", ["restart", "failover", "stall"])
def test_three_processes_that_each_add_a_hundred_leave_three_hundred(tmp_path, kind):
    with crashing(tmp_path, kind) as (url, crash):
        store = UserStore(K, url)
        writers = [FORK.Process(target=add_a_hundred, args=(store,)) for _ in range(3)]
        for writer in writers:
            writer.start()
        wait_until(lambda: store.peek("a").z_long[0] >= 50)
        assert any(writer.is_alive() for writer in writers) and crash("*:header")
        for writer in writers:
            writer.join()
        assert [writer.exitcode for writer in writers] == [0] * 3
        assert store.peek("a").z_long.tolist() == store.global_init_z.tolist() == [300] * K


def test_a_write_returns_only_once_the_replica_has_it(tmp_path):
    with running(tmp_path, 1, 1, "--repl-diskless-sync-delay 0") as (primary, replica):
        # A new replica may take longer than that timeout to confirm its first write.
        UserStore(K, primary.url).update("a", add_one)
        store = UserStore(K, f"{primary.url}?socket_timeout=1")
        replica.process.send_signal(signal.SIGSTOP)
        with pytest.raises(DataError, match="a replica has not confirmed"):
            store.update("a", add_one)
