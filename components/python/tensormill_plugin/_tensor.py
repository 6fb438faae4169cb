"""A small tensor, since the sandbox has no NumPy."""

import math
import operator
import struct
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any, Literal, TypeAlias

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
Operand: TypeAlias = "Tensor | float"

# The code of each type's `array`. The 16-bit floats are held as float32, and rounded as they leave.
_CODES = dict(zip(DType.__args__, "BbhiqBHIQfffd", strict=True))  # type: ignore[attr-defined]


class Tensor:
    """Numbers of one type in a shape. `values` holds them flat, in C order, and may be changed.

    Arithmetic keeps the type of the left tensor. The right side is a number, or a tensor whose
    shape the left one ends with. `tensor[i]` is a copy of one row.
    """

    def __init__(
        self, values: Iterable[float], shape: Sequence[int], dtype: DType = "float32"
    ) -> None:
        if dtype not in _CODES:
            raise ValueError(f"there is no dtype {dtype!r}; choose from {', '.join(_CODES)}")
        self.dtype, self.shape = dtype, tuple(shape)
        numbers = map(bool, values) if dtype == "bool" else iter(values)
        try:
            self.values: array[Any] = array(_CODES[dtype], numbers)
        except (TypeError, OverflowError) as error:
            error.add_note(f"the tensor holds {dtype}; `astype` gives another type")
            raise
        if len(self.values) != math.prod(self.shape):
            raise ValueError(f"{len(self.values)} values do not make the shape {self.shape}")

    @staticmethod
    def of(rows: Any, dtype: DType = "float32") -> "Tensor":
        """A tensor of a number, or of nested lists of numbers or tensors."""
        shape, level = [], [rows]
        while level and isinstance(level[0], Sequence | Tensor):
            shape.append(len(level[0]))
            if any(not isinstance(it, Sequence | Tensor) or len(it) != shape[-1] for it in level):
                raise ValueError("the rows differ in length")
            if isinstance(level[0], str):
                raise TypeError("a tensor holds numbers, not text")
            level = list(chain.from_iterable(level))
        return Tensor(level, shape, dtype)

    @staticmethod
    def zeros(shape: Sequence[int], dtype: DType = "float32") -> "Tensor":
        return Tensor(repeat(0, math.prod(shape)), shape, dtype)

    @staticmethod
    def from_bytes(data: bytes, shape: Sequence[int], dtype: DType) -> "Tensor":
        """A tensor of little-endian elements."""
        if dtype == "float16":
            return Tensor(struct.unpack(f"<{len(data) // 2}e", data), shape, dtype)
        if dtype == "bfloat16":
            data = array("I", (bits << 16 for bits in array("H", data))).tobytes()
        return _adopted(array(_CODES[dtype], data), shape, dtype)

    def to_bytes(self) -> bytes:
        """The elements, little-endian."""
        if self.dtype == "float16":
            fitting = (x * math.inf if abs(x) >= 65520 else x for x in self.values)
            return struct.pack(f"<{len(self.values)}e", *fitting)
        if self.dtype == "bfloat16":
            both = zip(self.values, array("I", self.values.tobytes()), strict=True)
            nearest = (0x7FC0 if x != x else (n + 0x7FFF + (n >> 16 & 1)) >> 16 for x, n in both)
            return array("H", nearest).tobytes()
        return self.values.tobytes()

    def tolist(self) -> Any:
        """The numbers as nested lists."""
        if not self.shape:
            return self[()]
        return list(self) if len(self.shape) == 1 else [row.tolist() for row in self]

    def map(self, function: Callable[[Any], float], dtype: DType | None = None) -> "Tensor":
        """A tensor of a function of each element."""
        return Tensor(map(function, self.values), self.shape, dtype or self.dtype)

    def astype(self, dtype: DType) -> "Tensor":
        """The values in another type. Floats become integers by dropping their fraction."""
        return self.map(int if "int" in dtype else float, dtype)

    def reshape(self, *shape: int) -> "Tensor":
        return _adopted(self.values[:], shape, self.dtype)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor without axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, index: int | tuple[int, ...] | slice) -> Any:
        """A number, or a copy of what lies at the leading indexes or in a slice of rows."""
        if isinstance(index, slice):
            rows = [self._span(row)[0] for row in range(len(self))[index]]
            values = chain.from_iterable(self.values[span] for span in rows)
            return Tensor(values, (len(rows), *self.shape[1:]), self.dtype)
        span, shape = self._span(index)
        if not shape:
            return self._number(self.values[span.start])
        return _adopted(self.values[span], shape, self.dtype, is_copy=True)

    def __setitem__(self, index: int | tuple[int, ...], value: "Operand | Sequence[Any]") -> None:
        span, shape = self._span(index)
        given = value if isinstance(value, Tensor) else Tensor.of(value, self.dtype)
        self.values[span] = Tensor(_broadcast(given, shape), shape, self.dtype).values

    def _span(self, index: int | tuple[int, ...]) -> tuple[slice, tuple[int, ...]]:
        indexes, row = index if isinstance(index, tuple) else (index,), 0
        if len(indexes) > len(self.shape):
            raise IndexError(f"{len(indexes)} indexes are too many for the shape {self.shape}")
        for at, length in zip(indexes, self.shape, strict=False):
            row = row * length + range(length)[operator.index(at)]
        size = math.prod(shape := self.shape[len(indexes) :])
        return slice(row * size, (row + 1) * size), shape

    def _number(self, value: float) -> float:
        return bool(value) if self.dtype == "bool" else value

    def _with(self, other: Operand, function: Callable[[Any, Any], float]) -> "Tensor":
        return Tensor(
            map(function, self.values, _broadcast(other, self.shape)), self.shape, self.dtype
        )

    def __add__(self, other: Operand) -> "Tensor":
        return self._with(other, operator.add)

    def __sub__(self, other: Operand) -> "Tensor":
        return self._with(other, operator.sub)

    def __mul__(self, other: Operand) -> "Tensor":
        return self._with(other, operator.mul)

    def __truediv__(self, other: Operand) -> "Tensor":
        return self._with(other, operator.truediv)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: float) -> "Tensor":
        return self.map(lambda x: other - x)

    def __rtruediv__(self, other: float) -> "Tensor":
        return self.map(lambda x: other / x)

    def __neg__(self) -> "Tensor":
        return self.map(operator.neg)

    def __eq__(self, other: object) -> bool:
        """Whether the other is a tensor of the same type, shape and values."""
        facts = operator.attrgetter("dtype", "shape", "values")
        return isinstance(other, Tensor) and facts(self) == facts(other)

    def __repr__(self) -> str:
        if len(self.values) > 100:
            return f"<Tensor {self.dtype} {list(self.shape)}>"
        return f"Tensor.of({self.tolist()}, {self.dtype!r})"


class _Row(Tensor):
    """A copy of a part of a tensor. Changing it would seem to change that tensor, and would not."""

    def __setitem__(self, index: int | tuple[int, ...], value: "Operand | Sequence[Any]") -> None:
        raise TypeError("tensor[i] is a copy; assign to tensor[i, j], and not to tensor[i][j]")


def _adopted(
    values: "array[Any]", shape: Sequence[int], dtype: DType, is_copy: bool = False
) -> Tensor:
    """A tensor of an array that nothing else uses, without a pass over it."""
    if len(values) != math.prod(shape):
        raise ValueError(f"{len(values)} values do not make the shape {tuple(shape)}")
    tensor = object.__new__(_Row if is_copy else Tensor)
    tensor.values, tensor.shape, tensor.dtype = values, tuple(shape), dtype
    return tensor


def _broadcast(other: Operand, shape: tuple[int, ...]) -> Iterable[float]:
    if not isinstance(other, Tensor):
        return repeat(other)
    if shape[max(len(shape) - len(other.shape), 0) :] != other.shape:
        raise ValueError(f"the shape {shape} does not end with {other.shape}")
    return other.values * (math.prod(shape) // max(len(other.values), 1))
