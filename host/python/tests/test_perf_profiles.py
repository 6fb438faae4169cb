"""Profiles as people and other tools keep them."""

import json
import warnings

import pytest

import tensormill
from tensormill import perf
from tensormill.perf import OpInvokeInfo, QuerySource, TensorSpec

SIZES = [2**i + j for i in range(4, 10) for j in (0, 3)]
AIC = "framework,version,device,op_name,kernel_source,"
H100 = "TRTLLM,1.0,NVIDIA H100 80GB HBM3,"


def write(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([header, *rows]) + "\n")
    return path


def gemms(path, factor=1, more="", cells=lambda m: "", title="", dtype="bf16", sizes=SIZES):
    rows = [f"gemm,{dtype},{m},64,64,{m * factor}{cells(m)}" for m in sizes]
    return write(path, f"{title}op,dtype,m,n,k,latency_us{more}", rows)


def trace(path, factor, device=None):
    events = []
    for at in range(1, 5):
        args = {"External id": at, "Input Dims": [[64 * at, 64], [64, 64]]}
        args["Input type"] = ["c10::BFloat16"] * 2
        events.append({"cat": "cpu_op", "name": "aten::mm", "ts": at * 9, "dur": 1, "args": args})
        events.append({"cat": "kernel", "dur": factor * at, "args": {"External id": at}})
    devices = {"deviceProperties": [{"id": 0, "name": device}]} if device else {}
    path.write_text(json.dumps({"traceEvents": events, **devices}))
    return path


def took(source, *call, **named):
    found = source.explain(*call, **named)
    assert found.result, found
    return pytest.approx(found.result.latency_us)


@pytest.mark.parametrize(
    "make",
    [
        lambda at, name, factor: gemms(at / f"{name}_gemm.csv", factor),
        lambda at, name, factor: gemms(at / name / "gemm.csv", factor),
        lambda at, name, factor: gemms(at / f"{factor}.csv", factor, title=f"# GPU: {name}\n"),
        lambda at, name, factor: gemms(
            at / f"{factor}.csv", factor, ",device", lambda _: f",NVIDIA {name.upper()}-SXM"
        ),
    ],
    ids=["file", "folder", "title", "column"],
)
def test_devices_are_kept_apart_by_what_their_files_say(tmp_path, make):
    source = perf.open(make(tmp_path, "a100", 3), make(tmp_path, "h100", 1))
    assert source.explain("gemm", m=16).reason == "ambiguous"
    assert [took(source, "gemm", m=16, device=it) for it in ("a100", "h100")] == [48, 16]


def test_a_files_name_counts_beside_another_files_column(tmp_path):
    named = gemms(tmp_path / "t.csv", 1, ",device", lambda _: ",NVIDIA H100")
    source = perf.open(gemms(tmp_path / "a100.csv", 3), named)
    assert source.explain("gemm", m=16).reason == "ambiguous"


def test_a_device_whose_name_is_a_number_is_no_axis(tmp_path):
    rows = ["f,3090,1,5", "f,4090,1,3"]
    source = perf.open(write(tmp_path / "t.csv", "op,gpu,m,latency_us", rows))
    assert took(source, "f", m=1, gpu=4090) == 3
    assert source.lookup("f", m=1, gpu=3500) is None


def test_a_traces_device_is_kept_apart_from_any_other(tmp_path):
    shapes = [[128, 64], [64, 64]]
    slow = trace(tmp_path / "slow.json", 30, "NVIDIA A100")
    table = gemms(tmp_path / "t.csv", 1, ",device", lambda _: ",H100")
    for other, expected in (trace(tmp_path / "fast.json", 10, "NVIDIA H100"), 20), (table, 128):
        source = perf.open(slow, other)
        for asked in shapes, [[100, 64], [64, 64]]:
            assert source.explain("aten.mm", asked, "bf16").reason == "ambiguous"
        assert took(source, "aten.mm", shapes, "bf16", device="a100") == 60
        assert took(source, "aten.mm", shapes, "bf16", device="h100") == expected
        assert source.price(slow)["total"]["latency_us"] == pytest.approx(300)
    assert perf.open(table).price(slow)["missed_calls"] == 0
    silent = perf.open(slow, trace(tmp_path / "silent.json", 1))
    assert took(silent, "aten.mm", shapes, "bf16", device="a100") == 60
    unnamed = perf.open(slow, gemms(tmp_path / "u.csv"))
    assert took(unnamed, "gemm", m=128, n=64, k=64) == 128


@pytest.mark.parametrize(
    "make",
    [
        lambda at: (trace(at / "one.json", 30), trace(at / "two.json", 10)),
        lambda at: (gemms(at / "one.csv", 3, dtype="BFloat16"), gemms(at / "two.csv")),
        lambda at: (gemms(at / "one.csv", 3, sizes=[16]), gemms(at / "two.csv")),
    ],
    ids=["traces", "spellings", "one-call"],
)
def test_files_that_name_no_device_and_disagree_are_refused(tmp_path, make):
    with pytest.raises(tensormill.DataError, match=r"two\.\w+: it and .*one\.\w+ .* 3.0 times"):
        perf.open(*make(tmp_path))


