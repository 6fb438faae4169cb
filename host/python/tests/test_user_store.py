"""The store in everyday use, and beside the prototype."""

import copy
import os
import re
import sqlite3
import weakref
import zipfile
from contextlib import closing

import numpy as np
import pytest

import tensormill
from support import load_prototype
from tensormill import ConflictError, DataError, DataWarning, UsageError, UserState, UserStore
from users_support import (
    K,
    add_one,
    bits,
    contents,
    expected,
    fill,
    misbehaving_host,
    random_states,
)

ODD_IDS = ["a", "a_long", "a_short", "a_long_long", "a/b", "a//b", "/a", "../a", "a\\b", ".a"]
ODD_IDS += ["é", "e\u0301", "用户", "a.npy", " ", "'; DROP TABLE users; --", "1", "01", "x" * 1024]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "users.sqlite"


def script(module, path):
    """What users of the prototype do. It returns what a later run finds."""
    store = module.UserTensorStore(k=K, path=str(path))
    assert not store.global_init_z.any() and (store.k, store.path) == (K, str(path))
    store.get_state("edited and let go").z_long[1] = 3
    store.get_state("only read")
    kept, view = store.get_state("kept"), store.get_state("viewed").z_short[2:]
    table = np.ones((2, K), np.float32)
    store.save_state(module.UserState("saved", table[0], table[1], 0.25))
    store.persist()
    assert store.get_state("kept") is kept
    kept.z_long += 0.5
    kept.reward_ma = 0.1
    view[0] = -7
    table *= 2
    store.persist()

    later = module.UserTensorStore(K, str(path))
    ids = ["edited and let go", "only read", "kept", "viewed", "saved", "new"]
    return later.global_init_z.tobytes(), [bits(later.get_state(id)) for id in ids]


def test_a_script_of_the_prototypes_needs_only_another_import(tmp_path):
    theirs = script(load_prototype("user_store"), tmp_path / "theirs.npz")
    assert script(tensormill, tmp_path / "ours.npz") == theirs


def test_the_prototypes_file_is_imported_once_and_exported_exactly(tmp_path):
    prototype, npz, states = (
        load_prototype("user_store"),
        tmp_path / "users.npz",
        random_states(ODD_IDS),
    )
    states[0].z_long[:], states[0].reward_ma = [-0.0, 1e-45, 3.4e38, -1e-38], -0.0
    fill(prototype.UserTensorStore(K, str(npz)), states)
    original, store = npz.read_bytes(), UserStore(K, npz)
    assert contents(store) == expected(states)
    assert store.export_npz(tmp_path / "out.npz") == len(states)
    with np.load(npz) as theirs, np.load(tmp_path / "out.npz") as ours:
        assert sorted(ours.files) == sorted(theirs.files)
        for name in theirs.files:
            assert (ours[name].dtype, ours[name].shape) == (theirs[name].dtype, theirs[name].shape)
            assert ours[name].tobytes() == theirs[name].tobytes()

    store.delete("a")
    with pytest.raises(DataError, match="never changed"):
        store.export_npz(npz)
    assert "a" not in UserStore(K, npz).list() and npz.read_bytes() == original
    assert store.database == tmp_path / "users.npz.sqlite"


def test_odd_ids_round_trip_or_are_refused(path, tmp_path):
    states = random_states(ODD_IDS)
    store = fill(UserStore(K, path), states)
    store.export_npz(tmp_path / "out.npz")
    assert contents(UserStore(K, tmp_path / "out.npz")) == expected(states)
    assert store.list() == sorted(ODD_IDS)
    refused = {"": "empty", "a\0b": "NUL", "x" * 1025: "1024 bytes", "\ud800": "text", 7: "text"}
    for id, cause in refused.items():
        for call in store.get_state, store.delete, store.reset:
            with pytest.raises(UsageError, match=cause):
                call(id)
        with pytest.raises(UsageError, match=cause):
            store.save_state(*random_states([id]))


