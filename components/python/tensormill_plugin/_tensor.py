"""A small tensor, since the sandbox has no NumPy."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any, Self, TypeAlias

from ._elements import DType, decoded, encoded, held

Operand: TypeAlias = "Tensor | float"


class Tensor:
    """Numbers of one type in a shape.

    Arithmetic keeps the type and shape of the left tensor, and broadcasts the right side to it. As
    in NumPy, `tensor[i]`, `tensor[i:j]` and `reshape` share their numbers with the tensor.
    """

    def __init__(
        self, values: Iterable[float], shape: Sequence[int], dtype: DType = "float32"
    ) -> None:
        self._adopt(memoryview(held(values, dtype)), shape, dtype)

    def _adopt(self, values: "memoryview[Any]", shape: Sequence[int], dtype: DType) -> Self:
        if len(values) != math.prod(shape):
            raise ValueError(f"{len(values)} values do not make the shape {tuple(shape)}")
        self._values, self.shape, self.dtype = values, tuple(shape), dtype
        return self

    def _sharing(self, values: "memoryview[Any]", shape: Sequence[int]) -> "Tensor":
        return object.__new__(Tensor)._adopt(values, shape, self.dtype)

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
        return object.__new__(Tensor)._adopt(memoryview(decoded(data, dtype)), shape, dtype)

    @property
    def values(self) -> "memoryview[Any]":
        """The numbers, flat and in C order. They may be changed."""
        return self._values

    def to_bytes(self) -> bytes:
        """The elements, little-endian."""
        return encoded(self.values, self.dtype)

    def tolist(self) -> Any:
        """The numbers as nested lists."""
        if not self.shape:
            return self[()]
        return list(self) if len(self.shape) == 1 else [row.tolist() for row in self]

    def copy(self) -> "Tensor":
        return Tensor.from_bytes(self.to_bytes(), self.shape, self.dtype)

    def map(self, function: Callable[[Any], float], dtype: DType | None = None) -> "Tensor":
        """A tensor of a function of each element."""
        return Tensor(map(function, self.values), self.shape, dtype or self.dtype)

    def astype(self, dtype: DType) -> "Tensor":
        """The values in another type. Floats become integers by dropping their fraction."""
        return self.map(int if "int" in dtype else float, dtype)

    def reshape(self, *shape: int) -> "Tensor":
        return self._sharing(self.values, shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor.from_bytes, (self.to_bytes(), self.shape, self.dtype)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor without axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, index: int | tuple[int, ...] | slice) -> Any:
        """A number, or what lies at the leading indexes or in a slice of rows."""
        if isinstance(index, slice) and index.step not in (None, 1):
            rows = range(len(self))[index]
            values = chain.from_iterable(self._part(row).values for row in rows)
            # Read-only, since a change to this copy would seem to reach the tensor.
            copied = memoryview(held(values, self.dtype)).toreadonly()
            return self._sharing(copied, (len(rows), *self.shape[1:]))
        part = self._part(index)
        if part.shape:
            return part
        return bool(part.values[0]) if self.dtype == "bool" else part.values[0]

    def __setitem__(
        self, index: int | tuple[int, ...] | slice, value: "Operand | Sequence[Any]"
    ) -> None:
        part = self._part(index)
        given = value if isinstance(value, Tensor) else Tensor.of(value, self.dtype)
        part._become(Tensor(_broadcast(given, part.shape), part.shape, self.dtype))

    def _part(self, index: int | tuple[int, ...] | slice) -> "Tensor":
        if isinstance(index, slice):
            rows, size = range(len(self))[index], math.prod(self.shape[1:])
            if rows.step != 1:
                raise IndexError("a slice with a step cannot be assigned to")
            values = self.values[rows.start * size : rows.stop * size]
            return self._sharing(values, (len(rows), *self.shape[1:]))
        indexes, row = index if isinstance(index, tuple) else (index,), 0
        if len(indexes) > len(self.shape):
            raise IndexError(f"{len(indexes)} indexes are too many for the shape {self.shape}")
        for at, length in zip(indexes, self.shape, strict=False):
            row = row * length + range(length)[operator.index(at)]
        size = math.prod(shape := self.shape[len(indexes) :])
        return self._sharing(self.values[row * size : (row + 1) * size], shape)

    def _become(self, other: "Tensor") -> Self:
        if self.values.readonly:
            raise TypeError("a slice with a step is a copy; change its `copy()`, or single rows")
        self.values[:] = other.values
        return self

    def _with(self, other: Operand, function: Callable[[Any, Any], float]) -> "Tensor":
        if isinstance(other, Tensor):
            others = _broadcast(other, self.shape)
        else:
            # NumPy rounds a number to the tensor's type first.
            others = repeat(held([other], self.dtype)[0] if "float" in self.dtype else other)
        return Tensor(map(function, self.values, others), self.shape, self.dtype)

    def __add__(self, other: Operand) -> "Tensor":
        return self._with(other, operator.add)

    def __sub__(self, other: Operand) -> "Tensor":
        return self._with(other, operator.sub)

    def __mul__(self, other: Operand) -> "Tensor":
        return self._with(other, operator.mul)

    def __truediv__(self, other: Operand) -> "Tensor":
        return self._with(other, operator.truediv)

    def __iadd__(self, other: Operand) -> Self:
        return self._become(self + other)

    def __isub__(self, other: Operand) -> Self:
        return self._become(self - other)

    def __imul__(self, other: Operand) -> Self:
        return self._become(self * other)

    def __itruediv__(self, other: Operand) -> Self:
        return self._become(self / other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: float) -> "Tensor":
        return self._with(other, lambda own, left: left - own)

    def __rtruediv__(self, other: float) -> "Tensor":
        return self._with(other, lambda own, left: left / own)

    def __neg__(self) -> "Tensor":
        return self.map(operator.neg)

    def __eq__(self, other: object) -> bool:
        """Whether the other is a tensor of the same type, shape and values."""
        if not isinstance(other, Tensor):
            # Otherwise `tensor == 0` would be False, where NumPy gives a mask.
            if isinstance(other, int | float):
                raise TypeError("compare each element with tensor.map(function, 'bool')")
            return NotImplemented
        return (self.dtype, self.shape, self.values) == (other.dtype, other.shape, other.values)

    def __repr__(self) -> str:
        if len(self.values) > 100:
            return f"<Tensor {self.dtype} {list(self.shape)}>"
        return f"Tensor.of({self.tolist()}, {self.dtype!r})"


def _broadcast(tensor: Tensor, shape: tuple[int, ...]) -> Iterable[float]:
    own = (1,) * (len(shape) - len(tensor.shape)) + tensor.shape
    if len(own) > len(shape) or any(a not in (1, b) for a, b in zip(own, shape, strict=True)):
        raise ValueError(f"the shape {tensor.shape} cannot be broadcast to {shape}")
    if not math.prod(shape):
        return ()
    values: list[Any] = tensor.values.tolist()
    block = 1
    for length, wanted in zip(reversed(own), reversed(shape), strict=True):
        if length != wanted:
            blocks = [values[at : at + block] * wanted for at in range(0, len(values), block)]
            values = list(chain.from_iterable(blocks))
        block *= wanted
    return values