def test_a_measured_band_covers_its_repeats(tmp_path):
    source = perf.open(tmp_path / "s.perf", writable=True)
    for call in OpInvokeInfo("f", (), {"x": 1}), OpInvokeInfo("g", [TensorSpec([4], "fp32")]):
        source.store_many((call, it) for it in (80, 100, 117))
        found = source.lookup(call)
        assert (found.latency_us, found.source) == (100, QuerySource.MEASURED)
        assert 79 < found.details["low_us"] <= 80 and found.details["high_us"] >= 117


@pytest.mark.parametrize(
    "name, cell",
    [
        ("p99", lambda m: m * 2),
        ("Power (W)", lambda m: 300 + m),
        ("GB/s", lambda m: m),
        ("latency_max", lambda m: m * 2),
        ("when", lambda m: f"2026-01-{m % 28 + 1:02}"),
        ("score", lambda m: m / 7.1),
        ("id", lambda m: m + 1),
    ],
)
def test_a_result_or_a_note_is_ignored_with_a_warning(tmp_path, name, cell):
    with pytest.warns(tensormill.DataWarning, match="ignoring the columns"):
        source = perf.open(gemms(tmp_path / "t.csv", 1, f",{name}", lambda m: f",{cell(m)}"))
    assert (
        took(source, "gemm", m=100)
        == perf.open(gemms(tmp_path / "c.csv")).lookup("gemm", m=100).latency_us
    )


def test_any_column_can_be_ignored_by_its_name(tmp_path):
    with warnings.catch_warnings(action="error"):
        source = perf.open(gemms(tmp_path / "t.csv", 1, ",ignore rack", lambda m: f",r{m}"))
    assert len(source.tables()) == 1


def test_a_collective_costs_by_its_bytes(tmp_path):
    rows = [f"all_reduce,half,{n},{m},{m * n}" for m in SIZES for n in (2, 4)]
    path = write(tmp_path / "t.csv", "op,dtype,devices,size,latency_us", rows)
    source = perf.open(path)
    assert took(source, "all_reduce", [[2, 32]], "bf16", devices=2) == 128
    assert took(source, "all_reduce", size=64, dtype="fp32", devices=2) == 256
    alone, in_node, across = (source.lookup("all_reduce", size=64, devices=n) for n in (1, 8, 16))
    assert max(alone.confidence, across.confidence) < 0.1 < in_node.confidence < 0.8

    source.save(tmp_path / "s.perf")
    source = perf.open(tmp_path / "s.perf", writable=True)
    source.store(OpInvokeInfo("all_reduce", (), {"dtype": "bf16", "devices": 2, "size": 64}), 7)
    assert [
        took(source, "all_reduce", size=64, dtype=it, devices=2) for it in ("half", "bf16")
    ] == [128, 7]


def test_vidurs_attention_is_that_of_one_worker(tmp_path):
    timers = ["attn_input_reshape", "attn_kv_cache_save", "attn_prefill", "attn_decode"]
    header = ",".join(f"time_stats.{it}.median" for it in timers)
    header += ",n_embd,n_q_head,n_kv_head,block_size,num_tensor_parallel_workers,max_model_len"
    header += ",batch_size,prefill_chunk_size,kv_cache_size,is_prefill,attention_backend"
    model, backend = "4096,32,8,16,2,4096", "AttentionBackend.FLASH_ATTENTION"
    rows = [
        f"0,0.01,0.2,0.0,{model},1,512,0,True,{backend}",
        f"0,0.01,0.3,0.0,{model},1,512,1024,True,{backend}",
        f"0,0.004,0.001,0.05,{model},8,0,1023,False,{backend}",
    ]
    with warnings.catch_warnings(action="error"):
        source = perf.open(write(tmp_path / "attention.csv", header, rows))

    def attention(batch, new, seen):
        shapes = [[batch, 16, new, 128], *[[batch, 4, seen, 128]] * 2]
        found = source.lookup("aten.scaled_dot_product_attention", shapes, "fp16")
        assert found.source == QuerySource.MEASURED
        return pytest.approx(found.latency_us)

    assert [attention(1, 512, 512), attention(1, 512, 1536), attention(8, 1, 1024)] == [
        200,
        300,
        50,
    ]
    assert len(source.table("attention-prefill").latencies_us) == 1


