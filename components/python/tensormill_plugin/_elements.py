"""How each type's numbers are held, and how they travel as bytes."""

import math
import struct
from array import array
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias, get_args

DType: TypeAlias = Literal[
    "bool",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
]

# The code of each type's `array`. The 16-bit floats are held as float32.
_CODES = dict(zip(get_args(DType), "BbhiqBHIQfffd", strict=True))


def held(numbers: Iterable[float], dtype: DType) -> "array[Any]":
    """The numbers, with floats rounded to the type."""
    if dtype not in _CODES:
        raise ValueError(f"there is no dtype {dtype!r}; choose from {', '.join(_CODES)}")
    if dtype.endswith("float16"):
        return decoded(encoded(memoryview(array("d", iter(numbers))), dtype), dtype)
    try:
        return array(_CODES[dtype], map(bool, numbers) if dtype == "bool" else iter(numbers))
    except (TypeError, OverflowError) as error:
        error.add_note(f"the tensor holds {dtype}; `astype` gives another type")
        raise


def decoded(data: bytes, dtype: DType) -> "array[Any]":
    if dtype == "float16":
        return array("f", struct.unpack(f"<{len(data) // 2}e", data))
    if dtype == "bfloat16":
        data = array("I", (bits << 16 for bits in array("H", data))).tobytes()
    return array(_CODES[dtype], data)


def encoded(values: "memoryview[Any]", dtype: DType) -> bytes:
    if dtype == "float16":
        fitting = (x * math.inf if abs(x) >= 65520 else x for x in values)
        return struct.pack(f"<{len(values)}e", *fitting)
    if dtype == "bfloat16":
        both = zip(values, array("I", array("f", iter(values)).tobytes()), strict=True)
        nearest = (0x7FC0 if math.isnan(x) else (n + 0x7FFF + (n >> 16 & 1)) >> 16 for x, n in both)
        return array("H", nearest).tobytes()
    return values.tobytes()
