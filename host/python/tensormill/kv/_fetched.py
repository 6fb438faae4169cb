"""Cells on their way from a store into a batch."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias, get_args

from .._arguments import instance
from .._host import Host
from .._native import kv as _native
from ..errors import UsageError
from . import _lift
from ._columns import Padding
from ._meta import BatchMeta

Pad: TypeAlias = Padding | Mapping[str, Padding] | None
Form: TypeAlias = Literal["numpy", "torch", "tensordict"]

_FORMS = get_args(Form)


class Fetched:
    """The cells that `Store.fetch` has read. Later changes to the store do not reach them."""

    def __init__(self, native: _native.Fetched, host: Host | None) -> None:
        self._native, self._host = native, host

    def merge(self, *, pad: Pad = None, to: Form = "numpy") -> Any:
        """A batch in new memory: a dict of columns, or a TensorDict.

        A ragged field is a `Ragged` for NumPy and a jagged tensor for PyTorch, or else `Padded`
        if `pad` is for all such fields or names it. A field of type `any` is a list.
        """
        if to not in _FORMS:
            raise UsageError(f"to must be one of {_FORMS}, not {to!r}")
        columns = self._native.merge(_paddings(pad))
        if to == "numpy":
            return _lift.batch(columns)
        from . import _torch

        return _torch.batch(columns) if to == "torch" else _torch.tensordict(columns, len(self))

    def describe(self) -> BatchMeta:
        """The batch's metadata, without what only a put learns from the store."""
        return BatchMeta(self._native.describe(), self._host)

    def __len__(self) -> int:
        return len(self._native)


def _paddings(pad: Pad) -> list[tuple[str | None, Any]]:
    if pad is None:
        return []
    by_field: list[tuple[str | None, Padding]]
    by_field = list(pad.items()) if isinstance(pad, Mapping) else [(None, pad)]
    for _, padding in by_field:
        instance("pad", padding, Padding, "a Padding, or a mapping of fields to them")
    return [(name, padding._native()) for name, padding in by_field]
