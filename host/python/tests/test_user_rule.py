"""The rule in the sandbox, against a statement of it in NumPy."""

import copy
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tensormill import RefusedError, UsageError, UserRule, UserState, UserStore
from users_support import K, bits, contents, random_states

DEFAULTS = {"beta_long": 2, "beta_short": 5, "eta_long": 0.01, "eta_short": 0.05}
DEFAULTS |= {"tau": 1, "alpha": 0.05, "decay": 0.1}
OTHERS = {"beta_long": 1, "beta_short": 3, "eta_long": 0.03, "eta_short": 0.02}
OTHERS |= {"tau": 0.5, "alpha": 0.2, "decay": 0.3}


def numpy_rank(state, candidates, base, *, beta_long, beta_short, tau, **_):
    scores = base + candidates @ (beta_long * state.z_long + beta_short * state.z_short)
    weights = np.exp((scores - scores.max()) / tau)
    return scores, weights / weights.sum()


def numpy_learn(state, candidates, chosen, probabilities, reward, gate, parameters):
    advantage = gate * (reward - state.reward_ma)
    if abs(advantage) < 1e-6 or len(chosen) == 0:
        return
    pull = candidates[np.unique(chosen)].mean(axis=0) - probabilities @ candidates
    gradient = advantage / parameters["tau"] * pull
    state.z_long = state.z_long + parameters["eta_long"] * gradient
    state.z_short = (1 - parameters["decay"]) * state.z_short + parameters["eta_short"] * gradient
    state.reward_ma = (1 - parameters["alpha"]) * state.reward_ma + parameters["alpha"] * reward


@pytest.mark.parametrize(("k", "given", "parameters"), [(256, {}, DEFAULTS), (37, OTHERS, OTHERS)])
def test_1000_steps_match_numpy(k, given, parameters):
    rule, rng = UserRule(k, given), np.random.default_rng(0)
    ours = UserState("u", np.zeros(k, np.float32), np.zeros(k, np.float32), 0.0)
    exact = UserState("u", np.zeros(k), np.zeros(k), 0.0)
    taste = rng.standard_normal(k)
    for step in range(1000):
        candidates, base = rng.standard_normal((64, k)) / k**0.5, rng.standard_normal(64)
        ranking = rule.rank(ours, candidates, base, seed=step if step % 2 else None)
        scores, probabilities = numpy_rank(exact, candidates, base, **parameters)
        np.testing.assert_allclose(ranking.scores, scores, atol=1e-5)
        np.testing.assert_allclose(ranking.probabilities, probabilities, rtol=1e-4)
        if step % 2 == 0:
            np.testing.assert_allclose(scores[ranking.chosen], np.sort(scores)[:-6:-1], atol=1e-5)

        reward, gate = (candidates[ranking.chosen] @ taste).mean(), rng.choice([0, 1e-8, 0.3, 1])
        chosen = {3: [], 5: [7, 7, 2]}.get(step % 10, ranking.chosen)
        rule.learn(ours, candidates, ranking._replace(chosen=chosen), reward, gate=gate)
        numpy_learn(exact, candidates, chosen, probabilities, reward, gate, parameters)
        if step % 100 == 50:
            rule.end_visit(ours)
            exact.z_short = np.zeros(k)
        np.testing.assert_allclose(ours.z_long, exact.z_long, atol=1e-7)
        np.testing.assert_allclose(ours.z_short, exact.z_short, atol=1e-6)
        assert ours.reward_ma == pytest.approx(exact.reward_ma, abs=1e-12)
    assert ours.z_long.dtype == np.float32 and np.abs(ours.z_long).max() > 1e-3

    rule.reset(ours)
    assert not ours.z_long.any() and not ours.z_short.any() and ours.reward_ma == 0


def test_a_batch_and_threads_give_the_bits_of_single_calls():
    rule, rng = UserRule(K), np.random.default_rng(1)
    together, alone = random_states("abc"), random_states("abc")
    candidates, base, rewards = rng.normal(size=(3, 9, K)), rng.normal(size=(3, 9)), [1, -1, 0.5]

    def single(at):
        ranking = rule.rank(alone[at], candidates[at], base[at], count=2, seed=at)
        rule.learn(alone[at], candidates[at], ranking, rewards[at])
        return ranking

    rankings = rule.rank_many(together, candidates, base, count=2, seeds=range(3))
    rule.learn_many(together, candidates, rankings, rewards)
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_equal(rankings, list(pool.map(single, range(3))))
    assert list(map(bits, together)) == list(map(bits, alone))
    with pytest.raises(UsageError, match="given twice"):
        rule.learn_many([alone[0]] * 3, candidates, rankings, rewards)
    with pytest.raises(UsageError, match="3 users, but 2 of rewards"):
        rule.learn_many(alone, candidates, rankings, rewards[:2])


def test_a_stores_batch_applies_a_users_rewards_in_order(tmp_path):
    batched, single = UserStore(K, tmp_path / "batched"), UserStore(K, tmp_path / "single")
    candidates, ids, rewards = np.eye(K), list("babb"), [1, 2, -3, 4]
    ranking = single.rank("a", candidates, count=1)
    for store in batched, single:
        store.reset("a"), store.reset("b")
    batched.learn_many(ids, [candidates] * 4, [ranking] * 4, rewards)
    for id, reward in zip(ids, rewards, strict=True):
        single.learn(id, candidates, ranking, reward)
    assert contents(batched) == contents(single) and single.peek("b").z_long.any()


def test_any_layout_and_any_number_of_candidates_is_ranked():
    rule, [state] = UserRule(K), random_states("a")
    candidates = np.random.default_rng(2).standard_normal((K, K), np.float32)
    for other in np.asfortranarray(candidates), candidates.astype(">f8"), candidates.tolist():
        np.testing.assert_equal(rule.rank(state, other), rule.rank(state, candidates))
    assert sorted(rule.rank(state, candidates, count=99, seed=0).chosen) == list(range(K))
    assert len(rule.rank(state, []).chosen) == 0
    assert rule.rank(state, np.zeros((2, K)), [-3e38, 3e38]).probabilities.tolist() == [0, 1]


def test_bad_input_is_named_and_changes_nothing():
    rule, [state], candidates = UserRule(K), random_states("a"), np.eye(K)
    before, ranking, gap = copy.deepcopy(state), rule.rank(state, candidates), np.eye(K)
    gap[2, 1] = np.nan
    for message, call in {
        "candidates[2][1] is NaN": lambda: rule.rank(state, gap),
        "user 'a': candidates[2][1]": lambda: rule.learn(state, gap, ranking, 1),
        "shape [n, 4], not [2, 8]": lambda: rule.rank(state, np.ones((2, 8))),
        "base has 1 value, not 4": lambda: rule.rank(state, candidates, [1]),
        "count must be a whole number": lambda: rule.rank(state, candidates, count=-1),
        "the reward is inf": lambda: rule.learn(state, candidates, ranking, np.inf),
        "too large for float32": lambda: rule.learn(state, candidates, ranking, 1e300),
        "only 4": lambda: rule.learn(state, candidates, ranking._replace(chosen=[4]), 1),
        "from 0 up": lambda: rule.learn(state, candidates, ranking._replace(chosen=[-1]), 1),
        "must be a UserState": lambda: rule.rank("a", candidates),
    }.items():
        with pytest.raises(UsageError, match=re.escape(message)):
            call()
    assert bits(state) == bits(before)
    for parameters, message in ({"tau": 0}, "above 0"), ({"tua": 1}, "unknown field `tua`"):
        with pytest.raises(RefusedError, match=message):
            UserRule(K, parameters)
