"""A graph's tables as tensors on a PyTorch device, and steps that are gathered there."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _native
from .._arrays import Array
from ..torch._resident import copied
from ..torch._tensors import moved


def masks_by_channel(masks: Tensor, channels: Tensor) -> Tensor:
    """From `[.., masks, days, nodes]` to `[.., nodes, days, channels]`."""
    return masks.transpose(-3, -1).index_select(-1, channels).contiguous()


@functools.lru_cache(64)
def indexes(values: tuple[int, ...], device: torch.device) -> Tensor:
    """A list that is uploaded only once."""
    with torch.inference_mode(False):
        return torch.tensor(values, dtype=torch.int64, device=device)


class Resident:
    """Turns the native graph's plans into the tensors that it would have gathered itself."""

    def __init__(
        self, native: _native.graph.Graph, facts: Mapping[str, Any], device: torch.device
    ) -> None:
        self.device, self._nodes = device, facts["nodes"]
        self._last_row = facts["days"] * facts["nodes"]
        self._days = {it["tensor"]: it["days"] for it in facts["tables"]}
        self._tables: dict[str, list[tuple[str, Tensor]]] = {name: [] for name in self._days}
        for number, it in enumerate(facts["tables"]):
            read = functools.partial(native.read_table, number)
            rows = copied(read, (it["rows"], *it["shape"]), it["dtype"], device)
            self._tables[it["tensor"]].append((it["kind"], rows))
        masked = [group for group in facts["recipe"]["group"] if group["masked_as"] is not None]
        self._masked = list(zip(masked, facts["reconstructed"], strict=True))

    def gather(self, arrays: Mapping[str, Array], nodes: Tensor | None = None) -> dict[str, Tensor]:
        """A step, a batch, a window or a subgraph. `nodes` is for a plan that leaves them out."""
        plan = self._upload(arrays)
        kept = ("day", "nodes", "ei", "edge_index", "is_seed")
        made = {name: plan[name] for name in kept if name in plan}
        nodes = plan["nodes"] if nodes is None else nodes
        rows_of = functools.cache(functools.partial(self._rows, plan, nodes))
        for name, tables in self._tables.items():
            if ("inputs" if (days := self._days[name]) == "last" else days) in plan:
                made[name] = _joined([(rows, rows_of(days, kind)) for kind, rows in tables])
        if self._masked and "masks" in plan:
            masks = plan["masks"].float()
            names = (f"mask/{group['masked_as']}" for group, _ in self._masked)
            made |= zip(names, (it.contiguous() for it in masks.unbind(-3)), strict=True)
            channels = tuple(at for at, (_, width) in enumerate(self._masked) for _ in range(width))
            made["recon_mask"] = masks_by_channel(masks, indexes(channels, self.device))
            made |= self.reconstruction(made, nodes.ndim + 1)
        return made

    def reconstruction(self, groups: Mapping[str, Tensor], axes: int) -> dict[str, Tensor]:
        """`axes` is the number of axes in front of the groups' channels."""

        def by_node(tensor: Tensor) -> Tensor:
            return (tensor if tensor.ndim > axes else tensor[..., None]).float().transpose(-3, -2)

        targets, observed = [], []
        for group, width in self._masked:
            values, flags = by_node(groups[group["name"]]), tuple(group["flags"])
            targets.append(values[..., :width])
            if flags:
                observed.append(values.index_select(-1, indexes(flags, self.device)))
            seen = groups.get(f"observed/{group['name']}")
            seen = values.new_ones(()).expand_as(values) if seen is None else by_node(seen)
            observed.append(seen[..., len(flags) : width])
        both = {"recon_target": targets, "recon_observed": observed}
        return {name: torch.cat(parts, -1).contiguous() for name, parts in both.items()}

    def _upload(self, arrays: Mapping[str, Array]) -> dict[str, Tensor]:
        """All indexes go in one copy."""
        lists = {name: it for name, it in arrays.items() if it.dtype == np.int64}
        joined = torch.from_numpy(np.concatenate([it.ravel() for it in lists.values()]))
        parts = moved(joined, self.device).split_with_sizes([it.size for it in lists.values()])
        plan = {name: it.view(lists[name].shape) for name, it in zip(lists, parts, strict=True)}
        flags = arrays.keys() - lists.keys()
        return plan | {name: moved(torch.from_numpy(arrays[name]), self.device) for name in flags}

    def _rows(self, plan: Mapping[str, Tensor], nodes: Tensor, days: str, kind: str) -> Tensor:
        if days == "edges":
            return plan["edges"]
        if days in ("targets", "mask_days"):
            rows = torch.add(nodes[..., :, None], plan[days][..., None, :], alpha=self._nodes)
            # The mask's table ends in a row of zeros, for the horizons that do not count.
            return rows.clamp_(max=self._last_row) if days == "mask_days" else rows
        times = plan["years" if kind == "yearly" else "inputs"]
        if days == "last":
            times = times[..., -1:]
        else:
            times, nodes = times[..., :, None], nodes[..., None, :]
        if kind in ("daily", "yearly"):
            return torch.add(nodes, times, alpha=self._nodes)
        own = nodes if kind == "static" else times
        return own.expand(torch.broadcast_shapes(nodes.shape, times.shape))  # type: ignore[no-untyped-call]


def _joined(sources: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
    """The chosen rows of some tables, side by side."""
    parts = []
    for table, rows in sources:
        row = table.shape[1:] if len(sources) == 1 else (math.prod(table.shape[1:]),)
        part = table.index_select(0, rows.reshape(-1)).view((*rows.shape, *row))
        parts.append(part.float() if part.is_floating_point() else part)
    return parts[0] if len(parts) == 1 else torch.cat(parts, -1)
