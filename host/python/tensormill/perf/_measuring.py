"""Measuring calls, and storing them so that no table mixes two devices."""

import dataclasses
import statistics
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import torch

from ..errors import UsageError
from ._calls import OpInvokeInfo
from ._kernels import HONOURED, PLACES, CannotMeasureError, kernel
from ._results import Measured
from ._table import Table
from ._timing import chosen_device, device_name, latency_us

if TYPE_CHECKING:
    from ._source import Source

# A table that names no device is this machine's if its rows come out within this factor.
MOST_RATIO = 1.5
# The rows that are timed, as places from the quickest to the slowest.
SHARES_TO_CHECK = [0.0, 0.25, 0.5]
# Larger rows of a GPU could then take minutes on a processor.
HOPELESS_RATIO = 20


def measure(source: "Source", calls: Iterable[OpInvokeInfo], device: object) -> list[Measured]:
    chosen = chosen_device(device)
    name, tables = device_name(chosen), source.tables()
    is_named = not tables or any("device" in table.keys for table in tables)
    if not is_named:
        _check_is_of_this_machine(tables, chosen, name)
    outcomes: list[Measured] = []
    for call in calls:
        # A table of shapes gives `window=0` as a number, and a source has it as a key.
        keys = {
            key: str(it) if key in HONOURED else it
            for key, it in call.kwargs.items()
            if key not in PLACES
        }
        if not call.args:
            keys.setdefault("dtype", "float32")
        own = dataclasses.replace(call, kwargs=keys | ({"device": name} if is_named else {}))
        try:
            took = latency_us(kernel(own), chosen)
        except CannotMeasureError as reason:
            outcomes.append(Measured(own, None, str(reason), name))
        else:
            source.store(own, took)
            outcomes.append(Measured(own, took, None, name))
    return outcomes


def _check_is_of_this_machine(tables: list[Table], device: torch.device, name: str) -> None:
    advice = "measure into another source, or import the profiles with a column `device`"
    for table in sorted(tables, key=lambda it: -len(it.latencies_us)):
        order, ratios = np.argsort(table.latencies_us), []
        try:
            for row in order[[int(share * len(order)) for share in SHARES_TO_CHECK]]:
                ratios.append(
                    latency_us(kernel(_row(table, row)), device) / table.latencies_us[row]
                )
                if ratios[-1] > HOPELESS_RATIO:
                    ratios = ratios[-1:]
                    break
        except CannotMeasureError:
            continue
        ratio = statistics.median(ratios)
        if max(ratio, 1 / ratio) <= MOST_RATIO:
            return
        raise UsageError(
            f"the source's rows of {table.operator} take {ratio:.2g} times as long on {name}, "
            f"so they are of another device; {advice}"
        )
    raise UsageError(f"the source names no device, and its rows cannot be timed here; {advice}")


def _row(table: Table, row: int) -> OpInvokeInfo:
    axes = dict(zip(table.axes, table.points[row].tolist(), strict=True))
    return OpInvokeInfo(table.operator, (), {**table.keys, **axes})
