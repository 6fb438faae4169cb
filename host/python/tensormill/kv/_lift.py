"""Columns on their way out of a store, as NumPy arrays."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from .._arrays import Array, dtype_named
from ._columns import Padded, Ragged
from ._lower import RawTensor

RawColumns: TypeAlias = Mapping[str, tuple[Any, ...]]
"""For each field, the name of its form and then its parts."""


def array(raw: RawTensor) -> Array:
    dtype, shape, data = raw
    return data.view(dtype_named(dtype)).reshape(shape)


def batch(
    columns: RawColumns,
    tensor: Callable[[RawTensor], Any] = array,
    ragged: Callable[[Any, Array, int], Any] = Ragged,
) -> dict[str, Any]:
    def column(form: str, first: Any, *rest: Any) -> Any:
        if form == "cells":
            return [tensor(cell) if isinstance(cell, tuple) else cell for cell in first]
        if form == "padded":
            return Padded(tensor(first), tensor(*rest))
        return ragged(tensor(first), *rest) if form == "ragged" else tensor(first)

    return {name: column(*parts) for name, parts in columns.items()}
