"""The npz that a store is named after, when it arrives late or changes."""

import os
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from tensormill import DataError, DataWarning, UserStore
from users_support import K, add_one


@pytest.fixture
def npz(tmp_path):
    return tmp_path / "users.npz"


def save(npz, **users):
    np.savez(npz, **{f"{id}_long": np.full(K, value, "f4") for id, value in users.items()})


def opened(npz):
    store = UserStore(K, npz)
    return {id: store.peek(id).z_long[0] for id in store.list()}


def test_what_only_the_npz_has_changed_is_taken_in(npz):
    store = UserStore(K, npz)
    save(npz, learned=1, deleted=1, changed=1, dropped=1)
    assert opened(npz) == {"learned": 1, "deleted": 1, "changed": 1, "dropped": 1}
    store.update("learned", add_one), store.delete("deleted")
    save(npz, learned=1, deleted=1, changed=5, added=7)
    assert opened(npz) == {"learned": 2, "changed": 5, "dropped": 1, "added": 7}
    assert b"deleted" not in store.database.read_bytes()


@pytest.mark.parametrize("change", [lambda it: it.update("a", add_one), lambda it: it.delete("a")])
def test_a_user_whom_both_have_changed_is_refused_until_one_side_is_chosen(npz, change):
    save(npz, a=1)
    store = UserStore(K, npz)
    change(store)
    save(npz, a=5, b=1)
    with pytest.raises(DataError, match="both it and its store have changed user 'a'"):
        UserStore(K, npz)
    assert "b" not in store.list()
    store.import_npz(npz, replace=True)
    store.update("a", add_one)
    assert opened(npz) == {"a": 6, "b": 1}


def test_a_store_without_fingerprints_keeps_what_it_has_learned(npz):
    def forget():
        with closing(sqlite3.connect(f"{npz}.sqlite")) as database:
            database.execute("DROP TABLE npz")

    save(npz, a=1, b=1)
    UserStore(K, npz).update("a", add_one), UserStore(K, npz).delete("b")
    forget()
    with pytest.warns(DataWarning, match="lacks user 'b', who counts as deleted"):
        assert opened(npz) == {"a": 2}
    forget()
    save(npz, late=3)
    os.utime(f"{npz}.sqlite", (0, 0))
    assert opened(npz) == {"a": 2, "late": 3}
