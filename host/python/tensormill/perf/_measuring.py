"""Measuring calls, and storing them so that no table mixes two devices."""

import dataclasses
import statistics
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import torch

from ..errors import UsageError
from ._calls import OpInvokeInfo
from ._kernels import PLACES, CannotMeasureError, kernel
from ._results import Measured
from ._table import Table
from ._timing import chosen_device, device_name, latency_us

if TYPE_CHECKING:
    from ._source import Source

# A table that names no device is this machine's if its rows come out within this factor.
MOST_RATIO = 1.5
ROWS_TO_CHECK = 3


def measure(source: "Source", calls: Iterable[OpInvokeInfo], device: object) -> list[Measured]:
    chosen = chosen_device(device)
    name, tables = device_name(chosen), source.tables()
    is_named = not tables or any("device" in table.keys for table in tables)
    if not is_named:
        _check_is_of_this_machine(tables, chosen, name)
    outcomes: list[Measured] = []
    for call in calls:
        keys = {key: value for key, value in call.kwargs.items() if key not in PLACES}
        if not call.args:
            keys.setdefault("dtype", "float32")
        own = dataclasses.replace(call, kwargs=keys | ({"device": name} if is_named else {}))
        try:
            took = latency_us(kernel(call), chosen)
        except CannotMeasureError as reason:
            outcomes.append(Measured(own, None, str(reason), name))
        else:
            source.store(own, took)
            outcomes.append(Measured(own, took, None, name))
    return outcomes


def _check_is_of_this_machine(tables: list[Table], device: torch.device, name: str) -> None:
    advice = "measure into another source, or import the profiles with a column `device`"
    for table in sorted(tables, key=lambda it: -len(it.latencies_us)):
        # Middling rows are quick, and yet more than a launch.
        middle = len(table.latencies_us) // 2
        rows = np.argsort(table.latencies_us)[max(0, middle - 1) :][:ROWS_TO_CHECK]
        try:
            timed = [latency_us(kernel(_row(table, row)), device) for row in rows]
        except CannotMeasureError:
            continue
        ratio = statistics.median(timed / table.latencies_us[rows])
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
