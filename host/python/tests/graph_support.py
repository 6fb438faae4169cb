"""A small graph with gaps, folds and periods, and every kind of array."""

import numpy as np

import tensormill

DAYS, NODES, SPLIT = 40, 30, 28
RECIPE = {
    "window": 3,
    "horizons": 2,
    "split_days": [SPLIT],
    "folds": "folds",
    "years": "years",
    "edge_attributes": {"length": "length"},
    "targets": {"array": "speed", "mask": "seen", "normalize": "mean-std"},
    "group": [
        {
            "name": "x",
            "sources": [
                {"array": "speed", "normalize": "mean-std"},
                {"array": "weather", "channels": [2, 0], "normalize": "quantile"},
                {"array": "height", "kind": "static", "normalize": "min-max"},
                {"array": "land", "kind": "yearly", "normalize": "mean-std"},
                {"array": "sun", "kind": "calendar", "normalize": "mean-std"},
            ],
            "fill": 0,
            "masked_as": "x",
        },
        {
            "name": "weekday",
            "sources": [{"array": "weekday", "kind": "calendar"}],
            "dtype": "int64",
        },
        {"name": "rain", "sources": [{"array": "weather", "channels": 1}], "place": "day"},
    ],
}


def arrays():
    rng = np.random.default_rng(0)
    weather = rng.normal([1, 20, 300], [1, 5, 40], (DAYS, NODES, 3))
    weather[rng.random((DAYS, NODES)) < 0.1, 0] = np.nan
    seen = rng.random((DAYS, NODES)) > 0.15
    return {
        "speed": rng.normal(60, 9, (DAYS, NODES)) * seen,
        "seen": seen,
        "weather": weather,
        "height": rng.random(NODES),
        "land": rng.random((3, NODES, 2)),
        "sun": rng.random(DAYS),
        "weekday": np.arange(DAYS) % 7,
        "years": np.arange(DAYS) // 14,
        "folds": np.arange(NODES) % 5 // 4,
        "edges": rng.integers(0, NODES, (2, 70)),
        "length": rng.random(70),
    }


def graph(source=None, recipe=RECIPE, **options):
    options = options if "device" in options else {"to": "numpy"} | options
    return tensormill.GraphData(arrays() if source is None else source, recipe=recipe, **options)


def saved(folder, source=None):
    for name, array in (source or arrays()).items():
        np.save(folder / f"{name}.npy", array)
    (folder / "graph.toml").write_text(graph().freeze().to_toml())
    return folder


def days_of(batches):
    return [day for batch in batches for day in batch["day"].tolist()]
