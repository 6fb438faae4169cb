from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar, final

from .._arguments import PathLike
from .._arrays import Array
from . import Host

_Source = TypeVar("_Source")
_Call = TypeVar("_Call")
_Answer = TypeVar("_Answer")

Operand: TypeAlias = tuple[Sequence[int], str, str]
Call: TypeAlias = tuple[
    str, list[Operand], list[Operand], list[tuple[str, float]], list[tuple[str, str]]
]
Estimate: TypeAlias = tuple[float, float, float, float, int]
Part: TypeAlias = tuple[str, list[list[int]], list[list[int]], str, str, Estimate | None]
Answer: TypeAlias = tuple[Estimate | None, list[Part], bool]

@final
class Source:
    @staticmethod
    def open(paths: Sequence[PathLike], host: Host) -> tuple[Source, str]: ...
    @staticmethod
    def open_writable(path: PathLike, host: Host) -> Source: ...
    @staticmethod
    def configured(config: str, host: Host) -> Source: ...
    def save(self, path: PathLike) -> None: ...
    def store(self, timed: Sequence[tuple[Call, float]]) -> None: ...
    def lookup(self, given: Sequence[Call]) -> list[Answer]: ...
    def price(self, trace: PathLike, host: Host) -> str: ...
    def tables(self) -> list[tuple[str, list[tuple[str, str]], list[str], Array, Array]]: ...
    def estimate(self, table: int, points: Array) -> Array: ...

def best_answers(
    sources: Sequence[_Source],
    calls: Sequence[_Call],
    ask: Callable[[_Source, list[_Call]], list[tuple[int, _Answer]]],
) -> list[_Answer]: ...
def validate(train: PathLike, test: PathLike | None, host: Host) -> str: ...
