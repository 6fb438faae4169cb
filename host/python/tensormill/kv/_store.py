"""One partition of a key-value store."""

import builtins
import functools
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from .._arguments import PathLike, instance, whole_number
from .._host import Host, native_host
from .._native import kv as _native
from ..errors import Error, UsageError
from . import _lower
from ._claim import Claim, seconds
from ._fetched import Fetched, Form, Pad
from ._meta import BatchMeta, Fields, Indexes, names

_PASSWORD = re.compile(r"\s*\w+://[^/:]*:[^/]+@")


class WaitTimeoutError(Error, TimeoutError):
    """The samples were not ready in time."""

    ready: Sequence[int] = ()
    """The wanted samples that were ready when time ran out."""


class Store:
    """Puts batches in one partition of a store, and gets them back.

    `location` is a file, a `redis://` or `rediss://` URL, or `None` for this process's memory.
    Threads may share a store, and one in a file or on a server survives a fork or a pickle.
    """

    def __init__(
        self,
        location: PathLike | None = None,
        partition: str = "default",
        *,
        host: Host | None = None,
    ) -> None:
        if location is not None and not isinstance(location, str):
            instance("location", location, os.PathLike, "a path, a URL or None")
        self._native = _native.Store(location, native_host(host))
        # A copy may be opened from another folder.
        is_file = location is not None and os.path.exists(location)
        self._location = os.path.abspath(location) if location and is_file else location
        self._host, self._process = host, os.getpid()
        self._enter(partition)

    def in_partition(self, name: str) -> "Store":
        """Another partition of the same store."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other._enter(name)
        return other

    @property
    def partition(self) -> str:
        return self._partition

    def partitions(self) -> builtins.list[str]:
        """The store's partitions that have a field, sorted."""
        return self._native.partitions()

    def schema(self) -> dict[str, str]:
        """The type of each of this partition's fields."""
        return dict(self._native.schema())

    def declare(self, schema: Mapping[str, str]) -> None:
        """Gives fields their types, such as `float32[]`, `int64[*]` or `any`, before any is put."""
        self.put([], {}, schema=schema)

    def put(
        self, indexes: Indexes, batch: Mapping[str, Any], *, schema: Mapping[str, str] | None = None
    ) -> BatchMeta:
        """Stores these fields of these samples, wholly or not at all, over any that were there.

        A column is an array or tensor, a `Ragged` or a nested tensor, or a list of cells. A field
        that has no type yet gets it from `schema`, or else from that form.
        """
        instance("batch", batch, Mapping, "a mapping of fields, or a TensorDict")
        instance("schema", {} if schema is None else schema, Mapping, "a mapping of types")
        declared = dict(schema or {})
        names([*batch.keys(), *declared])
        for field_type in declared.values():
            instance("a field's type", field_type, str, 'text such as "int64[*]"')

        @functools.cache
        def stored() -> dict[str, str]:
            return self.schema()

        def type_of(name: str) -> str | None:
            return _native.spell(declared[name]) if name in declared else stored().get(name)

        def is_open(name: str) -> bool:
            return name not in declared and name in self._native.open_fields()

        def attempt() -> BatchMeta:
            types = _lower.Types(type_of, is_open, plain=[])
            columns = [(name, _lower.column(name, given, types)) for name, given in batch.items()]
            return BatchMeta(self._native.put(indexes, columns, declared, types.plain), self._host)

        indexes = builtins.list(indexes) if isinstance(indexes, Iterator) else indexes
        try:
            return attempt()
        except UsageError:
            # Another producer may have given a field its type just now, which numbers then take.
            if not stored.cache_info().currsize or stored() == self.schema():
                raise
        stored.cache_clear()
        return attempt()

    def get(
        self,
        indexes: Indexes | BatchMeta,
        fields: Fields = None,
        *,
        pad: Pad = None,
        to: Form = "numpy",
    ) -> Any:
        """These samples as a batch. It is `fetch` and then `Fetched.merge`."""
        return self.fetch(indexes, fields).merge(pad=pad, to=to)

    def fetch(self, indexes: Indexes | BatchMeta, fields: Fields = None) -> Fetched:
        """Reads these samples' cells, to be merged later or in several ways."""
        if not isinstance(indexes, BatchMeta):
            return Fetched(self._native.fetch(indexes, names(fields)), self._host)
        meta = indexes if fields is None else indexes.select(fields=fields)
        return Fetched(self._native.fetch(meta._native, None), self._host)

    def list(self) -> dict[str, builtins.list[int]]:
        """For each field, the samples in which it is wholly stored, ascending."""
        return self._native.listing()

    def ready(self, fields: Fields = None) -> builtins.list[int]:
        """The samples that have all of these fields, ascending."""
        return self._native.ready(names(fields))

    def wait(
        self,
        fields: Fields,
        *,
        indexes: Indexes | None = None,
        count: int | None = None,
        timeout: float,
    ) -> builtins.list[int]:
        """Waits until these `indexes` have all of the fields, or else any `count` samples do.

        Returns their indexes, or raises `WaitTimeoutError` after `timeout` seconds.
        """
        if (indexes is None) == (count is None):
            raise UsageError("wait takes either indexes or a count")
        count = 0 if count is None else whole_number("count", count)
        ready, lateness = self._native.wait(
            names(fields), indexes, count, seconds("timeout", timeout)
        )
        if lateness is not None:
            raise _timed_out(lateness, ready)
        return ready

    def claim(
        self,
        fields: str | Iterable[str],
        *,
        task: str,
        count: int | None = None,
        group: int = 1,
        lease: float = 60,
        timeout: float = 60,
    ) -> Claim:
        """Takes `count` samples that have these fields, and that no consumer of `task` has had.

        It takes whole groups, the indexes `k * group` to `k * group + group - 1`, and by default
        one. They return to the pool after `lease` seconds unless the claim is done or renewed.
        If there are too few for `timeout` seconds, it takes none and raises `WaitTimeoutError`.
        """
        instance("task", task, str, "a name")
        if self._location is None and self._process != os.getpid():
            raise UsageError("a fork has only a copy of a store in memory; use a file or a server")
        group = whole_number("group", group, least=1)
        count = group if count is None else whole_number("count", count, least=1)
        lease = seconds("lease", lease)
        id, lateness, indexes = self._native.claim(
            names(fields) or [], (task, count, group, lease), seconds("timeout", timeout)
        )
        if id is None:
            raise _timed_out(lateness, indexes)
        return Claim(self, id, task, indexes, lease)

    def clear(self, indexes: Indexes | None = None, fields: Fields = None) -> int:
        """Removes these fields of these samples, and counts the cells.

        With neither, it removes the whole partition, and the types of its fields too.
        """
        return self._native.clear(indexes, names(fields))

    def _enter(self, partition: str) -> None:
        instance("partition", partition, str, "a name")
        self._native, self._partition = self._native.in_partition(partition), partition

    def _reopener(self) -> "functools.partial[Store]":
        if self._location is None:
            raise UsageError("a store in memory cannot leave its process; use a file or a server")
        return functools.partial(type(self), self._location, self._partition, host=self._host)

    def __reduce__(self) -> tuple[Any, ...]:
        from multiprocessing.context import get_spawning_popen  # slow to import

        # What a child gets as it starts goes through a pipe. Any other pickle may end in a file.
        if _PASSWORD.match(str(self._location)) and get_spawning_popen() is None:
            raise UsageError(
                "a pickle would hold the store's password; "
                "move that from the URL into TENSORMILL_KV_PASSWORD"
            )
        return self._reopener(), ()

    def __repr__(self) -> str:
        where = "None" if self._location is None else repr(self._native.name())
        return f"Store({where}, partition={self._partition!r})"


def _timed_out(message: str, ready: list[int]) -> WaitTimeoutError:
    error = WaitTimeoutError(message)
    error.ready = ready
    return error
