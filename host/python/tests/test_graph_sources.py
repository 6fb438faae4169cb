"""Graphs from adjacency matrices and from tables."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import torch
from numpy.testing import assert_array_equal

import tensormill
from graph_support import graph

RECIPE = {
    "window": 4,
    "horizon_offset": 0,
    "group": [{"name": "x", "sources": [{"array": "x"}], "fill": -1}],
}
MATRIX = np.array([[0, 2, 0], [0, 0.5, 3], [4, 0, 0]])
X = np.zeros((4, 3))


def edges_of(data):
    batch = next(iter(data.loader()))
    return batch["edge_index"].tolist(), batch["edge_weight"].tolist()


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        scipy.sparse.csr_matrix,
        scipy.sparse.csc_array,
        lambda _: scipy.sparse.coo_array(
            ([4, 1, 3, 1, 0.5, 0], ([2, 0, 1, 0, 1, 2], [0, 1, 2, 1, 1, 2]))
        ),
        torch.tensor,
        lambda it: torch.tensor(it).to_sparse(),
        lambda it: torch.tensor(it).to_sparse_csr(),
    ],
)
def test_each_form_of_a_matrix_gives_the_edges_from_rows_to_columns(form):
    data = graph({"x": X, "adjacency": form(MATRIX)}, RECIPE)
    assert edges_of(data) == ([[0, 1, 1, 2], [1, 1, 2, 0]], [2, 0.5, 3, 4])


def test_a_matrix_in_a_file_is_read_or_refused(tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "dense.npy", MATRIX)
    for form in "coo", "csc":
        scipy.sparse.save_npz(
            tmp_path / f"{form}.npz", scipy.sparse.coo_array(MATRIX).asformat(form)
        )
    dense, coo = (graph(tmp_path, RECIPE | {"adjacency": it}) for it in ("dense", "coo"))
    assert edges_of(dense) == edges_of(coo) and edges_of(coo)[1] == [2, 0.5, 3, 4]
    with pytest.raises(tensormill.DataError, match="must be in COO form"):
        graph(tmp_path, RECIPE | {"adjacency": "csc"})


@pytest.mark.parametrize(
    "arrays, message",
    [
        ({"adjacency": MATRIX[:2]}, r"shape \[2, 3\], and there are 3 nodes"),
        ({"adjacency": np.where(MATRIX, MATRIX, np.inf)}, r"inf at \[0, 0\]; write 0"),
        ({"edges": MATRIX}, "name it as the recipe's `adjacency`"),
    ],
)
def test_a_bad_matrix_is_refused(arrays, message):
    with pytest.raises(tensormill.DataError, match=message):
        graph({"x": X} | arrays, RECIPE)


def test_a_masked_arrays_hidden_cells_are_gaps():
    x = np.ma.masked_equal([[1, -999]] * 4, -999)
    assert graph({"x": x, "edges": [[0], [1]]}, RECIPE).window(3, [0, 1])["groups_t"][0][
        "x"
    ].tolist() == [1, -1]


def table(times=("2024-03-01", "2024-03-02", "2024-03-04")):
    """Out of order, without its third time, and with an absent row and an empty cell."""
    rows = [(2, "NA", 5), (0, "NA", 1), (0, "007", 2), (1, "007", None), (2, "007", 6)]
    return pd.DataFrame(
        [{"time": times[at], "station": name, "x": x, "note": "ok"} for at, name, x in rows]
    )


def from_table(rows, **options):
    options = {"time": "time", "node": "station", "recipe": RECIPE, "to": "numpy"} | options
    return tensormill.GraphData.from_table(rows, **options)


def written(write):
    return lambda rows, file: (write(rows, file), file)[1]


@pytest.mark.parametrize(
    "form",
    [
        lambda rows, _: rows,
        lambda rows, _: rows.set_index(["time", "station"]),
        lambda rows, _: rows.astype({"station": "category", "x": "Int64"}),
        lambda rows, _: rows.to_dict("list"),
        lambda rows, _: pa.table(rows),
        written(lambda rows, file: rows.to_parquet(file)),
        written(lambda rows, file: rows.to_csv(file)),
        written(lambda it, to: to.write_text(it.to_csv().replace(",", " , ") + ",,,,\n")),
        written(
            lambda it, to: it.to_csv(
                to, sep=";", encoding="utf-8-sig", lineterminator="\r\n", index=False
            )
        ),
        written(lambda rows, file: rows.to_csv(file, sep="\t", encoding="utf-16", index=False)),
    ],
)
def test_each_form_of_a_table_gives_one_graph(form, tmp_path):
    data = from_table(form(table(), tmp_path / "rows"), edges=[("NA", "007")])
    batch = next(iter(data.loader()))
    assert data.node_names == ["007", "NA"] and data.times[2] == pd.Timestamp("2024-03-03")
    assert batch["x"][0].tolist() == [[2, 1], [-1, -1], [-1, -1], [6, 5]]
    assert batch["edge_index"].tolist() == [[1], [0]]


@pytest.mark.parametrize(
    "times",
    [
        (10, 15, 25),
        ("2024-01-01", "2024-02-01", "2024-04-01"),
        ("2024-01-31", "2024-02-29", "2024-04-30"),
        ("2024-01-01", "2024-01-08", "2024-01-22"),
        ("2024-03-31T00:00+01:00", "2024-03-31T01:00+01:00", "2024-03-31T04:00+02:00"),
        pd.to_datetime(["2024-03-30", "2024-03-31", "2024-04-02"]).tz_localize("Europe/Berlin"),
        pd.PeriodIndex(["2024Q1", "2024Q2", "2024Q4"], freq="Q"),
    ],
)
def test_an_absent_time_is_a_gap_at_any_step(times):
    assert next(iter(from_table(table(times)).loader()))["x"][0, :, 0].tolist() == [2, -1, -1, 6]


def test_periods_start_at_times_that_are_numbers():
    data = from_table(table((2020, 2021, 2023)), window=1, split_days=[2022])
    assert data.target_days(period=1) == [2, 3]


def test_labels_put_a_matrix_and_static_arrays_in_the_nodes_order():
    names = ["NA", "007"]
    height = {"name": "h", "sources": [{"array": "h", "kind": "static"}]}
    recipe = RECIPE | {"window": 1, "group": [*RECIPE["group"], height]}
    data = from_table(
        table(),
        recipe=recipe,
        columns={"x": ["x", "x"]},
        adjacency=pd.DataFrame([[0, 7], [0, 0]], names, names),
        by_node={"h": pd.Series([10, 20], names)},
        split_days=["2024-03-04"],
    )
    assert edges_of(data) == ([[1], [0]], [7]) and data.target_days(period=1) == [3]
    batch = next(iter(data.loader(shuffle=False)))
    assert_array_equal(batch["h"], [[[20, 10]]])
    assert_array_equal(batch["x"], [[[[2, 2], [1, 1]]]])
    assert edges_of(from_table(table(), adjacency=[[0, 7], [0, 0]], nodes=names))[0] == [[0], [1]]


@pytest.mark.parametrize(
    "rows, options, message",
    [
        (pd.concat([table()] * 2), {}, "two rows for NA at 2024-03-04"),
        (table(("01/03/2024", "02/03/2024", "04/03/2024")), {}, "pandas.to_datetime"),
        (table((0, 2, 5)), {}, "the time 5 is not among the steps of 2"),
        (table((0, 1, 10**9)), {}, "nearly all be gaps"),
        (table((0, 1, None)), {}, "'time' has empty cells"),
        (table().assign(x=[1, 2, "3,5", 4, 5]), {}, "'x' holds '3,5'"),
        (table().assign(x="3,5"), {}, "'x' holds '3,5'"),
        (table().assign(station=["NA", "na ", "a", "a", "a"]), {}, "both 'NA' and 'na '"),
        (table(), {"time": "date"}, "0 columns called 'date'"),
        (table(), {"edges": [("NA", "7")]}, "an edge has the station '7'"),
        (table(), {"nodes": ["NA"]}, "the table has the station '007'"),
        (table(), {"adjacency": np.eye(2)}, "which row is which node's"),
        (table(), {"adjacency": pd.DataFrame(np.eye(2))}, "must name each node once"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(rows, options, message):
    with pytest.raises(tensormill.Error, match=message):
        from_table(rows, **options)


def readings(times):
    rows = [(time, name, at) for at, time in enumerate(times) for name in "AB"]
    return pd.DataFrame(rows, columns=["t", "n", "x"])


def last_training_value(table, **options):
    recipe = {"window": 1, "group": [{"name": "x", "sources": [{"array": "x"}], "fill": 0}]}
    recipe["targets"] = {"array": "x", "normalize": "min-max"}
    data = tensormill.GraphData.from_table(table, time="t", node="n", recipe=recipe, **options)
    assert max(data.target_days()) == data.statistics("x").max - 1
    return data.statistics("x").max


@pytest.mark.parametrize(
    ("zone", "every", "split", "expected"),
    [
        ("Asia/Shanghai", "h", "2024-03-30", 23),
        ("Europe/Berlin", "D", "2024-04-02", 3),
        ("Europe/Berlin", "h", "2024-04-01 00:00+02:00", 70),
    ],
)
def test_a_file_with_offsets_splits_as_its_frame(tmp_path, zone, every, split, expected):
    table = readings(pd.date_range("2024-03-29", periods=90, freq=every, tz=zone))
    table.to_csv(file := tmp_path / "t.csv", index=False)
    assert [last_training_value(it, split_days=[split]) for it in (table, file)] == [expected] * 2
    if "+" in split:
        with pytest.raises(tensormill.UsageError, match="several offsets"):
            last_training_value(file, split_days=["2024-04-01"])


def test_what_would_be_a_guess_is_refused():
    table = readings(pd.date_range("2024-01-01", periods=80))
    with pytest.raises(tensormill.UsageError, match="write dates like"):
        last_training_value(table, split_days=["01/03/2024"])
    with pytest.raises(tensormill.UsageError, match="held-out nodes"):
        last_training_value(table, by_node={"folds": pd.Series({"A": 0, "B": 1})})
    table.loc[10, "t"] += pd.Timedelta("1h")
    with pytest.raises(tensormill.DataError, match="2024-01-06 01:00:00 would make steps"):
        last_training_value(table)
    assert last_training_value(readings(np.arange(8) * 0.1), split_days=[0.3]) == 2

    matrix = pd.DataFrame(MATRIX, index=list("CAB"), columns=list("CAB"))
    arrays = {"x": pd.DataFrame(X, columns=list("ABC")), "adjacency": matrix}
    with pytest.raises(tensormill.UsageError, match="same labels in different orders"):
        tensormill.GraphData(arrays, recipe=RECIPE)


def test_a_masked_cell_of_a_live_window_is_a_gap():
    frozen = tensormill.GraphData({"x": X, "adjacency": MATRIX}, recipe=RECIPE).freeze()
    made = frozen.normalize({"x": np.ma.masked_equal([[5, -9999, 7]] * 4, -9999)})
    assert (made["x"][0].tolist(), made["observed/x"][0].tolist()) == ([5, -1, 7], [1, 0, 1])
