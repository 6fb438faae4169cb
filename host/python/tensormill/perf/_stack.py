"""The interface that all sources share, and sources in order of priority."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

from .._native import perf as native
from ..errors import UsageError
from ._calls import DTypes, OpInvokeInfo, Shapes, invocation
from ._price import ModelPrice, price
from ._results import Explanation, QueryResult


class DataSourcePerformanceModel(ABC):
    """A source of latencies. A subclass needs only `lookup`."""

    @abstractmethod
    def lookup(self, op_invoke_info: OpInvokeInfo) -> QueryResult | None:
        """What a call costs, or None if that is unknown."""

    def lookup_many(self, calls: Iterable[OpInvokeInfo]) -> list[QueryResult | None]:
        """A result for each call, in order."""
        return [self.lookup(call) for call in calls]

    def explain(self, op_invoke_info: OpInvokeInfo) -> Explanation:
        """The result with its grounds, or the reason why there is none."""
        result, name = self.lookup(op_invoke_info), type(self).__name__
        if result is None:
            return Explanation(None, "no_data", f"{name} has no answer")
        return Explanation(result, "custom", f"answered by {name}")

    def store(self, op_invoke_info: OpInvokeInfo, result: QueryResult) -> None:
        """Adds a measurement, if this source can be written to."""
        raise NotImplementedError(f"this {type(self).__name__} is read-only")

    def price_model(
        self, model: Any, /, *inputs: Any, keys: Mapping[str, object] | None = None, **keywords: Any
    ) -> ModelPrice:
        """What `model(*inputs, **keywords)` costs. It needs no weights, and changes nothing.

        `keys` choose among tables, such as `{"device": "h100"}`.
        """
        from ._tracing import trace

        chosen = {name: str(value) for name, value in (keys or {}).items()}
        self._check_keys(chosen)
        calls = trace(model, inputs, keywords)
        for call in calls:
            call.kwargs = {**call.kwargs, **chosen}
        return price(calls, self.explain)

    def _check_keys(self, keys: dict[str, str]) -> None:  # noqa: B027
        """Refuses keys under which a model's price would not be that of one device."""


class Stack(DataSourcePerformanceModel):
    """Gives the first whole answer of its sources, or else the first partial one."""

    def __init__(self, sources: Iterable[DataSourcePerformanceModel]) -> None:
        self.sources = list(sources)
        if not self.sources or not all(hasattr(source, "lookup") for source in self.sources):
            raise UsageError("a stack needs one or more sources, each with a lookup method")

    def lookup(
        self, op_invoke_info: Any, shapes: Shapes = None, dtypes: DTypes = None, **named: Any
    ) -> QueryResult | None:
        """As `Source.lookup`."""
        return self.lookup_many([invocation(op_invoke_info, shapes, dtypes, named)])[0]

    def lookup_many(self, calls: Iterable[OpInvokeInfo]) -> list[QueryResult | None]:
        def ask(source: object, calls: list[OpInvokeInfo]) -> list[tuple[int, QueryResult | None]]:
            found = _method(source, "lookup_many")(source, calls)
            return [(_completeness(it), it) for it, _ in zip(found, calls, strict=True)]

        return native.best_answers(self.sources, list(calls), ask)

    def explain(
        self, op_invoke_info: Any, shapes: Shapes = None, dtypes: DTypes = None, **named: Any
    ) -> Explanation:
        """The explanation of the source which answers, or else the first source's."""

        def ask(source: object, calls: list[OpInvokeInfo]) -> list[tuple[int, Explanation]]:
            found = _method(source, "explain")(source, *calls)
            return [(_completeness(found.result), found)]

        call = invocation(op_invoke_info, shapes, dtypes, named)
        return native.best_answers(self.sources, [call], ask)[0]

    def store(self, op_invoke_info: OpInvokeInfo, result: QueryResult) -> None:
        """Stores in the first source that can be written to."""
        for source in self.sources:
            try:
                _method(source, "store")(source, op_invoke_info, result)
            except NotImplementedError:
                continue
            return
        raise NotImplementedError("every source of this stack is read-only")


# A source may derive from TensorCast's own base class, and answer with TensorCast's own enum.
def _method(source: object, name: str) -> Any:
    return getattr(type(source), name, getattr(DataSourcePerformanceModel, name))


def _completeness(result: QueryResult | None) -> int:
    return 0 if result is None else 1 if result.source.name == "PARTIAL" else 2
