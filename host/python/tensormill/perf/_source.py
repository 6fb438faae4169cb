"""Measurements, ready to be asked."""

import dataclasses
import json
import os
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

from .._arguments import PathLike, to_json, whole_number
from .._host import Host, native_host
from .._native import Plugin
from .._native import perf as native
from ..errors import UsageError
from ._calls import DTypes, OpInvokeInfo, Shapes, from_json, invocation, lower
from ._results import Explanation, Measured, QueryResult, lift_explanation, lift_result
from ._stack import DataSourcePerformanceModel
from ._table import Table


class Source(DataSourcePerformanceModel):
    """Answers calls in the sandbox. Threads may share it.

    It is made of saved sources, profiles, mappings and folders of those, or of one plugin with its
    `config`. With `writable`, it is one saved source, which is started if there is none.
    """

    def __init__(
        self,
        *paths: PathLike | Plugin,
        writable: bool = False,
        config: Mapping[str, Any] | None = None,
        host: Host | None = None,
    ) -> None:
        self.writable, self._host = writable, native_host(host)
        self.reports: list[dict[str, Any]] = []
        """For each file that was read: its `format`, `rows`, `repeats`, `skipped` and `ignored`."""
        files = [path for path in paths if isinstance(path, str | os.PathLike)]
        match paths:
            case [Plugin() as plugin] if not writable:
                host = dataclasses.replace(host or Host(), components={"perf-lookup": plugin})
                self._native = native.Source.configured(to_json(config or {}), native_host(host))
            case _ if not files or len(files) < len(paths) or config is not None:
                raise UsageError("a source is one or more paths, or one Plugin with its config")
            case _ if not writable:
                self._native, reports = native.Source.open(files, self._host)
                self.reports = json.loads(reports)
            case [_]:
                self._native = native.Source.open_writable(files[0], self._host)
            case _:
                raise UsageError("a source that is open for writing is one file")

    def lookup(
        self, op_invoke_info: Any, shapes: Shapes = None, dtypes: DTypes = None, **named: Any
    ) -> QueryResult | None:
        """What a call costs, or None if that is unknown.

        The call is an `OpInvokeInfo`, or an operator's name with its inputs' shapes and dtypes, or
        with axes and keys such as `m=1024, dtype="bf16"`.
        """
        call = lower(invocation(op_invoke_info, shapes, dtypes, named))
        return lift_result(self._native.lookup([call])[0])

    def lookup_many(self, calls: Iterable[OpInvokeInfo]) -> list[QueryResult | None]:
        return [lift_result(answer) for answer in self._native.lookup(list(map(lower, calls)))]

    def explain(
        self, op_invoke_info: Any, shapes: Shapes = None, dtypes: DTypes = None, **named: Any
    ) -> Explanation:
        """Like `lookup`, but with the grounds for the result or the reason why there is none."""
        call = lower(invocation(op_invoke_info, shapes, dtypes, named))
        return lift_explanation(self._native.lookup([call])[0])

    def store(self, op_invoke_info: OpInvokeInfo, result: QueryResult | float) -> None:
        """Adds a measurement, or a latency in µs. It is on the disk when this returns."""
        self.store_many([(op_invoke_info, result)])

    def store_many(self, timed: Iterable[tuple[OpInvokeInfo, QueryResult | float]]) -> None:
        """Adds all of these or none, in one write."""
        if not self.writable:
            raise NotImplementedError("this source is read-only; open it with writable=True")
        self._native.store([(lower(call), _measured_us(result)) for call, result in timed])

    def save(self, path: PathLike) -> None:
        """Writes its measurements and fitted models to one file, which opens quickly."""
        self._native.save(path)

    def price(self, trace: PathLike) -> dict[str, Any]:
        """The `total` of a trace's calls, the same `by_source`, and what was `missed`."""
        return dict(json.loads(self._native.price(trace, self._host)))

    def suggest(
        self,
        operator: str | None = None,
        count: int = 10,
        *,
        among: Iterable[OpInvokeInfo] | None = None,
        **keys: object,
    ) -> list[OpInvokeInfo]:
        """The calls to measure next: new ones for an operator's tables, or some `among` those given."""
        count = whole_number("count", count)
        if among is None:
            wanted = [(name, str(value)) for name, value in keys.items()]
            found = self._native.suggest([operator] if operator else [], wanted, count)
            return list(map(from_json, json.loads(found)))
        if operator or keys:
            raise UsageError("the calls to choose among have their own operators and keys")
        calls = list(among)
        return [calls[at] for at in self._native.suggest_among(list(map(lower, calls)), count)]

    def measure(self, calls: Iterable[OpInvokeInfo], *, device: object = None) -> list[Measured]:
        """Times calls with PyTorch, by default on the accelerator, and stores each."""
        if not self.writable:
            raise NotImplementedError("this source is read-only; open it with writable=True")
        from ._measuring import measure

        return measure(self, calls, device)

    def _check_keys(self, keys: dict[str, str]) -> None:
        self._native.check_keys(list(keys.items()))

    def tables(self) -> list[Table]:
        """The tables that it estimates from."""
        return [
            Table(operator, dict(keys), axes, points.reshape(-1, len(axes)), took, self._native, at)
            for at, (operator, keys, axes, points, took) in enumerate(self._native.tables())
        ]

    def table(self, operator: str, **keys: object) -> Table:
        """The one table of an operator that has these keys, spelled as `tables` has them."""
        tables, wanted = self.tables(), {name: str(value) for name, value in keys.items()}
        fits = [
            it for it in tables if it.operator == operator and wanted.items() <= it.keys.items()
        ]
        if len(fits) != 1:
            choices = "; ".join(f"{it.operator} {it.keys}" for it in (fits or tables)[:8])
            raise UsageError(f"{len(fits)} tables fit {operator} {wanted}; there are: {choices}")
        return fits[0]


def open(
    *paths: PathLike | Plugin,
    writable: bool = False,
    config: Mapping[str, Any] | None = None,
    host: Host | None = None,
) -> Source:
    """Opens a `Source`."""
    return Source(*paths, writable=writable, config=config, host=host)


def validate(
    train: PathLike, test: PathLike | None = None, *, host: Host | None = None
) -> dict[str, float | None]:
    """The figures of `tensormill perf validate`."""
    return dict(json.loads(native.validate(train, test, native_host(host))))


def _measured_us(result: Any) -> float:
    if isinstance(result, Real):
        return float(result)
    if result.source.name != "MEASURED":
        raise UsageError(f"only a measurement can be stored, and this is {result.source.name}")
    return float(result.latency_us)
