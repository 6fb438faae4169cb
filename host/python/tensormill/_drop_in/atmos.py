"""The air-quality graph's loader and masks, under the names that existing scripts use."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _native, _ranks
from .._arguments import PathLike, whole_number
from .._host import native_host
from ..errors import UsageError
from ..graph._data import GraphData
from ..graph._masking import Groups, Masking
from ..graph._tensors import ByDay, Days, Destination, Tensor, on_host, stacked


class AtmosData(GraphData):
    """`GraphData` with the argument names and class attributes of the loader that it replaces."""

    A_FLAGMAP = (0, 2, 1, 3, 4, 7, 8)
    RECON_GROUP = ["satellite"] * 9 + ["meteorology"] * 12 + ["static"] * 9

    def __init__(self, tdir: PathLike, *arguments: Any, **options: Any) -> None:
        super().__init__(tdir, *arguments, **options)


@functools.cache
def _of_the_preset() -> Masking:
    blackouts = {"satellite": True, "meteorology": False, "static": False}
    rates = {"group": 0.15, "blackout": 0.10, "node": 0.05}
    return Masking(_native.graph.Masker(native_host(None)), blackouts, rates)


def ssl_mask(
    groups_t: Days,
    p_group: float | None = None,
    p_blackout: float | None = None,
    p_node: float | None = None,
    *,
    seed: int | None = None,
) -> list[dict[str, Tensor]]:
    """For each day and mask, 1 for the nodes whose input is to be hidden.

    The masks, their rates and the seed are those of the graph that `groups_t` came from, and for
    any other list the preset's. Each call draws anew, unless it is given a `seed` of its own.
    """
    if not groups_t or not groups_t[-1]:
        raise UsageError("groups_t has no groups to mask")
    masking = groups_t.masking if isinstance(groups_t, Groups) else _of_the_preset()
    given = {"group": p_group, "blackout": p_blackout, "node": p_node}
    group, blackout, node = (masking.rates[it] if p is None else p for it, p in given.items())
    if seed is None:
        key = masking.seed, _ranks.share(None, None)[0] << 40 | next(masking.draws)
    else:
        key = whole_number("seed", seed), 0
    example = next(iter(groups_t[-1].values()))
    blackouts, shape = list(masking.blackouts.values()), (len(groups_t), example.shape[0])
    masks = masking.masker.draw(blackouts, (group, blackout, node), shape, *key)
    return ByDay(
        Destination.of(example).deliver_all(dict(zip(masking.blackouts, masks, strict=True)))
    )


def recon_masked(gm_t: Days, recon_group: Sequence[str]) -> Tensor:
    """The masks by channel, [nodes, days, channels]. `recon_group` names each channel's mask."""
    if not (names := list(dict.fromkeys(recon_group))):
        raise UsageError("recon_group names no mask")
    masks, channels = [stacked(gm_t, name) for name in names], tuple(map(names.index, recon_group))
    destination = Destination.of(masks[0])
    if destination.device is not None and destination.device.type != "cpu":
        from ..graph._resident import indexes, masks_by_channel

        together = sys.modules["torch"].stack(masks).float()
        return masks_by_channel(together, indexes(channels, destination.device))
    together = np.array([on_host(mask) for mask in masks])
    return destination.deliver(_native.graph.masks_by_channel(together, list(channels)))
