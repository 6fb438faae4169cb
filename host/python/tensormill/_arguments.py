"""Checks on arguments that would otherwise fail obscurely on the way to the native module."""

import json
import operator
import os
from types import UnionType
from typing import Any, SupportsIndex, TypeAlias

import numpy as np

from .errors import UsageError

PathLike: TypeAlias = str | os.PathLike[str]


def whole_number(name: str, value: SupportsIndex, least: int = 0) -> int:
    try:
        if least <= (number := operator.index(value)) < 2**64:
            return number
    except TypeError:
        pass
    raise UsageError(f"{name} must be a whole number from {least} up, not {value!r}")


def instance(name: str, value: object, kind: type | UnionType, example: str) -> None:
    if not isinstance(value, kind):
        raise UsageError(f"{name} must be {example}, not {type(value).__name__}")


def to_json(value: object) -> str:
    try:
        return json.dumps(value, default=_plain, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise UsageError(str(error)) from None


def _plain(value: object) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, range):
        return list(value)
    raise TypeError(f"a recipe cannot hold {value!r}")
