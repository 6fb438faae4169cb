"""What Python lacks in the sandbox: it says so, where it would otherwise crash without a word."""

import builtins
import io
import os
import random
import sys
import time
from collections.abc import Callable
from functools import wraps
from typing import Any, NoReturn

FILES = 'files; name one in the configuration, as key = { file = "PATH" }'
RANDOMNESS = "randomness of its own; use batch.rngs(), or random.Random(seed)"
ABSENT = [
    (time, "time time_ns monotonic monotonic_ns perf_counter perf_counter_ns sleep", "clock"),
    (builtins, "open", FILES),
    (io, "open", FILES),
    (os, "access getcwd listdir lstat mkdir open scandir stat", FILES),
    (os, "urandom", RANDOMNESS),
    (random, "_urandom", RANDOMNESS),
]


class Call:
    """Whether the host is calling, as opposed to the build importing the plugin."""

    is_running = False
    has_seeded = False


class Log(io.TextIOBase):
    """Standard output, as lines of the host's log."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write, self._line = write, ""

    def write(self, text: str) -> int:
        *lines, self._line = (self._line + text).split("\n")
        for line in lines if Call.is_running else ():
            self._write(line)
        return len(text)


class LateImports:
    """Refuses modules that the build did not import, since their files are gone."""

    def find_spec(self, name: str, *_: object) -> None:
        if name.partition(".")[0] in ("numpy", "torch"):
            raise ModuleNotFoundError(f"a plugin cannot use {name}; use Tensor", name=name)
        if Call.is_running and name not in sys.builtin_module_names:
            raise ModuleNotFoundError(f"import {name} at the top of the file", name=name)


def install() -> None:
    """Must run before the plugin's own imports, which may take functions by name."""
    for module, names, what in ABSENT:
        for name in names.split():
            setattr(module, name, _only_in_build(getattr(module, name), what))
    for name in set(random.__all__) - {"Random", "SystemRandom"}:
        setattr(random, name, _only_seeded(getattr(random, name)))
    random.Random.seed = _with_a_seed(random.Random.seed)  # type: ignore[method-assign]
    # Seeding with a text imports a hash function, which a call could not.
    random.Random("")
    sys.meta_path.insert(0, LateImports())


def _lacking(what: str) -> NoReturn:
    raise RuntimeError(f"a plugin has no {what}")


def _only_in_build(function: Callable[..., Any], what: str) -> Callable[..., Any]:
    @wraps(function)
    def guarded(*arguments: Any, **options: Any) -> Any:
        return _lacking(what) if Call.is_running else function(*arguments, **options)

    return guarded


def _only_seeded(function: Callable[..., Any]) -> Callable[..., Any]:
    """The shared generator would repeat itself in every instance, and differ with the threads."""

    @wraps(function)
    def guarded(*arguments: Any, **options: Any) -> Any:
        Call.has_seeded |= function.__name__ == "seed" and any(it is not None for it in arguments)
        if Call.is_running and not Call.has_seeded:
            _lacking(RANDOMNESS)
        return function(*arguments, **options)

    return guarded


def _with_a_seed(seed: Callable[..., None]) -> Callable[..., None]:
    @wraps(seed)
    def guarded(self: random.Random, a: Any = None, version: int = 2) -> None:
        if a is None and Call.is_running:
            _lacking(RANDOMNESS)
        seed(self, a, version)

    return guarded
