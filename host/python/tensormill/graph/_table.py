"""From a table with a row for each time and node to arrays of the shape [days, nodes, ..]."""

import numbers
import os
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._arrays import Array
from ..errors import DataError, UsageError

try:
    import pandas as pd
except ImportError:
    raise UsageError("a graph from a table needs the pandas package") from None

# Beyond this, a stray time or a wrong `every` is far likelier than so many gaps.
_MOST_DAYS_PER_TIME = 100
_MOST_DAYS_PER_TIME_IF_GUESSED = 3
# Sums of floats miss the times that they stand for.
_DECIMALS = 9


class Pivot:
    """Where each of a table's rows belongs."""

    def __init__(
        self, table: Any, time: str, node: str, nodes: Sequence[Any] | None, every: Any
    ) -> None:
        self._table, self._node = _frame(table, node, nodes), node
        (times, self._is_zone_lost), names = _times(self._column(time)), self._column(node)
        for name, column in (time, times), (node, names):
            if column.isna().any() or column.empty:
                raise DataError(f"the table has no rows, or its column {name!r} has empty cells")
        if isinstance(names.dtype, pd.CategoricalDtype):
            names = names.astype(names.dtype.categories.dtype)
        self.nodes = pd.Index(names.drop_duplicates().sort_values() if nodes is None else nodes)
        if nodes is None:
            _refuse_lookalikes(self.nodes)
        if not self.nodes.is_unique:
            raise UsageError("nodes names a node twice")
        if times.dtype.kind == "f":
            times = times.round(_DECIMALS)
        self.times = _regular(pd.Index(times.drop_duplicates().sort_values()), every)
        self._places = self.times.get_indexer(times), self._numbers(names, "the table")
        repeated = pd.Index(self._places[0] * len(self.nodes) + self._places[1]).duplicated()
        if repeated.any():
            at = repeated.argmax()
            raise DataError(f"the table has two rows for {names.iloc[at]} at {times.iloc[at]}")
        self._others = [it for it in self._table.columns if it not in (time, node)]

    def _column(self, name: str) -> Any:
        if (found := list(self._table.columns).count(name)) != 1:
            columns = ", ".join(map(repr, self._table.columns))
            raise UsageError(f"the table has {found} columns called {name!r}; it has {columns}")
        return self._table[name]

    def _numbers(self, names: Any, what: str) -> Array:
        places = self.nodes.get_indexer(pd.Index(names))
        if (places < 0).any():
            name = list(names)[places.argmin()]
            raise DataError(f"{what} has the {self._node} {name!r}, which is not among the nodes")
        return np.asarray(places)

    def arrays(self, columns: Mapping[str, str | Sequence[str]] | None) -> dict[str, Array]:
        """An array for each column, or for each list of columns. An absent row is NaN."""
        if columns is None:
            others = self._table[self._others]
            columns = {str(it): it for it in others if _has_numbers(others[it])}
        return {
            name: np.stack([self._array(it) for it in own], -1)
            if isinstance(own, list | tuple)
            else self._array(own)
            for name, own in columns.items()
        }

    def _array(self, name: Any) -> Array:
        column = self._column(name)
        values = _as_numbers(column)
        if (is_text := values.isna() & column.notna()).any():
            text = column[is_text].iloc[0]
            raise DataError(f"the column {name!r} holds {text!r}, which is no number")
        array = np.full((len(self.times), len(self.nodes)), np.nan)
        array[self._places] = values.to_numpy(np.float64, na_value=np.nan)
        return array

    def edges(self, pairs: Any) -> Array:
        """`[2, edges]`, from pairs of the nodes' names."""
        pairs = list(pairs.itertuples(index=False) if isinstance(pairs, pd.DataFrame) else pairs)
        if any(isinstance(pair, str) or len(pair) != 2 for pair in pairs):
            raise UsageError("edges must be pairs of a source's and a target's name")
        ends = ([pair[end] for pair in pairs] for end in (0, 1))
        return np.stack([self._numbers(names, "an edge") for names in ends])

    def by_node(self, name: str, array: Any, is_ordered: bool, is_matrix: bool = False) -> Any:
        """An array with a row for each node, in the order of the nodes."""
        if not isinstance(array, pd.DataFrame | pd.Series):
            if not is_ordered:
                raise UsageError(
                    f"{name!r} does not say which row is which node's; pass `nodes` in its order, "
                    "or give it as a DataFrame or Series with the nodes' names as its index"
                )
            return array
        for labels in array.axes[: 1 + is_matrix]:
            if not labels.is_unique or not self.nodes.isin(labels).all():
                raise DataError(f"the labels of {name!r} must name each node once")
        return (
            array.loc[self.nodes, self.nodes] if is_matrix else array.loc[self.nodes]
        ).to_numpy()

    def day(self, time: Any) -> int:
        """The first day from a time on. Among dates, a whole number is a day already."""
        if isinstance(time, numbers.Integral) and self.times.dtype.kind not in "iuf":
            return int(time)
        try:
            written = pd.to_datetime(time, format="ISO8601") if isinstance(time, str) else time
            day = int(self.times.searchsorted(time))
        except (TypeError, ValueError):
            raise UsageError(
                f"split_days holds {time!r}, which is no time of this table; write dates like "
                "2024-03-01"
            ) from None
        if self._is_zone_lost and getattr(written, "tzinfo", None) is None:
            raise UsageError(
                f"the table's times have several offsets, so {time!r} in split_days needs one too, "
                "as in 2024-03-01 00:00+01:00"
            )
        return day


