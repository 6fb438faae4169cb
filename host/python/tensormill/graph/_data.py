"""A graph's arrays in memory, and the steps that are drawn from them."""

import contextlib
import itertools
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from .. import _native, _ranks
from .._arguments import PathLike, instance, to_json, whole_number
from .._arrays import Array, cleaned
from .._fields import Statistics
from .._host import Host, native_host
from .._options import Residency
from .._recipe import FrozenRecipe
from ..errors import DataError, UsageError, _warn
from ._arguments import MOST, count, dense_arrays, fold_number
from ._loader import GraphLoader
from ._masking import Groups, Masking
from ._tensors import Days, Destination, Tensor, on_host, stacked

if TYPE_CHECKING:
    from ._resident import Resident

_FLOAT32 = np.dtype(np.float32)


class GraphData:
    """Daily, yearly, static and calendar arrays over a graph. `docs/graphs.md` has the details."""

    times: Any = None
    """For a graph from a table, each day's time as a pandas index."""
    node_names: list[Any] | None = None
    """For a graph from a table, each node's name."""

    def __init__(
        self,
        folder: PathLike | Mapping[str, Any],
        window: int | None = None,
        device: Any = "auto",
        gpu_resident: bool | None = None,
        *,
        recipe: PathLike | Mapping[str, Any] | None = None,
        horizons: int | None = None,
        horizon_offset: int | None = None,
        split_days: Sequence[int] | None = None,
        seed: int | None = None,
        resident: Residency | None = None,
        to: Literal["torch", "numpy"] | None = None,
        device_bytes: int | None = None,
        host: Host | None = None,
    ) -> None:
        """Loads a folder, or copies named arrays. Other options override the recipe's.

        `recipe` is a file or its keys, and by default the folder's graph.toml or the preset.
        Tensors are PyTorch's if that is installed, on `device`: a `torch.device`, its name, or
        "auto". The arrays stay on it if they fit in `device_bytes`: by default a quarter of what
        CUDA has free, and all of that with `gpu_resident`. The device "gpu" keeps them on wgpu.
        """
        instance("folder", folder, str | os.PathLike | Mapping, "a path, or a mapping of arrays")
        instance("recipe", recipe, str | os.PathLike | Mapping | None, "a path, or a mapping")
        counts = {"window": window, "horizons": horizons, "horizon_offset": horizon_offset}
        changes = {name: count(name, it) for name, it in counts.items() if it is not None}
        others = {"split_days": split_days, "seed": seed, "resident": resident}
        given = to_json(changes | {name: it for name, it in others.items() if it is not None})
        self._host, self._placing = host, (device, gpu_resident, to, device_bytes)
        self._load(folder, recipe, given)

    @classmethod
    def from_table(
        cls,
        table: Any,
        *,
        time: str,
        node: str,
        recipe: PathLike | Mapping[str, Any],
        columns: Mapping[str, str | Sequence[str]] | None = None,
        edges: Any = None,
        adjacency: Any = None,
        by_node: Mapping[str, Any] | None = None,
        nodes: Sequence[Any] | None = None,
        every: Any = None,
        split_days: Sequence[Any] | None = None,
        **options: Any,
    ) -> Self:
        """Takes a DataFrame, or a CSV or Parquet file, with a row for each time and node.

        Each column becomes an array, unless `columns` names the arrays and their columns. `edges`
        are pairs of names. `adjacency` and the arrays `by_node` are labelled by name, or else in
        the order of `nodes`. `split_days` may hold times. Other options are the constructor's.
        """
        from ._table import Pivot

        if edges is not None and adjacency is not None:
            raise UsageError("give edges or adjacency, not both")
        pivot, is_ordered = Pivot(table, time, node, nodes, every), nodes is not None
        arrays = pivot.arrays(columns)
        arrays |= {
            name: pivot.by_node(name, it, is_ordered) for name, it in (by_node or {}).items()
        }
        if adjacency is None:
            arrays["edges"] = pivot.edges([] if edges is None else edges)
        else:
            arrays["adjacency"] = pivot.by_node("adjacency", adjacency, is_ordered, is_matrix=True)
        days = None if split_days is None else [pivot.day(it) for it in split_days]
        graph = cls(arrays, recipe=recipe, split_days=days, **options)
        graph.times, graph.node_names = pivot.times, pivot.nodes.tolist()
        return graph

    def _load(
        self,
        source: PathLike | Mapping[str, Any],
        recipe: PathLike | Mapping[str, Any] | None,
        changes: str,
    ) -> None:
        (device, gpu_resident, to, _), host = self._placing, native_host(self._host)
        self._destination = Destination.named(device, to)
        keys = None
        if isinstance(recipe, Mapping):
            keys, recipe = (
                to_json({k: it for k, it in recipe.items() if (k, it) != ("version", 1)}),
                None,
            )
        if isinstance(source, Mapping):
            self._path, source = None, dense_arrays(source)
        else:
            is_local = _native.is_secret_address(source) is None
            self._path = os.path.abspath(source) if is_local else source
        self._arrays = _native.graph.Arrays(source, (recipe, keys), changes, host)
        self._resident: Resident | None = None
        if device == "gpu" and gpu_resident is not False:
            self._native = _native.graph.Graph(self._arrays, "gpu", host)
        elif gpu_resident is False or not self._load_on_device(host):
            self._native = _native.graph.Graph(self._arrays, "cpu", host)

        facts = json.loads(self._native.describe())
        self._recipe = facts["recipe"]
        if isinstance(source, dict) and "folds" in source and self._recipe.get("folds") is None:
            raise UsageError(
                'the recipe does not name the array "folds", so held-out nodes would be trained '
                'on; add folds = "folds" to it'
            )
        self.D: int = facts["days"]
        self.N: int = facts["nodes"]
        self.w: int = self._recipe["window"]
        self.dev = self._destination.device
        self.store: str = self.dev.type if self._resident else facts["store"]
        """Where the arrays are: "cpu", "gpu" for wgpu, or a PyTorch device such as "cuda"."""
        self.resident_bytes: int = facts["table_bytes" if self._resident else "resident_bytes"]
        self.streams: bool = facts["streams"] and not self._resident
        """Whether the daily arrays exceed the memory budget, and are read as steps need them."""
        self._hash = facts["hash"]
        self._attributes = [it["tensor"] for it in facts["tables"] if it["days"] == "edges"]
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

    def _load_on_device(self, host: _native.Host) -> bool:
        """Keeps the arrays as tensors on the PyTorch device, if there is room."""
        (_, gpu_resident, _, device_bytes), device = self._placing, self._destination.device
        if device is None:
            return False
        import torch

        from ..torch._resident import room_on
        from ._resident import Resident

        if not (room := room_on(device, device_bytes, 1 if gpu_resident else 0.25)):
            return False
        self._native = _native.graph.Graph(self._arrays, "plans", host)
        facts = json.loads(self._native.describe())
        if facts["table_bytes"] <= room:
            with contextlib.suppress(torch.OutOfMemoryError):
                self._resident = Resident(self._native, facts, device)
        if gpu_resident and not self._resident:
            _warn(f"the graph's arrays stay in host memory, since {device} has no room for them")
        return self._resident is not None

    def _deliver(self, arrays: dict[str, Array], nodes: Tensor = None) -> dict[str, Tensor]:
        if self._resident:
            return self._resident.gather(arrays, nodes)
        return self._destination.deliver_all(arrays)

    def loader(
        self,
        size: int | None = None,
        batch_size: int = 1,
        rank: int | None = None,
        world_size: int | None = None,
        period: int | None = 0,
        fold: int | None = 0,
        *,
        neighbours: Sequence[int] | None = None,
        shuffle: bool | None = None,
        drop_last: bool = False,
    ) -> GraphLoader:
        """Batches of days, each day with `size` drawn nodes, or all of the fold's in stored order.

        `neighbours` draws neighbourhoods: for each hop, the most that one node brings, or -1 for
        all. `rank` and `world_size` default to those of `torch.distributed`. Only period 0 is
        shuffled by default. `None` is every period, or every fold.
        """
        neighbours = () if neighbours is None else neighbours
        instance("neighbours", neighbours, Sequence, "a count for each hop, such as [10, 5]")
        options = {
            "size": None if size is None else count("size", size, least=1),
            "batch_size": count("batch_size", batch_size, least=1),
            "period": None if period is None else count("period", period),
            "fold": None if fold is None else fold_number(fold),
            "neighbours": [MOST if it == -1 else count("neighbours", it) for it in neighbours],
            "shuffle": None if shuffle is None else bool(shuffle),
            "drop_last": bool(drop_last),
        }
        return GraphLoader(self, options, (rank, world_size))

    def freeze(self) -> FrozenRecipe:
        """What normalizes a live window and denormalizes predictions, with no dataset."""
        return FrozenRecipe(self._native.freeze(), self._host)

    def target_days(self, fold: int = 0, *, period: int | None = 0) -> list[int]:
        """A period's days with a full window on which a node of the fold has a target."""
        return self._days(fold, period, None)

    def _days(self, fold: int, period: int | None, epoch: int | None) -> list[int]:
        return self._native.days(
            fold_number(fold), None if period is None else count("period", period), epoch
        )

    def subgraph(
        self, size: int = 512, fold: int = 0, *, nodes: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        """Draws nodes, unless they are given. Returns them, `ei`, and the edge attributes by name."""
        if nodes is None:
            rank = _ranks.share(None, None)[0]
            arrays = self._native.draw(
                count("size", size), fold_number(fold), rank, next(self._draws)
            )
        else:
            arrays = self._native.subgraph(on_host(nodes))
        return tuple(map(self._deliver(arrays).__getitem__, ("nodes", "ei", *self._attributes)))

    def window(
        self, t: int, nodes: Tensor, *edges: Any, horizons: int | None = None, **named: Tensor
    ) -> dict[str, Any]:
        """The inputs up to day `t` and the targets, with `ei` and the edge attributes passed on."""
        names = ("ei", *self._attributes)
        if len(edges) == len(names) + 1 and horizons is None:
            edges, horizons = edges[:-1], edges[-1]
        if len(edges) > len(names) or named.keys() - names[len(edges) :]:
            raise UsageError(f"after the nodes, window takes {', '.join(names)} and horizons")
        horizons = self._recipe["horizons"] if horizons is None else count("horizons", horizons)
        arrays = self._native.window(count("the day", t), on_host(nodes), horizons)
        tensors = self._deliver(arrays)
        tensors.pop("nodes", None)
        for name, tensor in (dict(zip(names, edges, strict=False)) | named).items():
            tensors[name] = self._destination.move(tensor)
        inputs = [group["name"] for group in self._recipe["group"] if group["place"] == "groups"]
        inputs += [f"observed/{name}" for name in inputs if f"observed/{name}" in tensors]
        groups_t = Groups({name: tensors.pop(name) for name in inputs}, self._masking)
        return {"groups_t": groups_t} | tensors

    def recon_from_groups(self, groups_t: Days) -> tuple[Tensor, Tensor]:
        """The values to reconstruct and whether each was observed, [nodes, days, channels]."""
        names = [group["name"] for group in self._masked]
        names += [f"observed/{it['name']}" for it in self._masked if "fill" in it]
        groups = {name: stacked(groups_t, name) for name in names}
        devices = {getattr(it, "device", None) for it in groups.values()}
        if self._resident and devices == {self._resident.device}:
            made = self._resident.reconstruction(groups, 2)
        else:
            floats = {name: cleaned(name, on_host(it), _FLOAT32) for name, it in groups.items()}
            arrays = self._native.reconstruction(floats)
            made = Destination.of(groups[names[0]]).deliver_all(arrays)
        return made["recon_target"], made["recon_observed"]

    def step(
        self, day: int, *, size: int = 512, fold: int = 0, epoch: int = 0
    ) -> dict[str, Tensor]:
        """Subgraph, window, masks and reconstruction at once, decided by the seed, epoch and day."""
        arrays = self._native.step(
            count("size", size),
            fold_number(fold),
            whole_number("epoch", epoch),
            count("the day", day),
        )
        return self._deliver(arrays)

    def steps(
        self,
        *,
        size: int = 512,
        fold: int = 0,
        epoch: int = 0,
        period: int | None = 0,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> Iterator[dict[str, Tensor]]:
        """One epoch: a `step` for each target day of a period, shuffled. `None` is every period.

        Ranks share the days equally, by default those of `torch.distributed`.
        """
        days = self._days(fold, period, whole_number("epoch", epoch))
        rank, ranks = _ranks.share(rank, world_size)
        if not count("rank", rank) < count("world_size", ranks, least=1) <= len(days):
            raise UsageError(f"there is no rank {rank} of {ranks} to share {len(days)} days")
        days = days[rank::ranks][: len(days) // ranks]
        return (self.step(day, size=size, fold=fold, epoch=epoch) for day in days)

    def statistics(self, array: str) -> Statistics:
        """The statistics that an array is normalized with."""
        if (summary := self._native.statistics(array)) is None:
            raise UsageError(f"the recipe does not normalize the array {array!r} as a whole")
        return Statistics._parse(summary)

    def __getstate__(self) -> tuple[Any, ...]:
        """Holds a folder's path and no values, unless the arrays were given in memory."""
        if self._path is not None and _native.is_secret_address(self._path):
            raise UsageError(
                "this graph's address has a password or a query, which no pickle may hold"
            )
        source = self._arrays.read() if self._path is None else self._path
        kept = {name: getattr(self, name) for name in ("_host", "_placing", "times", "node_names")}
        return kept, source, self._recipe, self._hash

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        kept, source, recipe, hashed = state
        vars(self).update(kept)
        self._load(source, recipe, "{}")
        if self._hash != hashed:
            raise DataError(f"{self._path}: the graph has changed since it was pickled")

    def __repr__(self) -> str:
        return f"<tensormill.GraphData of {self.D} days and {self.N} nodes, on the {self.store}>"
