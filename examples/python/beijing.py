"""Trains a small forecaster of Beijing's PM2.5, and reports its error in real units.

    python beijing.py TABLES OUT [STEPS]

TABLES holds the twelve PRSA_Data_*.csv files of Song Chen's "Beijing Multi-Site Air Quality"
(doi:10.24432/C5RK5G), gzipped or not, and a station_info.csv with `stations_en_name`, `lon`
and `lat`, such as PM2.5-GNN's. Training stops after STEPS, and the next run goes on from there.
Afterwards, `tensormill view OUT` shows the graph.
"""

import itertools
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

import tensormill

POLLUTANTS = ["PM2.5", "PM10", "SO2", "NO2", "CO", "O3"]
WEATHER = ["TEMP", "PRES", "DEWP", "RAIN", "WSPM"]
FEWEST_HOURS = 18
NEIGHBOURS = 4
WINDOW, HORIZONS, EPOCHS = 3, 3, 8

RECIPE = f"""
version = 1
window = {WINDOW}
horizons = {HORIZONS}
split_days = [1096]    # three years to train on, and one to test
positions = "positions"
targets = {{ array = "pm25", normalize = "mean-std" }}

[[group]]
name = "x"
sources = [{{ array = "readings", normalize = "mean-std" }}]
fill = 0               # a gap becomes the mean, and observed/x marks it
"""


def daily_means(file: Path) -> pd.DataFrame:
    """NaN where too many of a day's hours are missing."""
    hours = pd.read_csv(file)
    days = hours[POLLUTANTS + WEATHER].groupby(pd.to_datetime(hours[["year", "month", "day"]]))
    return days.mean().where(days.count() >= FEWEST_HOURS)


def build(tables: Path, out: Path) -> None:
    files = sorted(tables.glob("PRSA_Data_*.csv*"))
    readings = np.stack([daily_means(file) for file in files], 1)
    info = pd.read_csv(tables / "station_info.csv").query("area_en_name == 'Beijing'")
    names = [file.name.split("_")[2].lower() for file in files]
    rows = [info[info.stations_en_name.str.lower().str.contains(name)].iloc[0] for name in names]
    degrees = np.array([[row.lon, row.lat] for row in rows])

    east_north_km = degrees * [111.3 * np.cos(np.radians(40)), 111.0]
    distances = np.linalg.norm(east_north_km[:, None] - east_north_km, axis=2)
    sources = distances.argsort(1)[:, 1 : NEIGHBOURS + 1].ravel()
    edges = np.stack([sources, np.arange(len(files)).repeat(NEIGHBOURS)])
    arrays = {"readings": readings, "pm25": readings[..., 0], "edges": edges}
    out.mkdir(parents=True, exist_ok=True)
    for name, array in (arrays | {"positions": east_north_km}).items():
        np.save(out / f"{name}.npy", array)
    (out / "graph.toml").write_text(RECIPE.lstrip())


class Forecaster(nn.Module):
    """Encodes each station's window, and predicts from that and its neighbours' mean."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.encode = nn.Linear(WINDOW * 2 * len(POLLUTANTS + WEATHER), width)
        self.predict = nn.Linear(2 * width, HORIZONS)

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        inputs = torch.cat([batch["x"], batch["observed/x"] - 1], -1)
        days, _, nodes, _ = inputs.shape
        own = self.encode(inputs.transpose(1, 2).reshape(days * nodes, -1)).relu()
        sources, targets = batch["edge_index"]
        around = torch.zeros_like(own).index_add(0, targets, own[sources]) / NEIGHBOURS
        predicted: Tensor = self.predict(torch.cat([own, around], -1))
        return predicted.view(days, nodes, HORIZONS)


def train(graph: tensormill.GraphData, checkpoint: Path, steps: int | None) -> Forecaster:
    torch.manual_seed(0)
    model, loader = Forecaster(), graph.loader(batch_size=32)
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    parts: list[Any] = [model, optimizer, loader]
    if checkpoint.exists():
        for part, state in zip(parts, torch.load(checkpoint), strict=True):
            part.load_state_dict(state)
    batches = (batch for _ in range(loader.epoch, EPOCHS) for batch in loader)
    for batch in itertools.islice(batches, steps):
        loss = ((model(batch) - batch["y"]).abs() * batch["m"]).sum() / batch["m"].sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    torch.save([part.state_dict() for part in parts], checkpoint)
    return model


def main(tables: str, out: str, steps: str | None = None) -> None:
    folder = Path(out)
    if not (folder / "graph.toml").exists():
        build(Path(tables), folder)
    graph = tensormill.GraphData(folder, device="cpu")
    model = train(graph, folder / "checkpoint.pt", None if steps is None else int(steps))
    graph.freeze().save(folder / "graph.frozen")

    # Both forecasts are scored where the last input and the target were observed.
    frozen = tensormill.FrozenRecipe.load(folder / "graph.frozen")
    (test,) = graph.loader(batch_size=graph.D, period=1)
    real = frozen.denormalize({"x": test["x"], "y": test["y"]})
    counts = (test["m"] * test["observed/x"][:, -1, :, :1]).numpy() > 0
    forecasts = {
        "the model": frozen.denormalize({"y": model(test)})["y"],
        "no change": real["x"][:, -1, :, :1],
    }
    for name, forecast in forecasts.items():
        error = np.abs(forecast - real["y"])[counts].mean()
        print(f"{name}: a mean absolute error of {error:.2f} µg/m³ in the test year")

    # Deployment needs the last days' raw readings and the edges, and no dataset.
    live = frozen.normalize({"readings": np.load(folder / "readings.npy")[None, -WINDOW:]})
    live["edge_index"] = np.load(folder / "edges.npy")
    predicted = model({name: torch.from_numpy(array) for name, array in live.items()})
    tomorrow = frozen.denormalize({"y": predicted})["y"][0, :, 0]
    print(f"the day after the last: {tomorrow.mean():.2f} µg/m³ over the stations")


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    main(*sys.argv[1:])
