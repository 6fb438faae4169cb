"""Users with known states, and a rule that misbehaves."""

import numpy as np

from support import ROOT
from tensormill import Host, Plugin, UserState

K = 4


def random_states(ids, k=K):
    rng = np.random.default_rng(3)
    return [UserState(id, *rng.standard_normal((2, k), np.float32), rng.random()) for id in ids]


def fill(store, states):
    for state in states:
        store.save_state(state)
    store.persist()
    return store


def bits(state):
    return state.z_long.tobytes(), state.z_short.tobytes(), state.reward_ma.hex()


def contents(store):
    return {id: bits(store.peek(id)) for id in store.list()}


def expected(states):
    return {state.user_id: bits(state) for state in states}


def add_one(state):
    state.z_long += 1


def misbehaving_host(**limits):
    plugin = Plugin(ROOT / "tests/plugins/built/misbehaving-rule.wasm")
    return Host(components={"user-state": plugin}, limits=limits)
