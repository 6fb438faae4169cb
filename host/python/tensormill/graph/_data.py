"""A graph's arrays in memory, and the steps that are drawn from them."""

import itertools
import json
import operator
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np

from .. import _native
from .._arguments import PathLike, to_json, whole_number
from .._fields import Statistics
from .._host import Host, native_host
from .._options import Residency
from ..errors import UsageError
from ._masking import Groups, Masking
from ._tensors import Days, Destination, Tensor, on_host, stacked


def _count(name: str, value: int) -> int:
    if (count := whole_number(name, value)) >= 2**32:
        raise UsageError(f"{name} is too large: {count}")
    return count


def _fold(fold: int) -> int:
    try:
        return int(np.int64(operator.index(fold)))
    except (TypeError, OverflowError):
        raise UsageError(f"fold must be a whole number, not {fold!r}") from None


class GraphData:
    """Daily, yearly, static and calendar arrays over a graph. `docs/graphs.md` has the details."""

    def __init__(
        self,
        folder: PathLike,
        window: int | None = None,
        device: Any = "auto",
        gpu_resident: bool | None = None,
        *,
        recipe: PathLike | None = None,
        horizons: int | None = None,
        horizon_offset: int | None = None,
        split_days: Sequence[int] | None = None,
        seed: int | None = None,
        resident: Residency | None = None,
        to: Literal["torch", "numpy"] | None = None,
        host: Host | None = None,
    ) -> None:
        """Loads a folder by `recipe`, its own graph.toml or the preset. Other options override that.

        Tensors are PyTorch's if that is installed, on `device`: a `torch.device`, its name, or
        "auto". `gpu_resident` keeps the arrays on a wgpu GPU if `device` is not the CPU and there
        is one with room, and the device "gpu" insists on that.
        """
        self._destination = Destination.named(device, to)
        if gpu_resident is False or device != "gpu":
            store = "auto" if gpu_resident and not self._destination.is_host else "cpu"
        else:
            store = "gpu"
        counts = {"window": window, "horizons": horizons, "horizon_offset": horizon_offset}
        changes = {name: _count(name, it) for name, it in counts.items() if it is not None}
        others = {"split_days": split_days, "seed": seed, "resident": resident}
        given = to_json(changes | {name: it for name, it in others.items() if it is not None})
        self._native = _native.graph.Graph(folder, recipe, given, store, native_host(host))

        facts = json.loads(self._native.describe())
        self._recipe = facts["recipe"]
        self.D: int = facts["days"]
        self.N: int = facts["nodes"]
        self.w: int = self._recipe["window"]
        self.dev = self._destination.device
        self.store: str = facts["store"]
        """Where the arrays are: "cpu" or "gpu"."""
        self.resident_bytes: int = facts["resident_bytes"]
        self._masked = [group for group in self._recipe["group"] if group["masked_as"] is not None]
        widths = zip(self._masked, facts["reconstructed"], strict=True)
        self.RECON_GROUP: list[str] = [
            it["masked_as"] for it, width in widths for _ in range(width)
        ]
        """The mask of each reconstructed channel, for `recon_masked`."""
        blackouts = {group["masked_as"]: group["blackout"] for group in self._masked}
        masker = _native.graph.Masker.of(self._native)
        self._masking = Masking(masker, blackouts, self._recipe["masking"], self._recipe["seed"])
        self._draws = itertools.count()

    def target_days(self, fold: int = 0, *, period: int | None = None) -> list[int]:
        """The days with a full window on which a node of the fold has a target."""
        return self._days(fold, period, None)

    def _days(self, fold: int, period: int | None, epoch: int | None) -> list[int]:
        return self._native.days(
            _fold(fold), None if period is None else _count("period", period), epoch
        )

    def subgraph(
        self, size: int = 512, fold: int = 0, *, nodes: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        """Draws nodes, unless they are given. Returns them, `ei`, and the edge attributes by name."""
        if nodes is None:
            arrays = self._native.draw(_count("size", size), _fold(fold), 0, next(self._draws))
        else:
            arrays = self._native.subgraph(on_host(nodes))
        names = ("nodes", "ei", *self._recipe["edge_attributes"])
        return tuple(self._destination.deliver(arrays[name]) for name in names)

    def window(
        self, t: int, nodes: Tensor, *edges: Any, horizons: int | None = None, **named: Tensor
    ) -> dict[str, Any]:
        """The inputs up to day `t` and the targets, with `ei` and the edge attributes passed on."""
        names = ("ei", *self._recipe["edge_attributes"])
        if len(edges) == len(names) + 1 and horizons is None:
            edges, horizons = edges[:-1], edges[-1]
        if len(edges) > len(names) or named.keys() - names[len(edges) :]:
            raise UsageError(f"after the nodes, window takes {', '.join(names)} and horizons")
        horizons = self._recipe["horizons"] if horizons is None else _count("horizons", horizons)
        arrays = self._native.window(_count("the day", t), on_host(nodes), horizons)
        tensors = self._destination.deliver_all(arrays)
        for name, tensor in (dict(zip(names, edges, strict=False)) | named).items():
            tensors[name] = self._destination.move(tensor)
        inputs = [group["name"] for group in self._recipe["group"] if group["place"] == "groups"]
        groups_t = Groups({name: tensors.pop(name) for name in inputs}, self._masking)
        return {"groups_t": groups_t} | tensors

    def recon_from_groups(self, groups_t: Days) -> tuple[Tensor, Tensor]:
        """The values to reconstruct and whether each was observed, [nodes, days, channels]."""
        names = [group["name"] for group in self._masked]
        arrays = self._native.reconstruction({name: stacked(groups_t, name) for name in names})
        made = Destination.of(groups_t[0][names[0]]).deliver_all(arrays)
        return made["recon_target"], made["recon_observed"]

    def step(
        self, day: int, *, size: int = 512, fold: int = 0, epoch: int = 0
    ) -> dict[str, Tensor]:
        """Subgraph, window, masks and reconstruction at once, decided by the seed, epoch and day."""
        arrays = self._native.step(
            _count("size", size), _fold(fold), whole_number("epoch", epoch), _count("the day", day)
        )
        return self._destination.deliver_all(arrays)

    def steps(
        self, *, size: int = 512, fold: int = 0, epoch: int = 0, period: int | None = 0
    ) -> Iterator[dict[str, Tensor]]:
        """One epoch: a `step` for each target day of a period, shuffled. `None` is every period."""
        days = self._days(fold, period, whole_number("epoch", epoch))
        return (self.step(day, size=size, fold=fold, epoch=epoch) for day in days)

    def statistics(self, array: str) -> Statistics:
        """The statistics that an array is normalized with."""
        if (summary := self._native.statistics(array)) is None:
            raise UsageError(f"the recipe does not normalize the array {array!r}")
        return Statistics._parse(summary)

    def __repr__(self) -> str:
        return f"<tensormill.GraphData of {self.D} days and {self.N} nodes, on the {self.store}>"
