"""One transform on a program's own arrays, with no dataset."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from . import _native
from ._arguments import PathLike, instance, to_json, whole_number
from ._arrays import Array, as_numbers, unmasked
from ._host import Host, native_host
from ._native import Plugin
from ._options import Transform, written_step
from .errors import UsageError


class Step:
    """A plugin or a built-in that runs on any batch. Threads may share it.

    Each field of a batch has the samples on its first axis, or is a list of `str`. The second axis
    of a `timed` field is time, with the anchor first. A `ragged` field is a list of arrays.
    """

    def __init__(
        self,
        plugin: Plugin | PathLike,
        config: Mapping[str, Any] | None = None,
        *,
        timed: Sequence[str] = (),
        ragged: Sequence[str] = (),
        host: Host | None = None,
    ) -> None:
        if isinstance(timed, str) or isinstance(ragged, str):
            raise UsageError("timed and ragged must be lists of names, such as ['action']")
        spec = to_json(written_step(Transform(plugin, {} if config is None else config)))
        plugins = [plugin] if isinstance(plugin, Plugin) else []
        self._native = _native.Step(spec, native_host(host, plugins))
        self._timed, self._ragged = list(timed), list(ragged)
        self._remake = partial(Step, plugin, config, timed=timed, ragged=ragged, host=host)

    def forward(self, batch: Mapping[str, Any], *, seed: int | None = None) -> dict[str, Any]:
        """The batch after the step. A random step needs a seed, and gives the same for the same."""
        instance("batch", batch, Mapping, 'a mapping such as {"action": array}')
        seed = None if seed is None else whole_number("seed", seed)
        return self._apply(batch, self._timed, self._ragged, is_inverse=False, seed=seed)

    def inverse(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """Undoes `forward`."""
        instance("batch", batch, Mapping, 'a mapping such as {"action": array}')
        timed = [name for name in self._timed if name in batch]
        ragged = [name for name, value in batch.items() if _is_list_of(np.ndarray, value)]
        return self._apply(batch, timed, ragged, is_inverse=True, seed=None)

    def _apply(
        self,
        batch: Mapping[str, Any],
        timed: list[str],
        ragged: list[str],
        *,
        is_inverse: bool,
        seed: int | None,
    ) -> dict[str, Any]:
        given = {name: unmasked(value) for name, value in batch.items()}
        for name, value in given.items():
            if isinstance(value, str):
                raise UsageError(
                    f"field {name!r} is one str; give a list, with one for each sample"
                )
        for name in given.keys() & ragged:
            if f"{name}_lengths" in given:
                raise UsageError(f"field '{name}_lengths' clashes with the ragged field {name!r}")
            given[name], given[f"{name}_lengths"] = _padded(name, given[name])
        texts = [name for name, value in given.items() if _is_list_of(str, value)]
        kinds = to_json({"timed": timed, "ragged": ragged, "texts": texts})
        result, ragged = self._native.apply(given, kinds, is_inverse, seed)
        for name in ragged:
            rows = zip(result[name], result.pop(f"{name}_lengths"), strict=True)
            result[name] = [row[:length] for row, length in rows]
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return self._remake, ()


def _is_list_of(kind: type, value: object) -> bool:
    is_list = isinstance(value, list | tuple) and len(value) > 0
    return is_list and all(isinstance(item, kind) for item in value)  # type: ignore[attr-defined]


def _padded(name: str, rows: Sequence[Any]) -> tuple[Array, Array]:
    arrays = [as_numbers(name, unmasked(row)) for row in rows]
    if any(it.ndim == 0 for it in arrays) or len({it.shape[1:] for it in arrays}) != 1:
        raise UsageError(f"field {name!r} needs arrays that differ only on their first axis")
    lengths = np.array([len(array) for array in arrays], np.int64)
    # A power of two, since the step is set up again for each width.
    width = 1 << max(int(lengths.max()) - 1, 0).bit_length()
    dtype = np.result_type(*{it.dtype for it in [it for it in arrays if len(it)] or arrays})
    padded = np.zeros((len(arrays), width, *arrays[0].shape[1:]), dtype)
    for row, array in zip(padded, arrays, strict=True):
        row[: len(array)] = array
    return padded, lengths
