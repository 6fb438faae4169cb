"""Refusing pictures whose values run over another range than in training."""

from collections.abc import Callable, Mapping
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ._fields import Field
from .errors import UsageError

_Kind: TypeAlias = Literal["bytes", "floats", "floats to 1", "floats to 255", "millimetres"]
Pictures: TypeAlias = dict[str, _Kind]
# A depth in metres may pass its largest value in training, but not by this much.
_FAR_BEYOND_ONE = 16


def pictures(fields: Mapping[str, Field], white: Callable[[str], float | None]) -> Pictures:
    """What each field of pictures held in training."""
    kinds: Pictures = {}
    for name, field in fields.items():
        if len(field.shape) >= 3 and field.dtype == "uint8":
            kinds[name] = "bytes"
        elif (
            len(field.shape) >= 3
            and 1 in (field.shape[-1], field.shape[-3])
            and (white(name) or 0) > 255
        ):
            kinds[name] = "millimetres"
        elif len(field.shape) >= 3 and "float" in field.dtype:
            most = white(name) or 0
            kinds[name] = "floats to 255" if 2 < most <= 255 else "floats"
            if 0 < most <= 1 and {1, 3} & {field.shape[-1], field.shape[-3]}:
                kinds[name] = "floats to 1"
    return kinds


def check_pixels(fields: Mapping[str, ArrayLike], kinds: Pictures) -> None:
    for name, kind in kinds.items():
        if not isinstance(fields, Mapping) or name not in fields:
            continue
        try:
            given = np.asarray(fields[name])
        except (TypeError, ValueError, RuntimeError):
            continue  # The conversion that follows says what is wrong with it.
        most = given.max(initial=0) if given.dtype.kind == "f" else 0
        if kind == "millimetres" and 0 < most < _FAR_BEYOND_ONE:
            raise UsageError(
                f"field {name!r} has depths up to {most:g}, and had millimetres in training; "
                "multiply metres by 1000"
            )
        was_to_255 = kind in ("bytes", "floats to 255")
        if not was_to_255 and given.dtype == np.uint8:
            raise UsageError(
                f"field {name!r} is uint8, and was floats in training; convert it as those were, "
                "which for floats from 0 to 1 is to divide by 255"
            )
        if kind == "floats to 1" and _FAR_BEYOND_ONE < most <= 255:
            raise UsageError(
                f"field {name!r} has values up to {most:g}, and ran from 0 to 1 in training; "
                "divide it by 255"
            )
        if was_to_255 and 0 < most <= 1:
            stored = "uint8" if kind == "bytes" else "floats"
            raise UsageError(
                f"field {name!r} is floats from 0 to 1, and was {stored} from 0 to 255 in "
                "training; multiply it by 255 and round it"
            )
