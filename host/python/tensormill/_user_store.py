"""A vector for each user, which is never lost."""

import builtins
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from numpy.typing import ArrayLike

from . import _native
from ._arguments import PathLike
from ._arrays import Array, as_float32
from ._forks import ForkSafeLock
from ._host import Host
from ._user_rule import Column, Ranking, UserRule, UserState, feedback, side_by_side


class UserStore:
    """Users' states in a SQLite file or at a `redis://` URL, for any number of processes.

    `update`, `learn`, `end_visit`, `reset` and `delete` are stored when they return. Edits
    through `get_state` and `save_state` wait for `persist`.

    A path that ends in `.npz` stands for the store at that path with `.sqlite` added. The store
    takes in the users that are new or changed in the npz, and never changes that file.
    """

    def __init__(
        self,
        k: int,
        path: PathLike,
        *,
        config: Mapping[str, object] | None = None,
        host: Host | None = None,
    ) -> None:
        self.rule = UserRule(k, config, host=host)
        self._native = _native.UserStore(path, self.rule._native)
        self._held: dict[str, UserState] = {}
        self._lock = ForkSafeLock()
        # A URL may hold a password.
        self.k, self.path = self.rule.k, self.database if "://" in str(path) else path

    @property
    def database(self) -> Path | str:
        """The file that holds the users, or else the server's URL without its password."""
        with self._lock:
            place = self._native.database()
        return place if "://" in place else Path(place)

    @property
    def global_init_z(self) -> Array:
        """The `z_long` that a new user would get now: the mean of the stored ones."""
        with self._lock:
            return self._native.start()[0]

    def get_state(self, user_id: str) -> UserState:
        """A user's state, which may be edited in place. A new user's is made by the rule."""
        with self._lock:
            if user_id not in self._held:
                self._held[user_id] = UserState(user_id, *self._native.reload(user_id))
            return self._held[user_id]

    def save_state(self, state: UserState) -> None:
        """Takes a state in the place of its user's, for the next `persist`."""
        with self._lock:
            self._native.check(state)
            _narrow(state)
            self._held[state.user_id] = state

    def persist(self) -> None:
        """Writes all new and edited states, or none. After an error the edits are still held.

        Raises `ConflictError` if another writer has changed an edited user since they were read.
        """
        with self._lock:
            # Found first, since another thread might edit a state and let go of it meanwhile.
            finished = [user_id for user_id in self._held if _is_out_of_reach(self._held, user_id)]
            self._native.persist(self._held)
            for user_id in finished:
                del self._held[user_id]
            for state in self._held.values():
                _narrow(state)

    def reload(self, user_id: str) -> UserState:
        """Drops a user's unsaved edits and reads them anew, as after a conflict."""
        with self._lock:
            numbers = self._native.reload(user_id)
            state = self._held.setdefault(user_id, UserState(user_id, *numbers))
            state.z_long, state.z_short, state.reward_ma = numbers
            return state

    def update(self, user_id: str, change: Callable[[UserState], object]) -> UserState:
        """Reads, changes and writes a user while other writers wait, and returns a copy.

        `change` edits the state in place or returns another. It may use `rule`, but not the store.
        On a server it is called again if it takes seconds and another writer goes first.
        """

        def changed(z_long: Array, z_short: Array, reward_ma: float) -> object:
            state = UserState(user_id, z_long, z_short, reward_ma)
            returned = change(state)
            return returned if hasattr(returned, "z_long") else state

        with self._lock:
            return UserState(user_id, *self._native.update(self._held, user_id, changed))

    def peek(self, user_id: str) -> UserState:
        """A copy of a user's unsaved edit, or else of their present state. Nothing is stored."""
        with self._lock:
            return UserState(user_id, *self._native.peek(self._held, [user_id])[0])

    def rank(
        self,
        user_id: str,
        candidates: ArrayLike,
        base: ArrayLike | None = None,
        *,
        count: int = 5,
        seed: int | None = None,
    ) -> Ranking:
        """Chooses the best `count` rows of `candidates`, or with a seed draws them at random."""
        return self.rule.rank(self.peek(user_id), candidates, base, count=count, seed=seed)

    def rank_many(
        self,
        user_ids: Iterable[str],
        candidates: Column,
        base: Column | None = None,
        *,
        count: int = 5,
        seeds: Column | None = None,
    ) -> builtins.list[Ranking]:
        """Like `rank` for each user, with one read of the store and one call into the sandbox."""
        ids = [user_id for (user_id,) in side_by_side(user_ids)]
        with self._lock:
            numbers = self._native.peek(self._held, ids)
        states = [UserState(id, *own) for id, own in zip(ids, numbers, strict=True)]
        return self.rule.rank_many(states, candidates, base, count=count, seeds=seeds)

    def learn(
        self,
        user_id: str,
        candidates: ArrayLike,
        ranking: Ranking,
        reward: float,
        *,
        gate: float = 1.0,
    ) -> None:
        """An `update` that applies the reward that a ranking earned."""
        with self._lock:
            self._native.learn(self._held, [(user_id, (candidates, ranking, reward, gate))])

    def learn_many(
        self,
        user_ids: Iterable[str],
        candidates: Column,
        rankings: Iterable[Ranking],
        rewards: Column,
        *,
        gates: Column | None = None,
    ) -> None:
        """Applies rewards in order, in one transaction. A user may come more than once."""
        requests = feedback(user_ids, candidates, rankings, rewards, gates)
        with self._lock:
            self._native.learn(self._held, requests)

    def end_visit(self, user_id: str) -> None:
        """An `update` that clears the short-term vector."""
        with self._lock:
            self._native.end_visit(self._held, user_id)

    def reset(self, user_id: str) -> None:
        """An `update` that forgets all that was learned."""
        with self._lock:
            self._native.reset(self._held, user_id)

    def delete(self, user_id: str) -> bool:
        """Removes a user at once, unsaved edits too. Tells whether they were stored."""
        with self._lock:
            return self._native.delete(self._held, user_id)

    def list(self) -> builtins.list[str]:
        """The ids of the stored users, sorted. It verifies every record."""
        with self._lock:
            return self._native.ids()

    def import_npz(
        self, path: PathLike, *, replace: bool = False, skip_invalid: bool = False
    ) -> int:
        """Stores all the users of an npz or none, and returns how many there were."""
        with self._lock:
            return self._native.import_npz(path, replace, skip_invalid)

    def export_npz(self, path: PathLike, *, salvage: bool = False) -> int:
        """Writes the stored users to an npz. With `salvage`, damaged ones are left out."""
        with self._lock:
            return self._native.export_npz(path, salvage)


def _narrow(state: UserState) -> None:
    for name in ("z_long", "z_short"):
        vector = getattr(state, name)
        if getattr(vector, "dtype", None) != "float32":
            setattr(state, name, as_float32(name, vector))


def _references(held: dict[str, UserState], user_id: str) -> tuple[int, ...]:
    state = held[user_id]
    return sys.getrefcount(state), sys.getrefcount(state.z_long), sys.getrefcount(state.z_short)


# Measured, since interpreters differ in what they count.
_ONLY_HELD = _references({"": UserState("", as_float32("", [0]), as_float32("", [0]), 0)}, "")


def _is_out_of_reach(held: dict[str, UserState], user_id: str) -> bool:
    """Whether nothing but the store refers to a state or its memory, so that no edit can come.

    Such a state is let go once written. Otherwise each persist would compare every user ever read.
    """
    return (
        type(held[user_id]) is UserState
        and len(vars(held[user_id])) == len(UserState.__match_args__)
        and _references(held, user_id) == _ONLY_HELD
        and getattr(held[user_id].z_long, "base", ...) is None
        and getattr(held[user_id].z_short, "base", ...) is None
    )
