"""What a field holds, and its statistics."""

import json
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Field:
    """NumPy's name for a field's type, and the shape of one frame or sample."""

    dtype: str
    shape: tuple[int, ...]


def parse_schema(text: str) -> dict[str, Field]:
    def shape(field: dict[str, Any]) -> tuple[int, ...]:
        steps = () if field["steps"] is None else (field["steps"],)
        return (*steps, *field["shape"])

    return {field["name"]: Field(field["dtype"], shape(field)) for field in json.loads(text)}


@dataclass(frozen=True, eq=False, kw_only=True)
class Statistics:
    """A field's statistics, by column. Those of a column with no usable cell are NaN."""

    used: NDArray[np.int64]
    """The cells that were used."""
    non_finite: NDArray[np.int64]
    """The cells left out for being NaN or infinite."""
    masked: NDArray[np.int64]
    """The cells that a mask left out."""
    mean: NDArray[np.float64]
    std: NDArray[np.float64]
    """The population standard deviation."""
    min: NDArray[np.float64]
    max: NDArray[np.float64]
    quantiles: dict[float, NDArray[np.float64]]
    """By level. They are exact, and interpolated linearly."""

    @classmethod
    def _parse(cls, text: str) -> Self:
        summary = json.loads(text)

        def columns(values: list[Any], kind: type) -> NDArray[Any]:
            return np.array([kind(value) for value in values], kind).reshape(summary["shape"])

        return cls(
            **{name: columns(summary[name], int) for name in ("used", "non_finite", "masked")},
            **{name: columns(summary[name], float) for name in ("mean", "std", "min", "max")},
            quantiles={one["level"]: columns(one["values"], float) for one in summary["quantiles"]},
        )
