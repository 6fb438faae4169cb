"""A graph's batches, epoch by epoch."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .. import _native, _ranks
from .._arguments import to_json, whole_number
from .._host import native_host
from .._loader import Stateful
from .._native import Position
from .._recipe import FrozenRecipe
from ._tensors import Tensor

if TYPE_CHECKING:
    from ._data import GraphData


class GraphLoader(Stateful):
    """Batches of days, from `GraphData.loader`. Each pass is a new epoch."""

    _native: _native.graph.GraphLoader

    def __init__(
        self, graph: "GraphData", options: dict[str, Any], share: tuple[int | None, int | None]
    ) -> None:
        self.graph, self._options, self._given_share = graph, options, share
        self._position = Position(0, 0)
        self._shared: dict[int, tuple[dict[str, Tensor], list[int]]] = {}
        self._load(_ranks.share(*share))

    def _load(self, share: tuple[int, int]) -> None:
        self._share = whole_number("rank", share[0]), whole_number("world_size", share[1], least=1)
        options = to_json(self._options | {"rank": self._share[0], "world_size": self._share[1]})
        host = native_host(self.graph._host)
        self._native = _native.graph.GraphLoader(self.graph._native, options, host)

    def _settle_share(self) -> tuple[int, int]:
        """A launcher may start `torch.distributed` after the loader was made."""
        if _ranks.has_started() and (share := _ranks.share(*self._given_share)) != self._share:
            self._load(share)
        return self._share

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        self._settle_share()
        return map(self._deliver, self._native.iterate(self._begin_pass()))

    def _deliver(self, arrays: dict[str, Any]) -> dict[str, Tensor]:
        if self._options["size"] is not None:
            return self.graph._deliver(arrays)
        subgraphs = self._subgraphs(len(arrays["day"]))
        return self.graph._deliver(arrays, subgraphs["nodes"]) | subgraphs

    def _subgraphs(self, days: int) -> dict[str, Tensor]:
        """The nodes and edges that all batches share. Those that a loop has changed are made anew."""
        tensors, versions = self._shared.get(days, ({}, []))
        if not tensors or _versions(tensors) != versions:
            arrays = self._native.subgraphs(days)
            tensors = self.graph._destination.deliver_shared(arrays)
            self._shared[days] = tensors, _versions(tensors)
        return tensors

    def freeze(self) -> FrozenRecipe:
        """The graph's normalization, to save or to use without the dataset."""
        return self.graph.freeze()

    def __getstate__(self) -> tuple[Any, ...]:
        shares = self._given_share, self._settle_share()
        return self.graph, self._options, shares, self.state_dict()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.graph, self._options, (self._given_share, share), place = state
        self._shared = {}
        self._load(share)
        self._position = self._position_in(place)


def _versions(tensors: dict[str, Tensor]) -> list[int]:
    return [getattr(tensor, "_version", 0) for tensor in tensors.values()]