def _refuse_lookalikes(names: Any) -> None:
    """A second spelling would become a node of its own, and leave gaps in the first."""
    seen: dict[str, str] = {}
    for name in filter(lambda it: isinstance(it, str), names):
        plain = unicodedata.normalize("NFKC", name).casefold().strip().rstrip(".")
        if seen.setdefault(plain, name) != name:
            raise DataError(
                f"the table has both {seen[plain]!r} and {name!r}; spell them alike, or list both "
                "in `nodes` if they are two"
            )


def _has_numbers(column: Any) -> bool:
    """Numbers with commas count, so that they are refused by name."""
    if _as_numbers(column).notna().any():
        return True
    return bool(column.astype(str).str.fullmatch(r"-?\d+,[\d,.]+").any())


def _as_numbers(column: Any) -> Any:
    is_time = column.dtype.kind in "mM"
    return pd.to_numeric(column.astype(str) if is_time else column, errors="coerce")


def _frame(table: Any, node: str, nodes: Sequence[Any] | None) -> Any:
    if isinstance(table, str | os.PathLike):
        try:
            with open(table, "rb") as file:
                start = file.read(4)
            table = pd.read_parquet(table) if start == b"PAR1" else _read_csv(table, node, nodes)
        except (OSError, ValueError) as error:
            raise DataError(f"{os.fspath(table)}: {error}") from None
    table = table.to_pandas() if hasattr(table, "to_pandas") else pd.DataFrame(table)
    return table.reset_index([it for it in table.index.names if it and it not in table.columns])


def _read_csv(path: Any, node: str, nodes: Sequence[Any] | None) -> Any:
    with open(path, "rb") as file:
        start = file.read(1 << 16)
    encoding = "utf-16" if start[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    header = pd.read_csv(path, sep="\0", nrows=0, encoding=encoding).columns[0]
    options: dict[str, Any] = {"sep": max(",;\t", key=header.count), "encoding": encoding}
    options["skipinitialspace"] = True
    table = pd.read_csv(path, **options).rename(columns=str.strip)
    if node not in table:
        return table
    # A node may well be called "NA" or "007".
    as_text = {"dtype": str, "keep_default_na": False, "na_values": [""]}
    names = pd.read_csv(path, usecols=lambda it: it.strip() == node, **as_text, **options)
    table[node] = names.iloc[:, 0].str.strip()
    table = table.dropna(how="all")
    is_named = nodes is not None and any(isinstance(it, str) for it in nodes)
    if not is_named and table[node].str.fullmatch(r"0|-?[1-9]\d{0,17}").all():
        table[node] = pd.to_numeric(table[node])
    return table


def _times(column: Any) -> tuple[Any, bool]:
    """The times, and whether they had to become UTC."""
    if column.dtype.kind in "iufM" or isinstance(column.dtype, pd.PeriodDtype):
        return column, False
    text = column.astype(str).str.strip().where(column.notna())
    parts = text.str.extract(r"^(.*:\d\d(?:\.\d+)?)(Z|[+-]\d\d:?\d\d)$")
    try:
        if parts[1][column.notna()].nunique(dropna=False) < 2:
            return pd.to_datetime(text, format="ISO8601"), False
        # Offsets change with daylight saving time, and days stay days.
        local = pd.to_datetime(parts[0].fillna(text), format="ISO8601")
        if (local == local.dt.normalize()).all():
            return local, False
        return pd.to_datetime(text, format="ISO8601", utc=True), True
    except ValueError:
        raise DataError(
            f"the column {column.name!r} holds times that are not like 2024-03-01 or "
            "2024-03-01 13:00; convert it with pandas.to_datetime and their format"
        ) from None


def _regular(times: Any, every: Any) -> Any:
    """Every time from the first to the last, so that a window never jumps over an absent one."""
    if len(times) == 1:
        return times
    if isinstance(times, pd.PeriodIndex):
        return pd.period_range(times[0], times[-1])
    first, last, least = times[0], times[-1], (times[1:] - times[:-1]).min()
    is_dated = isinstance(times, pd.DatetimeIndex)
    is_guessed = every is None
    if is_guessed:
        every = _calendar_step(times) if is_dated else None
        every = least if every is None else every
    try:
        step = (first + pd.tseries.frequencies.to_offset(every)) - first if is_dated else every
        count = round((last - first) / step) + 1
    except (TypeError, ValueError, ZeroDivisionError):
        raise UsageError(f"every must be a step between times, and not {every!r}") from None
    if not 0 < count <= _MOST_DAYS_PER_TIME * len(times):
        raise DataError(f"steps of {every} from {first} to {last} would nearly all be gaps")
    if is_guessed and count > _MOST_DAYS_PER_TIME_IF_GUESSED * len(times):
        closest = times[(times[1:] - times[:-1]).argmin() + 1]
        raise DataError(
            f"the time {closest} would make steps of {every}, most of them gaps; correct it, or "
            "pass `every`"
        )
    if is_dated:
        grid = pd.date_range(first, last, freq=every, unit=times.unit)
    else:
        grid = pd.Index(np.round(first + np.arange(count) * every, _DECIMALS))
    if not (is_on := times.isin(grid)).all():
        raise DataError(
            f"the time {times[is_on.argmin()]} is not among the steps of {every} from {first}; "
            "pass `every`, or resample the table"
        )
    return grid


def _calendar_step(times: Any) -> str | None:
    """Months differ in length, and so do days in a time zone."""
    if (times != times.normalize()).any():
        return None
    months = int(np.diff(times.year * 12 + times.month).min())
    if times.is_month_start.all() or times.is_month_end.all():
        return f"{months}MS" if times.is_month_start.all() else f"{months}ME"
    days = times.tz_localize(None)
    return f"{(days[1:] - days[:-1]).min().days}D"
