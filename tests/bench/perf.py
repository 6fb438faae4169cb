"""The jobs that measure latency estimates. They are served as `peers.py` serves its own."""

import shutil

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.interpolate import LinearNDInterpolator
from sklearn.ensemble import HistGradientBoostingRegressor

import peers
from peers import Job
from tensormill import perf

AXES = ["m", "n", "k"]


def points(split: str, count: int | None = None) -> NDArray[np.float64]:
    """The test half, or that many points spread evenly over it."""
    every = np.ascontiguousarray(pd.read_csv(f"{split}.test.csv")[AXES], np.float64)
    return every if count is None else every[np.linspace(0, len(every) - 1, count, dtype=int)]


def logarithms(split: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    rows = pd.read_csv(f"{split}.train.csv")
    return np.log(rows[AXES].to_numpy()), np.log(rows["latency_us"].to_numpy())


def fit(split: str, saved: str) -> Job:
    perf.open(f"{split}.train.csv").save(saved)
    return lambda: perf.open(f"{split}.train.csv").lookup("gemm", m=100, n=100, k=100)


def open_saved(saved: str) -> Job:
    """Up to the first answer, so that nothing is gained by putting work off."""
    return lambda: perf.open(saved).lookup("gemm", m=100, n=100, k=100)


def one_by_one(split: str, saved: str, count: int) -> Job:
    source, asked = perf.open(saved), points(split, count).tolist()
    return lambda: [source.lookup("gemm", m=m, n=n, k=k) for m, n, k in asked]


def one_by_one_in_scipy(split: str, count: int) -> Job:
    """It is given logarithms and returns them, which spares it those steps."""
    interpolate, asked = LinearNDInterpolator(*logarithms(split)), np.log(points(split, count))
    return lambda: [interpolate(point) for point in asked]


def batch(split: str, saved: str) -> Job:
    table, asked = perf.open(saved).table("gemm"), points(split)
    return lambda: table.estimate(asked)


def batch_in_sklearn(split: str) -> Job:
    trees = HistGradientBoostingRegressor(max_iter=500, early_stopping=False, random_state=0)
    trees.fit(*logarithms(split))
    asked = np.log(points(split))
    return lambda: trees.predict(asked)


def store(saved: str, copy: str) -> Job:
    source = perf.open(shutil.copy(saved, copy), writable=True)
    call = perf.OpInvokeInfo("gemm", (), {"m": 100, "n": 100, "k": 100})
    return lambda: source.store(call, 3.0)


def save(saved: str, copy: str) -> Job:
    source = perf.open(saved)
    return lambda: source.save(copy)


if __name__ == "__main__":
    peers.serve(globals())
