"""Columns on their way out of a store, as NumPy arrays."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from .._arrays import Array
from . import _nested
from ._columns import Padded, Ragged
from ._tensors import RawTensor, array

RawColumns: TypeAlias = Mapping[str, tuple[Any, ...]]
"""For each field, the name of its form and then its parts."""


def batch(
    columns: RawColumns,
    tensor: Callable[[RawTensor], Any] = array,
    ragged: Callable[[Any, Array, int], Any] = Ragged,
) -> dict[str, Any]:
    def cell(raw: Any) -> Any:
        if not isinstance(raw, tuple):
            return raw
        return tensor(raw) if len(raw) == 3 else _nested.restored(raw)

    def column(form: str, first: Any, *rest: Any) -> Any:
        if form == "cells":
            return list(map(cell, first))
        if form == "padded":
            return Padded(tensor(first), tensor(*rest))
        return ragged(tensor(first), *rest) if form == "ragged" else tensor(first)

    return {name: column(*parts) for name, parts in columns.items()}
