"""Pricing whole models, and choosing and taking measurements."""

import json
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode

import tensormill
from tensormill import perf
from tensormill.perf import OpInvokeInfo, QuerySource

LLAMA = {"model_type": "llama", "num_hidden_layers": 3, "hidden_size": 64, "vocab_size": 1000}
LLAMA |= {"num_attention_heads": 8, "num_key_value_heads": 2, "intermediate_size": 160}


@pytest.fixture
def source(tmp_path):
    sizes = [(m, n, k) for m in (8, 32, 128) for n in (32, 64, 128) for k in (32, 64, 128)]
    rows = [f"gemm,fp32,{m},{n},{k},{2 + m * n * k / 1e4}" for m, n, k in sizes]
    (tmp_path / "gemm.csv").write_text("\n".join(["op,dtype,m,n,k,latency_us", *rows]))
    return perf.open(tmp_path / "gemm.csv")


def command(*words, status=0):
    done = subprocess.run(
        [sys.executable, "-m", "tensormill", "--json", "perf", *map(str, words)],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == status, done.stderr
    return done.stderr if status else json.loads(done.stdout)


def three_layers():
    return nn.Sequential(*(nn.Linear(64, 64) for _ in range(3))), torch.ones(2, 10, 64)


@pytest.mark.parametrize(
    "place", [lambda: torch.device("cpu"), lambda: torch.device("meta"), FakeTensorMode]
)
def test_three_equal_layers_cost_three_lookups_and_their_band_does_not_shrink(source, place):
    one = source.lookup("gemm", m=20, n=64, k=64)
    with place():
        price = source.price_model(*three_layers())
    expected = [3 * it for it in (one.latency_us, one.details["low_us"], one.details["high_us"])]
    assert [price.latency_us, price.low_us, price.high_us] == pytest.approx(expected)
    assert (price.partial, price.source) == (False, QuerySource.INTERPOLATED)
    assert {name: it.calls for name, it in price.by_module.items()} == {
        "": 3,
        "0": 1,
        "1": 1,
        "2": 1,
    }
    assert list(price.by_operator) == ["aten.linear"]


def test_a_total_names_every_call_that_it_lacks(source, tmp_path):
    model = nn.Sequential(
        nn.Linear(64, 64), nn.ReLU(), nn.Dropout(), nn.Flatten(0), nn.ReLU()
    ).eval()
    price = perf.Stack([source]).price_model(model, torch.ones(8, 64))
    assert price.latency_us == pytest.approx(2 + 8 * 64 * 64 / 1e4)
    assert price.source == QuerySource.PARTIAL and "partial: 2 of 3" in str(price)
    assert [(it.module, it.operator, it.shapes, it.reason) for it in price.missed] == [
        ("1", "aten.relu", [[8, 64]], "no_data"),
        ("4", "aten.relu", [[512]], "no_data"),
    ]
    price.save(tmp_path / "price.json")
    saved = json.loads((tmp_path / "price.json").read_text())
    assert saved["partial"] and ["latency_us" in it for it in saved["entries"]] == [
        True,
        False,
        False,
    ]


class Branching(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.layer = nn.BatchNorm1d(64), nn.Linear(64, 64)

    def forward(self, values, mask, by_values=False):
        self.kept = values = self.norm(values.add_(1))
        is_full = values.sum() > 0 if by_values else (mask.cumsum(0) > 0).all()
        return self.layer(values if is_full else values[mask])


def test_a_model_may_branch_on_masks_and_is_left_as_it_was(source):
    model, values = Branching(), torch.zeros(8, 64)
    for mask, rows in (torch.ones(8, dtype=bool), 8), (torch.arange(8) > 4, 3):
        calls = source.price_model(model, values, mask=mask).calls
        assert (calls[-1].module, calls[-1].shapes[0]) == ("layer", [rows, 64])
    assert not hasattr(model, "kept") and model.norm.num_batches_tracked == 0 and not values.any()
    with pytest.raises(tensormill.UsageError, match="cannot be traced without its weights"):
        source.price_model(model, values, mask, by_values=True)


def test_attention_is_one_call_and_a_models_price_is_of_one_device(tmp_path):
    class Attend(nn.Module):
        def forward(self, q, is_causal):
            return nn.functional.scaled_dot_product_attention(q, q, q, is_causal=is_causal)

    rows = [
        f"attention-prefill,{it},1,16,4,4,8,{took}" for it, took in [("a100", 30), ("h100", 10)]
    ]
    header = "op,device,batch,seq,heads,kv_heads,head_dim,latency_us"
    (tmp_path / "t.csv").write_text("\n".join([header, *rows]))
    source, q = perf.open(tmp_path / "t.csv"), torch.ones(1, 4, 16, 8)
    with pytest.raises(tensormill.UsageError, match="several devices"):
        source.price_model(Attend(), q, True)
    causal, full = (
        source.price_model(Attend(), q, it, keys={"device": "h100"}) for it in (True, False)
    )
    assert (causal.latency_us, causal.source) == (10, QuerySource.MEASURED)
    assert causal.high_us < 11 and full.high_us >= 20


def test_a_configs_steps_make_the_calls_of_its_layers(tmp_path):
    """Each expected call has a row of its own, so any other would not be `measured`."""
    (tmp_path / "config.json").write_text(json.dumps(LLAMA | {"torch_dtype": "float16"}))
    source, expected = perf.open(tmp_path / "s.perf", writable=True), []
    for operator, tokens in ("attention-prefill", 4 * 16), ("attention-decode", 4):
        calls = [
            (1, "embedding", {"elements": tokens * 64}),
            (7, "rms_norm", {"elements": tokens * 64}),
            (3, "gemm", {"m": tokens, "n": 48, "k": 64}),
            (3, "rope", {"elements": tokens * 40}),
            (3, operator, {"batch": 4, "seq": 16, "heads": 4, "kv_heads": 1, "head_dim": 8}),
            (3, "gemm", {"m": tokens, "n": 64, "k": 32}),
            (3, "gemm", {"m": tokens, "n": 160, "k": 64}),
            (3, "silu_and_mul", {"elements": tokens * 160}),
            (3, "gemm", {"m": tokens, "n": 64, "k": 80}),
            (6, "add", {"elements": tokens * 64}),
            (7, "all_reduce", {"devices": 2, "size": tokens * 64}),
            (1, "gemm", {"m": 4, "n": 500, "k": 64}),
        ]
        for _, name, axes in calls:
            source.store(OpInvokeInfo(name, (), {**axes, "dtype": "fp16"}), sum(axes.values()))
        expected.append(sum(count * sum(axes.values()) for count, _, axes in calls))
    words = ["model", tmp_path / "s.perf", tmp_path, "--batch=4", "--length=16"]
    steps = command(*words, "--tp=2")["steps"]
    assert [step["latency_us"] for step in steps] == pytest.approx(expected)
    assert {it["source"] for step in steps for it in step["entries"]} == {"measured"}
    assert not steps[0]["partial"] and command(*words, "--dtype=bf16")["steps"][0]["partial"]
    assert "3 devices cannot share 8 heads" in command(*words, "--tp=3", status=2)
    assert "no table has device=h100" in command(*words, "device=h100", status=2)
    (tmp_path / "config.json").write_text(json.dumps(LLAMA | {"model_type": "mamba"}))
    assert "'mamba' is not known" in command(*words, status=2)


def test_suggestions_fill_the_gaps_and_put_dear_calls_first(source, tmp_path):
    sizes = [*range(8, 129, 8), 4096, 4104]
    (tmp_path / "f.csv").write_text(
        "op,m,latency_us\n" + "".join(f"f,{m},{m + m % 7}\n" for m in sizes)
    )
    gappy = perf.open(tmp_path / "f.csv")
    chosen = [it.kwargs["m"] for it in gappy.suggest("f", 3)]
    assert len(set(chosen)) == 3 and all(128 < m < 4096 and m % 8 == 0 for m in chosen)
    pool = [OpInvokeInfo("f", (), {"m": m}) for m in (16, 17, 700)]
    assert gappy.suggest(among=pool, count=5) == [pool[2], pool[1]]

    model = nn.Sequential(
        nn.Linear(64, 40), nn.Linear(40, 900), nn.Linear(900, 64), nn.ReLU(), nn.Linear(64, 64)
    )
    calls = source.price_model(model, torch.ones(32, 64)).suggest()
    assert [it.module for it in calls] in (["3", "2", "1", "0"], ["3", "1", "2", "0"])


def test_measuring_a_models_calls_completes_its_price(tmp_path):
    layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
    model, ids = nn.Sequential(nn.Embedding(50, 32), layer).eval(), torch.ones(2, 9, dtype=int)
    source = perf.open(tmp_path / "s.perf", writable=True)
    outcomes = source.measure(source.price_model(model, ids).suggest(None), device="cpu")
    assert outcomes and [it.reason for it in outcomes if it.reason] == []
    price = perf.open(tmp_path / "s.perf").price_model(model, ids)
    assert price.source == QuerySource.MEASURED and price.suggest() == []
    assert {table.keys["device"] for table in source.tables()} == {outcomes[0].device}


def test_the_commands_suggest_and_measure_a_config(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(LLAMA))
    path, shapes = tmp_path / "s.perf", tmp_path / "shapes.csv"
    sweep = ["--batch=2", "--length=8", "--dtype=fp32"]
    assert (
        len(command("measure", path, "--model", tmp_path, "-n2", "--device=cpu", *sweep)["calls"])
        == 2
    )
    command("suggest", path, "--model", tmp_path, "-n99", "--out", shapes, *sweep)
    command("measure", path, "--shapes", shapes, "--device=cpu")
    steps = command("model", path, tmp_path, *sweep)["steps"]
    assert {it["source"] for step in steps for it in step["entries"]} == {"measured"}
    assert "not replaced" in command("suggest", path, "--out", tmp_path / "config.json", status=2)


def test_another_devices_rows_get_no_measurement_of_this_one(tmp_path):
    (tmp_path / "t.csv").write_text("op,dtype,m,n,k,latency_us\ngemm,fp32,8,8,8,1e7\n")
    perf.open(tmp_path / "t.csv").save(tmp_path / "s.perf")
    source, call = (
        perf.open(tmp_path / "s.perf", writable=True),
        OpInvokeInfo("gemm", (), {"m": 9, "n": 8, "k": 8}),
    )
    with pytest.raises(tensormill.UsageError, match="they are of another device"):
        source.measure([call], device="cpu")
    empty = perf.open(tmp_path / "e.perf", writable=True)
    [refused] = empty.measure([OpInvokeInfo("all_reduce", (), {"devices": 2, "size": 8})])
    assert "no kernel is known" in refused.reason
    odd = [OpInvokeInfo("gemm", (), {"m": m, "n": 1e9, "k": 1e9}) for m in (0, -4, 1.5, 1e15)]
    assert all(it.reason for it in empty.measure(odd)) and empty.tables() == []


def table(path, header, *rows):
    path.write_text("\n".join([f"op,{header},latency_us", *rows]))
    return path


def test_an_all_gather_counts_what_is_gathered(tmp_path):
    rows = [f"all_gather,fp16,8,{2**power},{2**power / 100}" for power in range(10, 20)]
    source = perf.open(table(tmp_path / "nccl.csv", "dtype,devices,size", *rows))
    name = "_c10d_functional.all_gather_into_tensor"
    assert source.lookup(name, [[2**12]], "fp16", devices=8).latency_us == 2**15 / 100


def test_a_device_is_the_same_under_any_column_and_in_any_case(tmp_path):
    a100 = table(tmp_path / "a.csv", "gpu,m", "GEMM,A100,8,30", "GEMM,A100,16,60")
    command(
        "import",
        a100,
        table(tmp_path / "b.csv", "device,m", "norm,H100,8,1"),
        "-o",
        saved := tmp_path / "s",
    )
    source = perf.open(saved, writable=True)
    assert source.lookup("gemm", m=8, device="h100") is None
    measured = perf.QueryResult(latency_us=4, confidence=1, source=QuerySource.MEASURED)
    source.store(OpInvokeInfo("gemm", (), {"m": 1, "device": "a100"}), measured)
    assert [source.lookup("gemm", m=m, device="a100").latency_us for m in (1, 16)] == [4, 60]


def test_paths_tell_apart_variants_and_devices_that_are_called_cuda(tmp_path):
    files = {"h100_pcie.csv": "gemm,cuda:0,8,12", "h100_sxm.csv": "gemm,cuda:0,8,10"}
    source = perf.open(*(table(tmp_path / it, "device,m", row) for it, row in files.items()))
    assert [source.lookup("gemm", m=8, device=it).latency_us for it in ("pcie", "sxm")] == [12, 10]
    (joined := tmp_path / "j.csv").write_text("# GPU: A100\nop,m,latency_us\ngemm,8,3\n# GPU: H100")
    with pytest.raises(tensormill.DataError, match="row 4 names another device"):
        perf.open(joined)


def test_a_measurement_answers_no_call_with_other_arguments(tmp_path):
    source, picture = perf.open(tmp_path / "own", writable=True), torch.ones(1, 2, 16, 16)
    source.measure(source.price_model(nn.MaxPool2d(1, 8), picture).suggest(), device="cpu")
    assert not source.price_model(nn.MaxPool2d(1, 8), picture).partial
    assert source.price_model(nn.MaxPool2d(9, 1), picture).partial


def test_experts_without_their_count_are_refused(source, tmp_path):
    (config := tmp_path / "config.json").write_text(json.dumps(LLAMA | {"model_type": "mixtral"}))
    assert "no num_local_experts" in command("model", tmp_path / "gemm.csv", config, status=2)
