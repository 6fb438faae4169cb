"""What a whole model costs."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from .._arguments import PathLike
from ._calls import ModuleCall, OpInvokeInfo, lower
from ._results import Explanation, QueryResult, QuerySource


class Cost(NamedTuple):
    """Some of a model's calls together."""

    latency_us: float
    low_us: float
    high_us: float
    calls: int
    missed: int
    """How many of the calls are not in the latency, or only in part."""


@dataclass(frozen=True)
class PricedCall:
    """One call of a model, with its price or the reason why it has none."""

    module: str
    operator: str
    shapes: list[list[int]]
    result: QueryResult | None = field(repr=False)
    reason: str
    note: str
    call: OpInvokeInfo = field(repr=False)

    @property
    def is_missed(self) -> bool:
        return self.result is None or self.result.source.name == "PARTIAL"


class ModelPrice:
    """The sum of a model's calls. The ends of their intervals add up too, since the errors of one
    table do not cancel."""

    def __init__(self, calls: Sequence[PricedCall]) -> None:
        self.calls = list(calls)
        """Every call that does work, in order."""
        self.latency_us, self.low_us, self.high_us, _, _ = _total(calls)
        self.missed = [call for call in calls if call.is_missed]
        """The calls that have no price, or only a partial one."""
        self.partial = bool(self.missed)
        sources = [QuerySource[call.result.source.name] for call in calls if call.result]
        weakest = max(sources, default=QuerySource.MEASURED)
        self.source = QuerySource.PARTIAL if self.partial else weakest
        self.by_operator = _grouped(calls, lambda call: [call.operator])
        """The dearest first."""
        self.by_module = _grouped(calls, lambda call: _with_parents(call.module))
        """Each module with those inside it. The model itself has the empty name."""

    def suggest(self, count: int | None = 10) -> list[OpInvokeInfo]:
        """The calls to measure next: those without a price, then those that widen the band most."""
        alike: dict[str, list[PricedCall]] = {}
        for call in self.calls:
            if call.result is None or call.result.source.name != "MEASURED":
                alike.setdefault(repr(lower(call.call)), []).append(call)

        def urgency(calls: list[PricedCall]) -> tuple[bool, float]:
            total = _total(calls)
            size = sum(it.numel() for it in calls[0].call.args)
            return (
                (True, len(calls) * size) if total.missed else (False, total.high_us - total.low_us)
            )

        return [calls[0].call for calls in sorted(alike.values(), key=urgency, reverse=True)][
            :count
        ]

    def save(self, path: PathLike) -> None:
        """Writes the breakdown as JSON, which the viewer shows."""
        entries = []
        for call in self.calls:
            entry: dict[str, Any] = {"module": call.module, "operator": call.operator, "calls": 1}
            if call.result:
                entry |= zip(("latency_us", "low_us", "high_us"), _total([call]), strict=False)
                entry["source"] = call.result.source.name.lower()
            entries.append(entry | {"reason": call.reason, "note": call.note})
        totals = {
            name: getattr(self, name) for name in ("latency_us", "low_us", "high_us", "partial")
        }
        Path(path).write_text(json.dumps(totals | {"entries": entries}), encoding="utf-8")

    def __repr__(self) -> str:
        band = f"{self.latency_us:.1f} µs ({self.low_us:.1f} to {self.high_us:.1f})"
        missed = f"partial: {len(self.missed)} of {len(self.calls)} calls have no price"
        return f"<ModelPrice {band}{', ' + missed if self.partial else ''}>"

    def __str__(self) -> str:
        lines = [repr(self).removeprefix("<ModelPrice ")[:-1]]
        width = max(map(len, self.by_operator), default=0)
        for name, cost in self.by_operator.items():
            missed = f"  {cost.missed} without a price" if cost.missed else ""
            lines.append(f"{name:{width}} {cost.calls:5} calls {cost.latency_us:12.1f} µs{missed}")
        return "\n".join(lines)


def price(
    calls: Iterable[ModuleCall], explain: Callable[[OpInvokeInfo], Explanation]
) -> ModelPrice:
    known: dict[str, Explanation] = {}
    priced = []
    for call in calls:
        lowered = lower(call)
        if (identity := repr(lowered)) not in known:
            known[identity] = explain(call)
        found, shapes = known[identity], [list(operand[0]) for operand in lowered[1]]
        operator = lowered[0].rpartition(".")[0]
        priced.append(
            PricedCall(call.module, operator, shapes, found.result, found.reason, found.note, call)
        )
    return ModelPrice(priced)


def _total(calls: Sequence[PricedCall]) -> Cost:
    results = [call.result for call in calls if call.result]
    return Cost(
        sum((it.latency_us for it in results), 0.0),
        sum((_band(it)[0] for it in results), 0.0),
        sum((_band(it)[1] for it in results), 0.0),
        len(calls),
        sum(call.is_missed for call in calls),
    )


def _band(result: QueryResult) -> tuple[float, float]:
    """A user's own source may give only a confidence."""
    took, confidence = result.latency_us, max(result.confidence, 0.01)
    return result.details.get("low_us", took * confidence), result.details.get(
        "high_us", took / confidence
    )


def _grouped(
    calls: Sequence[PricedCall], names: Callable[[PricedCall], list[str]]
) -> dict[str, Cost]:
    groups: dict[str, list[PricedCall]] = {}
    for call in calls:
        for name in names(call):
            groups.setdefault(name, []).append(call)
    costs = [(name, _total(some)) for name, some in groups.items()]
    return dict(sorted(costs, key=lambda it: -it[1].latency_us))


def _with_parents(module: str) -> list[str]:
    parts = module.split(".") if module else []
    return [".".join(parts[:depth]) for depth in range(len(parts) + 1)]
