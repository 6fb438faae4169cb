"""Batches without their values."""

from collections.abc import Iterable
from typing import Any, NamedTuple, SupportsIndex, TypeAlias

from .._arguments import instance, whole_number
from .._host import Host, native_host
from .._native import kv as _native
from ..errors import UsageError

Indexes: TypeAlias = Iterable[SupportsIndex]
Fields: TypeAlias = str | Iterable[str] | None
"""One name, several, or `None` for all."""


class CellMeta(NamedTuple):
    """What is known of one field of one sample. A field of type `any` has no dtype or shape."""

    key: str
    dtype: str | None
    shape: tuple[int, ...] | None
    backend: str | None
    """What the store said of it when it was put."""


class BatchMeta:
    """Which cells make a batch. `Store.put` and `Fetched.describe` give one, and `get` takes it.

    It pickles, so a producer can send it to a consumer in the place of the values.
    """

    def __init__(self, native: _native.BatchMeta, host: Host | None) -> None:
        self._native, self._host = native, host

    @property
    def partition(self) -> str:
        return self._native.partition()

    @property
    def indexes(self) -> list[int]:
        return self._native.indexes()

    def schema(self) -> dict[str, str]:
        """Each field's type, in name order."""
        return dict(self._native.schema())

    def cells(self) -> list[CellMeta]:
        """Each cell: fields sorted, and samples in the batch's order."""
        return [
            CellMeta(key, dtype, None if dtype is None else tuple(shape), backend)
            for key, dtype, shape, backend in self._native.cells()
        ]

    def select(self, positions: Indexes | None = None, fields: Fields = None) -> "BatchMeta":
        """The samples at these positions in the batch, with these of its fields."""
        positions = range(len(self)) if positions is None else positions
        chosen = names(fields)
        selected = self._native.select(positions, list(self.schema()) if chosen is None else chosen)
        return BatchMeta(selected, self._host)

    @staticmethod
    def concat(batches: Iterable["BatchMeta"]) -> "BatchMeta":
        """The samples of batches with the same fields, one batch after another."""
        batches = list(batches)
        if not batches:
            raise UsageError("there are no batches to join")
        first, *others = map(_unwrap, batches)
        return BatchMeta(first.concat(others), batches[0]._host)

    def union(self, other: "BatchMeta") -> "BatchMeta":
        """The fields of two batches with the same samples. A field of both is the other's."""
        return BatchMeta(self._native.union(_unwrap(other)), self._host)

    def chunk(self, count: int) -> list["BatchMeta"]:
        """`count` parts, whose sizes differ by one at most, the larger first."""
        parts = self._native.chunk(whole_number("count", count, least=1))
        return [BatchMeta(part, self._host) for part in parts]

    def __len__(self) -> int:
        return len(self.indexes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BatchMeta) and self._native.json() == other._native.json()

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_json, (self._native.json(), self._host)

    def __repr__(self) -> str:
        return (
            f"BatchMeta(partition={self.partition!r}, samples={len(self)}, schema={self.schema()})"
        )


def names(fields: Fields) -> list[str] | None:
    if fields is None:
        return None
    listed = (
        list(fields) if isinstance(fields, Iterable) and not isinstance(fields, str) else [fields]
    )
    for name in listed:
        instance("a field's name", name, str, "text")
    return listed


def _unwrap(batch: BatchMeta) -> _native.BatchMeta:
    instance("a batch", batch, BatchMeta, "a BatchMeta")
    return batch._native


def _from_json(json: str, host: Host | None) -> BatchMeta:
    return BatchMeta(_native.BatchMeta(json, native_host(host)), host)
