"""Ranking candidates for a user, and learning from rewards, in the sandbox."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import ArrayLike

from . import _native
from ._arguments import instance, to_json, whole_number
from ._arrays import Array
from ._host import Host, native_host
from .errors import UsageError

Column: TypeAlias = Iterable[Any]
"""One item for each user of a batch: a list, or an array with that as its first axis."""


@dataclass
class UserState:
    """What is known of one user."""

    user_id: str
    z_long: Array
    """The lasting preference: `k` values of float32."""
    z_short: Array
    """The preference in this visit."""
    reward_ma: float
    """The moving average of the user's rewards."""


class Ranking(NamedTuple):
    """A choice among candidates."""

    chosen: Array
    """The indexes of the chosen candidates, the first choice first."""
    scores: Array
    """Every candidate's score."""
    probabilities: Array
    """Every candidate's chance of being drawn first."""


class UserRule:
    """The host's `user-state` component, for vectors of length `k`. It stores nothing.

    A method that changes a state gives it new arrays. Threads may share a rule.
    """

    def __init__(
        self, k: int, config: Mapping[str, object] | None = None, *, host: Host | None = None
    ) -> None:
        config = {} if config is None else config
        instance("config", config, Mapping, 'a mapping such as {"tau": 0.5}')
        self.k = whole_number("k", k, least=1)
        self._native = _native.UserRule(self.k, to_json(dict(config)), native_host(host))

    def rank(
        self,
        state: UserState,
        candidates: ArrayLike,
        base: ArrayLike | None = None,
        *,
        count: int = 5,
        seed: int | None = None,
    ) -> Ranking:
        """Chooses the best `count` rows of `candidates`, or with a seed draws them at random."""
        return Ranking(*self._native.rank([(state, (candidates, base, count, seed))])[0])

    def rank_many(
        self,
        states: Iterable[UserState],
        candidates: Column,
        base: Column | None = None,
        *,
        count: int = 5,
        seeds: Column | None = None,
    ) -> list[Ranking]:
        """Like `rank` for each state, in one call into the sandbox."""
        rows = side_by_side(states, candidates=candidates, base=base, seeds=seeds)
        queries = [(state, (among, own, count, seed)) for state, among, own, seed in rows]
        return [Ranking(*ranked) for ranked in self._native.rank(queries)]

    def learn(
        self,
        state: UserState,
        candidates: ArrayLike,
        ranking: Ranking,
        reward: float,
        *,
        gate: float = 1.0,
    ) -> None:
        """Applies the reward that a ranking earned. `gate` is how much of it is put down to that."""
        self._native.learn([(state, (candidates, ranking, reward, gate))])

    def learn_many(
        self,
        states: Iterable[UserState],
        candidates: Column,
        rankings: Iterable[Ranking],
        rewards: Column,
        *,
        gates: Column | None = None,
    ) -> None:
        """Like `learn` for each of several different states, in one call into the sandbox."""
        requests = feedback(states, candidates, rankings, rewards, gates)
        if len({id(state) for state, _ in requests}) < len(requests):
            raise UsageError("a state is given twice, and would keep only its last reward")
        self._native.learn(requests)

    def end_visit(self, *states: UserState) -> None:
        """Clears the short-term vectors."""
        self._native.end_visit(states)

    def reset(self, *states: UserState) -> None:
        """Forgets all that was learned."""
        self._native.reset(states)


def feedback(
    users: Column, candidates: Column, rankings: Column, rewards: Column, gates: Column | None
) -> list[tuple[Any, tuple[Any, ...]]]:
    """Each user with their feedback, as the native module takes it."""
    rows = side_by_side(
        users, candidates=candidates, rankings=rankings, rewards=rewards, gates=gates
    )
    return [(user, (*given, 1.0 if gate is None else gate)) for user, *given, gate in rows]


def side_by_side(users: Column, **columns: Column | None) -> Iterable[tuple[Any, ...]]:
    """A row for each user. An absent column gives `None` in each."""
    if isinstance(users, str) or not isinstance(users, Iterable):
        raise UsageError(f"the users must be a list, not {type(users).__name__}")
    lists = [list(users)]
    for name, column in columns.items():
        column = [None] * len(lists[0]) if column is None else column
        instance(name, column, Iterable, "a list with an item for each user")
        lists.append(list(column))
        if len(lists[-1]) != len(lists[0]):
            raise UsageError(f"there are {len(lists[0])} users, but {len(lists[-1])} of {name}")
    return zip(*lists, strict=True)
