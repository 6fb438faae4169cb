"""What a source answers. The names are those that TensorCast's callers use."""

import json
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple

from ._calls import OpInvokeInfo

if TYPE_CHECKING:
    from .._native import perf as native


class QuerySource(IntEnum):
    """What a latency rests on, from the firmest ground to the weakest."""

    MEASURED = 1
    INTERPOLATED = 2
    EXTRAPOLATED = 3
    PARTIAL = 4
    """The sum of only some of a composite's kernels. `details["missing"]` names the others."""

    def __str__(self) -> str:
        return f"QuerySource.{self.name}"


@dataclass
class ShapeMatchInfo:
    """How a call was matched."""

    simulation_shapes: list[list[int]]
    """The shapes that were asked for."""
    kernel_shapes: list[list[int]]
    """The shapes that matched, or the nearest row's axes. A miss has none."""
    shape_match_rule: str
    """The rule that matched, or the reason for a miss."""


@dataclass
class SubKernelShapeInfo:
    """A `ShapeMatchInfo` for one kernel of a composite."""

    kernel_type: str
    simulation_shapes: list[list[int]]
    kernel_shapes: list[list[int]]
    shape_match_rule: str


@dataclass
class QueryResult:
    """A latency, and how far to trust it."""

    latency_us: float
    confidence: float
    source: QuerySource
    details: dict[str, Any] = field(default_factory=dict)
    """A `Source` gives `kernel_type`, `note`, `missing`, and the 90% interval: `low_us`, `high_us`."""
    shape_match_info: ShapeMatchInfo | None = None
    sub_kernel_shapes: list[SubKernelShapeInfo] | None = None

    def shape_debug_statistics(self) -> dict[str, str]:
        """The match as text, for TensorCast's statistics."""
        match self.sub_kernel_shapes, self.shape_match_info:
            case list(kernels), _:
                as_text = [{name: str(it) for name, it in vars(one).items()} for one in kernels]
                return {"sub_kernel_shapes": json.dumps(as_text)}
            case _, ShapeMatchInfo(kernel_shapes=shapes, shape_match_rule=rule):
                return {"kernel_shapes": str(shapes or ""), "shape_match_rule": rule}
        return {}


@dataclass
class Explanation:
    """Why a call got the answer that it did, or none."""

    result: QueryResult | None
    reason: str
    """Why the first missing kernel was missed, such as `unmapped`, or else the rule that matched."""
    note: str
    """The reason, worded for a person to read."""
    kernels: list[SubKernelShapeInfo] = field(default_factory=list)
    """Each kernel that was looked for."""

    def __str__(self) -> str:
        return f"{self.reason}: {self.note}"


class Measured(NamedTuple):
    """What came of measuring one call."""

    call: OpInvokeInfo
    latency_us: float | None
    reason: str | None
    """Why it has no latency, and was not stored."""
    device: str


_SOURCES = tuple(QuerySource)


def lift_result(answer: "native.Answer") -> QueryResult | None:
    estimate, parts, is_composite = answer
    if estimate is None:
        return None
    latency_us, low_us, high_us, confidence, source = estimate
    kernel, asked, matched, rule, note, _ = parts[0]
    details: dict[str, Any] = {"low_us": low_us, "high_us": high_us, "missing": []}
    result = QueryResult(latency_us, confidence, _SOURCES[source], details)
    if is_composite:
        kernel, note = "+".join(part[0] for part in parts), _notes(parts)
        details["missing"] = [part[0] for part in parts if part[5] is None]
        result.sub_kernel_shapes = _kernels(parts)
    else:
        result.shape_match_info = ShapeMatchInfo(asked, matched, rule)
    details["kernel_type"], details["note"] = kernel, note
    return result


def lift_explanation(answer: "native.Answer") -> Explanation:
    parts = answer[1]
    telling = [part for part in parts if part[5] is None] or parts
    note = _notes(telling) if answer[2] else parts[0][4]
    return Explanation(lift_result(answer), telling[0][3], note, _kernels(parts))


def _kernels(parts: "list[native.Part]") -> list[SubKernelShapeInfo]:
    return [SubKernelShapeInfo(*part[:4]) for part in parts]


def _notes(parts: "list[native.Part]") -> str:
    return "; ".join(f"{part[0]}: {part[4]}" for part in parts)
