"""Real profiles, beside what pandas makes of them."""

import numpy as np
import pandas as pd
import pytest

import tensormill
from support import from_environment
from tensormill import perf


@pytest.fixture
def data():
    return from_environment("TENSORMILL_FIXTURES") / "data/perf"


def split(data, name):
    return pd.concat(
        pd.read_csv(data / f"splits/{name}.random.{it}.csv") for it in ("train", "test")
    )


def assert_measured(table, rows):
    found = table.estimate(rows[table.axes])
    assert (found.source == perf.QuerySource.MEASURED).all()
    np.testing.assert_allclose(found.latency_us, rows["latency_us"], atol=1e-3)


def test_aiconfigurator_s_collectives_are_those_of_the_splits(data):
    source = perf.open(data / "tables/aiconfigurator/h100_nccl_2.27.3_nccl_perf.parquet")
    for (operator, dtype), rows in split(data, "h100-nccl").groupby(["op", "dtype"]):
        assert_measured(source.table(operator, dtype=dtype.replace("half", "float16")), rows)


def test_aiconfigurator_s_decoding_is_predicted_from_a_part_of_it(data, tmp_path):
    rows = pd.read_parquet(
        data / "tables/aiconfigurator/h100_vllm_0.24.0_generation_attention_perf.parquet"
    )
    rows = rows.query("kv_cache_dtype == 'bfloat16' and window_size == 0 and head_dim == 128")
    rows.to_parquet(tmp_path / "decode.parquet")
    row = rows.iloc[len(rows) // 2]
    result = perf.open(tmp_path / "decode.parquet").lookup(
        "attention-decode",
        batch=row.batch_size,
        seq=row.step + 1,
        heads=row.num_heads,
        kv_heads=row.num_key_value_heads,
    )
    assert result.latency_us == pytest.approx(row.latency * 1000)
    figures = perf.validate(tmp_path / "decode.parquet")
    assert figures["mape"] < 4 and 85 < figures["coverage90"] < 95


def test_vidur_s_tables_are_those_of_the_splits(data):
    source = perf.open(data / "tables/vidur")
    assert_measured(source.table("gemm"), split(data, "a100-mlp"))
    for topology, rows in split(data, "a100-all-reduce").groupby("topology"):
        assert_measured(source.table("all_reduce", topology=topology), rows)


@pytest.mark.parametrize("name", ["kernel_details_a", "kernel_details_level2_rank0"])
def test_ascend_s_products_have_their_medians(data, name):
    path = data / f"tables/ascend/{name}.csv"
    rows = pd.read_csv(path, keep_default_na=False)
    absent = (rows["Input Shapes"] == "N/A").sum()
    with pytest.warns(tensormill.DataWarning, match=f"{absent} rows in which the shapes are N/A"):
        source = perf.open(path)
    assert source.reports[0]["rows"] == len(rows) - absent
    products = rows[rows["Type"].str.contains("MatMul")].groupby(["Type", "Input Shapes"])
    for (kernel, text), took in products["Duration(us)"].median().items():
        shapes = [list(map(int, it.split(","))) for it in text.strip('"').split(";")]
        assert source.lookup(kernel, shapes).latency_us == pytest.approx(took)


def test_a_damaged_parquet_file_is_an_error_or_is_read(data, tmp_path, capfd):
    whole = (data / "tables/aiconfigurator/h100_nccl_2.27.3_nccl_perf.parquet").read_bytes()
    source = perf.open(tmp_path / "empty.perf", writable=True)
    errors = 0
    for at in range(4, len(whole), 23):
        (tmp_path / "d.parquet").write_bytes(
            whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]
        )
        try:
            source.price(tmp_path / "d.parquet")
        except (tensormill.DataError, tensormill.DataWarning):
            errors += 1
    assert errors > 0 and "panicked" not in capfd.readouterr().err


def test_the_interval_allows_for_a_change_of_kernel_and_for_more_devices(data, tmp_path):
    rows = pd.read_parquet(next(data.glob("tables/aiconfigurator/*generation_attention*")))
    rows = rows.query("head_dim == 128 and window_size == 0 and kv_cache_dtype == 'bfloat16'")
    nccl = split(data, "h100-nccl")
    for table, is_held in (rows, rows.batch_size > 512), (nccl, nccl.devices > 4):
        table[~is_held].to_csv(tmp_path / "train.csv", index=False)
        table[is_held].to_csv(tmp_path / "test.csv", index=False)
        assert perf.validate(tmp_path / "train.csv", tmp_path / "test.csv")["coverage90"] >= 75
