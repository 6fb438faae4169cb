"""The jobs that measure user state. They are served as `peers.py` serves its own."""

import os
import shutil
from typing import Any

import numpy as np
import user_store as prototype

import peers
import tensormill
from peers import Job

K, CANDIDATES, CHOSEN = 256, 64, 5
STORES: dict[str, Any] = {"ours": tensormill.UserStore, "prototype": prototype.UserTensorStore}


def write_users(path: str, users: int) -> Job:
    """The prototype writes its file, and ours imports it."""

    def run() -> None:
        store, rng = prototype.UserTensorStore(K, path), np.random.default_rng(0)
        for user in range(users):
            long, short = rng.standard_normal((2, K), np.float32)
            store.save_state(prototype.UserState(f"user{user}", long, short, rng.random()))
        store.persist()
        tensormill.UserStore(K, path)

    return run


def open_store(kind: str, path: str) -> Job:
    """Up to the first user's state, so that nothing is gained by putting work off."""
    return lambda: STORES[kind](K, path).get_state("user77")


def persist_one(kind: str, path: str, users: int) -> Job:
    """After every user has been read once, as in a server that has run for long."""
    if kind == "prototype":
        path = shutil.copy(path, f"{path}.copy.npz")
    store, rng = STORES[kind](K, path), np.random.default_rng(0)
    for user in range(users):
        store.get_state(f"user{user}")
    store.persist()

    def run() -> None:
        store.get_state(f"user{rng.integers(users)}").z_long += 0.5
        store.persist()

    return run


def flush(path: str) -> Job:
    """The prototype does not sync its file, and our next commit would wait for it."""

    def run() -> None:
        with open(f"{path}.copy.npz", "ab") as file:
            os.fsync(file.fileno())

    return run


def workload(steps: int) -> list[tuple[Any, Any, float]]:
    rng = np.random.default_rng(0)
    candidates = rng.standard_normal((8, CANDIDATES, K), np.float32) / np.float32(K**0.5)
    base = rng.standard_normal((8, CANDIDATES), np.float32)
    return [(candidates[at % 8], base[at % 8], rng.uniform(-1, 1)) for at in range(steps)]


def rule_in_sandbox(steps: int) -> Job:
    rule, work = tensormill.UserRule(K), workload(steps)

    def run() -> None:
        state = tensormill.UserState("user", np.zeros(K, np.float32), np.zeros(K, np.float32), 0.0)
        for candidates, base, reward in work:
            rule.learn(state, candidates, rule.rank(state, candidates, base), reward)

    return run


def rule_in_plain_numpy(steps: int) -> Job:
    """The formulas as they are written, in float32."""
    work = workload(steps)

    def run() -> None:
        long, short, average = np.zeros(K, np.float32), np.zeros(K, np.float32), 0.0
        for candidates, base, reward in work:
            scores = base + candidates @ (2 * long + 5 * short)
            weights = np.exp(scores - scores.max())
            probabilities, chosen = weights / weights.sum(), np.argsort(-scores)[:CHOSEN]
            pull = candidates[chosen].mean(axis=0) - probabilities @ candidates
            gradient = (reward - average) * pull
            long, short = long + 0.01 * gradient, 0.9 * short + 0.05 * gradient
            average = 0.95 * average + 0.05 * reward

    return run


def rule_in_tuned_numpy(steps: int) -> Job:
    """In float32 and in place, with one product for the gradient and no check of any input."""
    work = workload(steps)

    def run() -> None:
        long, short, average = np.zeros(K, np.float32), np.zeros(K, np.float32), 0.0
        for candidates, base, reward in work:
            scores = base + candidates @ (2 * long + 5 * short)
            chosen = scores.argsort()[: -CHOSEN - 1 : -1]
            weights = np.exp(scores - scores[chosen[0]])
            weights /= -weights.sum()
            weights[chosen] += 1 / CHOSEN
            direction, advantage = weights @ candidates, reward - average
            long += (0.01 * advantage) * direction
            short *= 0.9
            short += (0.05 * advantage) * direction
            average += 0.05 * advantage

    return run


if __name__ == "__main__":
    peers.serve(globals())
