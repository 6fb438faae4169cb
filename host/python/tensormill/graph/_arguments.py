"""Checks on a graph's arguments."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._arguments import whole_number
from .._arrays import unmasked
from ..errors import UsageError

MOST = 2**32 - 1


def count(name: str, value: int, least: int = 0) -> int:
    if (number := whole_number(name, value, least)) > MOST:
        raise UsageError(f"{name} is too large: {number}")
    return number


def fold_number(fold: int) -> int:
    try:
        return int(np.int64(operator.index(fold)))
    except (TypeError, OverflowError):
        raise UsageError(f"fold must be a whole number, not {fold!r}") from None


def _refuse_other_orders(arrays: Mapping[str, Any]) -> None:
    """Arrays are matched by position, so pandas' labels must not say otherwise."""
    seen: dict[frozenset[Any], tuple[str, list[Any]]] = {}
    for name, array in arrays.items():
        for labels in map(list, array.axes if hasattr(array, "iloc") else []):
            first, order = seen.setdefault(frozenset(labels), (name, labels))
            if len(labels) == len(order) and labels != order:
                raise UsageError(
                    f"{first!r} and {name!r} have the same labels in different orders; sort them "
                    "alike, or use GraphData.from_table"
                )


def dense_arrays(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """The arrays, with each sparse matrix as the members that SciPy saves for one in COO form."""
    _refuse_other_orders(arrays)
    dense = {}
    for name, array in arrays.items():
        if not isinstance(name, str):
            raise UsageError(f"an array's name must be a str, not {name!r}")
        if hasattr(array, "tocoo"):
            matrix = array.tocoo()
            row, col, data = matrix.row, matrix.col, matrix.data
        elif str(getattr(array, "layout", "")).startswith("torch.sparse") and array.ndim == 2:
            matrix = array.to_sparse_coo().coalesce()
            (row, col), data = matrix.indices(), matrix.values()
        else:
            dense[name] = unmasked(array)
            continue
        members = {"row": row, "col": col, "data": data, "shape": list(array.shape)}
        dense |= {f"{name}/{member}": values for member, values in members.items()}
    return dense
