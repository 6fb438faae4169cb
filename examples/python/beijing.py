"""Builds a graph dataset from Beijing's air-quality tables, gaps included, and draws steps from it.

    python beijing.py TABLES OUT

TABLES holds the twelve PRSA_Data_*.csv files of Song Chen's "Beijing Multi-Site Air Quality"
(doi:10.24432/C5RK5G), gzipped or not, and a station_info.csv with `stations_en_name`, `lon`
and `lat`, such as PM2.5-GNN's. Afterwards, `tensormill view OUT` shows the result.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import tensormill

POLLUTANTS = ["PM2.5", "PM10", "SO2", "NO2", "CO", "O3"]
WEATHER = ["TEMP", "PRES", "DEWP", "RAIN", "WSPM"]
FEWEST_HOURS = 18
NEIGHBOURS = 4

RECIPE = """
version = 1
window = 7
horizons = 3
split_days = [1096]    # three years to fit on, and one to test
resident = "float16"
positions = "positions"
edge_attributes = { distance_km = "distance_km" }
targets = { array = "pm25", normalize = "mean-std" }

[[group]]
name = "pollution"
sources = [{ array = "pollution", normalize = "mean-std" }, { array = "observed" }]
masked_as = "pollution"
blackout = true
reconstruct = 6
flags = [6, 7, 8, 9, 10, 11]

[[group]]
name = "weather"
sources = [{ array = "weather", normalize = "mean-std" }]
masked_as = "weather"

[[group]]
name = "weekday"
sources = [{ array = "weekday", kind = "calendar" }]
dtype = "int64"
"""


def daily_means(file: Path) -> pd.DataFrame:
    """NaN where too many of a day's hours are missing."""
    hours = pd.read_csv(file)
    days = hours[POLLUTANTS + WEATHER].groupby(pd.to_datetime(hours[["year", "month", "day"]]))
    return days.mean().where(days.count() >= FEWEST_HOURS)


def build(tables: Path, out: Path) -> None:
    files = sorted(tables.glob("PRSA_Data_*.csv*"))
    stations = [daily_means(file) for file in files]
    info = pd.read_csv(tables / "station_info.csv").query("area_en_name == 'Beijing'")
    names = [file.name.split("_")[2].lower() for file in files]
    rows = [info[info.stations_en_name.str.lower().str.contains(name)].iloc[0] for name in names]
    positions = np.array([[row.lon, row.lat] for row in rows])

    east_north_km = positions * [111.3 * np.cos(np.radians(40)), 111.0]
    distances = np.linalg.norm(east_north_km[:, None] - east_north_km, axis=2)
    sources = distances.argsort(1)[:, 1 : NEIGHBOURS + 1].ravel()
    targets = np.arange(len(files)).repeat(NEIGHBOURS)

    # An input takes the last known value, and a target stays NaN, which masks it.
    raw = np.stack(stations, 1)
    filled = np.stack([station.ffill().bfill() for station in stations], 1)
    arrays = {
        "pollution": filled[..., : len(POLLUTANTS)],
        "observed": np.isfinite(raw[..., : len(POLLUTANTS)]),
        "weather": filled[..., len(POLLUTANTS) :],
        "weekday": stations[0].index.day_of_week.to_numpy(),
        "pm25": raw[..., 0],
        "edges": np.stack([sources, targets]),
        "distance_km": distances[sources, targets],
        "positions": east_north_km,
    }
    out.mkdir(parents=True, exist_ok=True)
    for name, array in arrays.items():
        np.save(out / f"{name}.npy", array)
    (out / "graph.toml").write_text(RECIPE.lstrip())


def main(tables: str, out: str) -> None:
    build(Path(tables), Path(out))
    graph = tensormill.GraphData(out, to="numpy")
    std = graph.statistics("pm25").std
    for period, name in enumerate(["training", "test"]):
        steps = list(graph.steps(size=8, period=period))
        y, m = (np.concatenate([step[key] for step in steps]) for key in "ym")
        error = (np.abs(y) * m).sum() / m.sum() * std
        print(f"{name}: {len(steps)} steps, {1 - m.mean():.1%} of targets masked,", end=" ")
        print(f"and guessing the mean PM2.5 is {error:.0f} µg/m³ off")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