def test_vidurs_layer_and_overheads_have_the_common_names(tmp_path):
    timers = ["emb", "input_layernorm", "attn_rope", "mlp_act", "add"]
    header = ",".join(f"time_stats.{it}.median" for it in timers)
    header += ",n_head,n_kv_head,n_embd,n_expanded_embd,vocab_size,use_gated_mlp,num_tokens"
    write(
        tmp_path / "mlp.csv",
        header + ",num_tensor_parallel_workers",
        ["1,2,3,4,5,8,2,64,256,999,True,10,2"],
    )
    header = "schedule_mean,schedule_median,ray_comm_time_mean,model_name,batch_size"
    write(tmp_path / "cpu_overheads.csv", header + ",tensor_parallel_degree", ["9,0.5,0.7,phi,8,1"])
    source = perf.open(tmp_path)
    assert took(source, "aten.embedding", [[999, 64], [10]], ["fp16", "int64"]) == 1000
    assert took(source, "aten.rms_norm", [[10, 64], [64]], "fp16") == 2000
    assert took(source, "rope", elements=10 * (32 + 8)) == 3000
    assert took(source, "silu_and_mul", [[10, 256]], "fp16") == 4000
    assert took(source, "mlp_act", num_tokens=10) == 4000
    assert took(source, "aten.add", [[10, 64], [10, 64]], "fp16") == 5000
    assert [took(source, it, batch=8, devices=1) for it in ("schedule", "ray_comm_time")] == [
        500,
        700,
    ]


@pytest.mark.parametrize(
    "columns, rows, call, named, expected",
    [
        (
            "batch_size,isl,num_heads,head_dim,attn_dtype,latency",
            ["encoder_attention,fa,2,64,8,32,bfloat16,0.5"],
            ("attention", [[2, 8, 64, 32]] * 3, "bf16"),
            {"causal": False},
            500,
        ),
        (
            "batch_size,isl,num_heads,num_key_value_heads,head_dim,attn_dtype,step,latency",
            [
                "context_attention,fa,1,64,8,2,32,float16,0,1",
                "context_attention,fa,1,64,8,2,32,float16,128,2",
            ],
            ("attention", [[1, 8, 64, 32], [1, 2, 192, 32]], "fp16"),
            {},
            2000,
        ),
        (
            "mla_dtype,kv_cache_dtype,batch_size,isl,tp_size,step,latency",
            ["mla_generation,x,float16,fp8,4,1,8,1023,0.25"],
            ("mla-decode",),
            {"batch": 4, "seq": 1024, "heads": 16, "dtype": "fp16"},
            250,
        ),
        (
            "phase,batch_size,seq_len,latency,power",
            ["mamba2,conv1d,context,1,64,1,200", "mamba2,scan,context,1,64,3,250"],
            ("mamba2",),
            {"batch": 1, "seq": 64, "kernel": "scan"},
            3000,
        ),
        (
            "node_num,num_token,combine_avg_t_us,combine_bandwidth_gbps,dispatch_avg_t_us",
            ["ll,deepep,2,16,30,41.5,12"],
            ("ll",),
            {"node_num": 2, "num_tokens": 16},
            42,
        ),
        (
            "quant_type,num_token,hidden_size,avg_ms",
            ["mlp,ds,fp8_block,16,7168,0.125"],
            ("mlp",),
            {"num_tokens": 16},
            125,
        ),
    ],
    ids=["encoder", "chunk", "mla", "rival-kernels", "deepep", "mlp"],
)
def test_aiconfigurators_other_tables(tmp_path, columns, rows, call, named, expected):
    write(tmp_path / "some_perf.txt", AIC + columns, [H100 + row for row in rows])
    found = perf.open(tmp_path).lookup(*call, **named)
    assert (found.latency_us, found.source) == (pytest.approx(expected), QuerySource.MEASURED)


def test_storing_appends_and_a_crash_loses_only_its_own_line(tmp_path):
    path = tmp_path / "s.perf"
    perf.open(gemms(tmp_path / "t.csv")).save(path)
    before, inode = path.read_bytes(), path.stat().st_ino
    first, second = (perf.open(path, writable=True) for _ in range(2))

    def store(source, m):
        source.store(OpInvokeInfo("gemm", (), {"m": m}), m + 0.5)

    store(first, 100)
    one = path.read_bytes()
    assert one.startswith(before) and len(one) < len(before) + 300 and path.stat().st_ino == inode
    store(second, 101)
    assert took(second, "gemm", m=100) == 100.5
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.warns(tensormill.DataWarning, match="the writing was cut short"):
        assert took(perf.open(path), "gemm", m=100) == 100.5
    store(first, 102)
    second.save(path)
    store(first, 103)
    assert [took(perf.open(path), "gemm", m=m) for m in (100, 102, 103)] == [100.5, 102.5, 103.5]

    for at in range(len(before), len(one)):
        path.write_bytes(one[:at] + bytes([one[at] ^ 2]) + one[at + 1 :])
        with pytest.raises(tensormill.DataError, match="damaged"):
            perf.open(path)