@pytest.mark.parametrize(
    "name", ["users", "new/folders/users.npz", ":memory:", "file:u?mode=memory"]
)
def test_any_path_reloads(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    fill(UserStore(K, name), random_states("ab"))
    assert contents(UserStore(K, name)) == expected(random_states("ab"))
    assert sum(file.is_file() for file in tmp_path.rglob("*")) == 1


class Payload:
    def __init__(self, trace):
        self.trace = trace

    def __reduce__(self):
        return os.mkdir, (self.trace,)


def test_object_arrays_are_never_unpickled(tmp_path):
    np.savez(tmp_path / "u.npz", a_long=np.array([Payload(str(tmp_path / "ran"))] * K))
    with pytest.raises(DataError, match="'a_long': object arrays"):
        UserStore(K, tmp_path / "u.npz")
    assert os.listdir(tmp_path) == ["u.npz"]


def test_another_k_version_or_database_is_refused(path, tmp_path):
    fill(UserStore(4, path), random_states("a")).export_npz(tmp_path / "u.npz")
    with pytest.raises(DataError, match="k = 4, not 8"):
        UserStore(8, path)
    with pytest.raises(DataError, match=re.escape("shape [4], but k = 8")):
        UserStore(8, tmp_path / "u.npz")
    for pragma, cause in ("user_version", "version 2"), ("application_id", "no user store"):
        with closing(sqlite3.connect(path)) as database:
            database.execute(f"PRAGMA {pragma} = 2")
        with pytest.raises(DataError, match=cause):
            UserStore(4, path)


def test_float64_is_rounded_and_never_stays(path, tmp_path):
    thirds, rounded = np.full(K, 1 / 3), np.full(K, 1 / 3, np.float32)
    np.savez_compressed(tmp_path / "u.npz", a_long=thirds)
    with pytest.raises(DataError, match="rounded"):
        UserStore(K, tmp_path / "u.npz", host=tensormill.Host(strict=True))
    with pytest.warns(DataWarning, match="rounded 1 vector from float64"):
        store = UserStore(K, tmp_path / "u.npz")
    state = store.get_state("a")
    assert bits(state) == bits(UserState("a", rounded, np.zeros(K, np.float32), 0.0))
    state.z_short = state.z_short + thirds
    store.persist()
    assert state.z_short.tobytes() == rounded.tobytes()
    assert store.get_state("new").z_long.dtype == np.float32


def test_a_nan_reaches_neither_the_file_nor_a_new_user(path):
    good, bad = random_states("ab")
    store = fill(UserStore(K, path), [good])
    bad.z_long[2] = np.nan
    with pytest.raises(UsageError, match=re.escape("user 'b': z_long[2] is NaN")):
        store.save_state(bad)
    with pytest.raises(UsageError, match="reward_ma is inf"):
        store.update("a", lambda state: setattr(state, "reward_ma", np.inf))
    store.get_state("c").z_short[0] = np.nan
    store.get_state("d").reward_ma = 4.0
    with pytest.raises(UsageError, match="user 'c'"):
        store.persist()
    assert store.list() == ["a"] and store.peek("new").z_long.tolist() == good.z_long.tolist()
    store.reload("c")
    store.persist()
    assert UserStore(K, path).peek("d").reward_ma == 4


def test_an_import_is_all_or_nothing_unless_told_otherwise(path, tmp_path):
    store, npz, ones = UserStore(K, path), tmp_path / "u.npz", np.ones(K, np.float32)
    np.savez(npz, a_long=ones, b_long=ones * np.nan, c_long=ones)
    with pytest.raises(DataError, match="user 'b'"):
        store.import_npz(npz)
    store.reset("c")
    with pytest.warns(DataWarning), pytest.raises(DataError, match="another state for user 'c'"):
        store.import_npz(npz, skip_invalid=True)
    assert store.list() == ["c"]
    with pytest.warns(DataWarning, match="user 'b'"):
        assert store.import_npz(npz, skip_invalid=True, replace=True) == 2
    assert store.list() == ["a", "c"] and store.global_init_z.tolist() == [1] * K

    with zipfile.ZipFile(npz, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a_long.npy", bytes(20_000_000))
    with pytest.raises(DataError, match="larger than"):
        store.import_npz(npz)


def test_the_mean_is_current_and_keeps_no_trace_of_earlier_vectors(path):
    store, other, states = UserStore(K, path), UserStore(K, path), random_states("abcde")
    assert not store.peek("new").z_long.any()
    fill(other, states)
    other.update("a", lambda state: state.z_long.fill(3e38))
    other.delete("a")
    mean = np.mean([state.z_long for state in states[1:]], axis=0, dtype=np.float64)
    new = store.get_state("new")
    assert new.z_long.tolist() == mean.astype(np.float32).tolist() and not new.z_short.any()


def test_persist_raises_on_a_conflict_and_keeps_both_sides(path):
    fill(UserStore(K, path), random_states(["changed", "deleted", "only read", "never read"]))
    ours, theirs = UserStore(K, path), UserStore(K, path)
    held = {id: ours.get_state(id) for id in ["changed", "deleted", "made twice", "ours alone"]}
    ours.get_state("only read"), ours.get_state("new, and only read")
    for id in "changed", "made twice", "only read", "new, and only read", "never read":
        theirs.update(id, add_one)
    theirs.delete("deleted")
    for state in held.values():
        state.reward_ma = 9.0
    ours.save_state(*random_states(["never read"]))

    before = contents(theirs)
    with pytest.raises(ConflictError, match="user 'changed' and 3 more") as conflict:
        ours.persist()
    assert conflict.value.user_ids == ["changed", "deleted", "made twice", "never read"]
    with pytest.raises(ConflictError):
        ours.update("changed", add_one)
    assert contents(theirs) == before

    ours.delete("deleted")
    for id in "changed", "made twice", "never read":
        ours.reload(id)
    assert bits(held["changed"]) == before["changed"]
    ours.persist()
    assert contents(theirs) == before | {"ours alone": bits(held["ours alone"])}


def test_a_copy_that_is_saved_after_its_original_was_let_go_still_conflicts(path):
    ours = UserStore(K, path)
    stale, original = copy.deepcopy(ours.get_state("a")), weakref.ref(ours.get_state("a"))
    ours.persist()
    assert original() is None
    UserStore(K, path).update("a", add_one)
    stale.reward_ma = 1.0
    with pytest.raises(ConflictError):
        fill(ours, [stale])


def test_update_takes_in_unsaved_edits_and_a_failed_one_changes_nothing(path):
    store = UserStore(K, path)
    state = store.get_state("a")
    state.z_short += 2
    assert bits(store.update("a", add_one)) == bits(state)
    assert (state.z_long.tolist(), state.z_short.tolist()) == ([1] * K, [2] * K)
    store.persist()
    with pytest.raises(ZeroDivisionError):
        store.update("a", lambda state: (add_one(state), 1 / 0))
    with pytest.raises(UsageError, match="within its own `update`"):
        store.update("a", lambda state: store.get_state("b"))
    with pytest.raises(UsageError, match="must keep that id"):
        store.update("a", lambda state: random_states("b")[0])
    assert contents(UserStore(K, path)) == expected([state])
    store.end_visit("a")
    assert (state.z_long.tolist(), state.z_short.tolist()) == ([1] * K, [0] * K)
    assert store.delete("a") and not store.delete("a")
    assert fill(store, []).list() == []


def test_a_plugin_replaces_the_rule(path):
    store = UserStore(K, path, host=misbehaving_host())
    store.learn("a", np.eye(K), store.rank("a", np.eye(K)), 2)
    assert store.peek("a").z_long.tolist() == [3] * K
    faulty = UserStore(K, path, config={"fault": "nan-state"}, host=misbehaving_host())
    with pytest.raises(tensormill.PluginError, match="broke its contract"):
        faulty.learn("a", np.eye(K), faulty.rank("a", np.eye(K)), 2)
    assert store.peek("a").z_long.tolist() == [3] * K


def test_a_user_who_was_read_is_ranked_by_what_another_writer_learns(tmp_path):
    server, learner = UserStore(4, tmp_path / "users"), UserStore(4, tmp_path / "users")
    learner.update("ana", lambda state: state.z_long.put(1, 1))
    held = server.get_state("ana")
    learner.update("ana", lambda state: state.z_long.put(3, 9))
    assert server.rank("ana", np.eye(4), count=1).chosen[0] == 3
    held.z_long[2] = 20
    assert server.rank("ana", np.eye(4), count=1).chosen[0] == 2
    with pytest.raises(ConflictError):
        server.persist()


@pytest.mark.parametrize(
    "address",
    ["redis://:secret@127.0.0.1:1/0", "redsi://:secret@127.0.0.1:1", "s3:/secret/users.npz"],
)
def test_an_address_never_becomes_a_file(tmp_path, monkeypatch, address):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(
        tensormill.Error, match="connection failed|URL is written|is no file"
    ) as raised:
        UserStore(4, address)
    assert "secret" not in str(raised.value)
    assert os.listdir() == []
