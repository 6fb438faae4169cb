"""Sources of latencies, as Python sees them."""

import dataclasses
import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import tensormill
from support import ROOT, load_prototype
from tensormill import perf
from tensormill.perf import OpInvokeInfo, QueryResult, QuerySource, TensorSpec

GEMM = "op,dtype,m,n,k,latency_us\n" + "".join(
    f"gemm,bf16,{m},4096,4096,{took}\n" for m, took in [(1024, 43.1), (2048, 86.7), (4096, 166)]
)
MAPPING = "operator_mappings: {my.fused.default: {composite: true, sub_kernels: [MatMul, Cube]}}"
SHAPES = [[2048, 4096], [4096, 4096]]


@pytest.fixture
def source(tmp_path):
    (tmp_path / "gemm.csv").write_text(GEMM)
    (tmp_path / "op_mapping.yaml").write_text(MAPPING)
    return perf.open(tmp_path)


def test_a_call_can_be_written_in_each_way(source):
    tensors = [torch.empty(shape, dtype=torch.bfloat16, device="meta") for shape in SHAPES]
    calls = [
        OpInvokeInfo(torch.ops.aten.mm.default, tensors),
        OpInvokeInfo("aten::mm", [[TensorSpec(shape, "DT_BF16") for shape in SHAPES], 1.0]),
        OpInvokeInfo("gemm", kwargs={"m": np.int64(2048), "dtype": torch.bfloat16}),
    ]
    results = [
        source.lookup("aten.mm", SHAPES, "bfloat16"),
        source.lookup("aten.mm", np.array(SHAPES), [torch.bfloat16, "bf16"]),
        source.lookup("gemm", m=2048, n=4096, k=4096),
        *map(source.lookup, calls),
        *source.lookup_many(calls),
    ]
    assert {(it.latency_us, it.source) for it in results} == {(86.7, QuerySource.MEASURED)}
    assert results[0].shape_match_info.simulation_shapes == SHAPES


def test_a_miss_is_none_and_explain_says_why(source):
    assert source.lookup("aten.mm", SHAPES, np.float32) is None
    why = source.explain("aten.mm", SHAPES, np.float32)
    assert str(why) == "dtype_mismatch: no table of gemm fits dtype=float32; it has bfloat16"
    assert (why.result, why.kernels[0].kernel_shapes) == (None, [])


def test_a_partial_result_names_what_it_lacks(source):
    result = source.lookup("my.fused", SHAPES, "bf16")
    assert (result.source, result.details["missing"]) == (QuerySource.PARTIAL, ["Cube"])
    kernels = json.loads(result.shape_debug_statistics()["sub_kernel_shapes"])
    assert [it["shape_match_rule"] for it in kernels] == ["axes", "no_data"]


def test_names_and_statistics_are_the_prototype_s(source):
    prototype = load_prototype("perf_data_source")
    for name in ["QueryResult", "ShapeMatchInfo", "SubKernelShapeInfo"]:
        ours, theirs = (dataclasses.fields(getattr(it, name)) for it in (perf, prototype))
        assert [it.name for it in ours] == [it.name for it in theirs]
    assert {it.name: it.value for it in QuerySource} == {
        it.name: it.value for it in prototype.QuerySource
    }

    results = [source.lookup(name, SHAPES, "bf16") for name in ["aten.mm", "my.fused", "aten.t"]]
    for ours in [*results, QueryResult(1, 1, QuerySource.MEASURED)]:
        theirs = prototype.QueryResult(**vars(ours))
        if ours.shape_match_info:
            theirs.shape_match_info = prototype.ShapeMatchInfo(**vars(ours.shape_match_info))
        assert ours.shape_debug_statistics() == theirs.shape_debug_statistics()

    class Foreign(prototype.DataSourcePerformanceModel):
        def lookup(self, op_invoke_info):
            return prototype.QueryResult(5.0, 0.1, prototype.QuerySource.EXTRAPOLATED)

    assert perf.Stack([source, Foreign()]).explain("other").result.latency_us == 5.0


def test_a_table_estimates_arrays_as_lookup_does(source):
    table, sizes = source.table("gemm"), np.array([[100, 1024], [3000, 1e5]])
    assert table.points[:, 0].tolist() == [1024, 2048, 4096]
    found = table.estimate(m=sizes, n=4096, k=4096)
    for at in np.ndindex(2, 2):
        one = source.lookup("gemm", m=sizes[at])
        expected = (one.latency_us, one.details["low_us"], one.details["high_us"], one.confidence)
        assert tuple(values[at] for values in found) == (*expected, one.source)
    assert table.estimate(np.empty((0, 3))).latency_us.shape == (0,)
    assert table.estimate([1024, 4096, 4096]).latency_us == 43.1
    with ThreadPoolExecutor(4) as pool:
        points = np.tile([3000, 4096, 4096], (40_000, 1))
        for many in pool.map(table.estimate, [points] * 4):
            assert set(many.latency_us) == {found.latency_us[1, 0]}


@pytest.mark.parametrize(
    ("ask", "said"),
    [
        (lambda it: it.lookup("aten.mm", [4, 4]), "a shape is a list of lengths, not 4"),
        (lambda it: it.lookup("aten.mm", [[-1]]), "must be a whole number"),
        (lambda it: it.lookup("aten.mm", SHAPES, ["bf16"] * 3), "3 dtypes for 2 shapes"),
        (lambda it: it.lookup("gemm", m=float("inf")), "m cannot be inf"),
        (lambda it: it.table("gem"), "0 tables fit"),
        (lambda it: it.table("gemm").estimate(m=1), "a value for each of m, n, k"),
        (lambda it: it.table("gemm").estimate([[1, 1, 1], [1, 0, 1]]), "point 1: n cannot be 0"),
    ],
)
def test_bad_arguments_are_named(source, ask, said):
    with pytest.raises(tensormill.UsageError, match=said):
        ask(source)


def test_a_subclass_and_a_plugin_join_a_stack(source, tmp_path):
    class Fused(perf.DataSourcePerformanceModel):
        def lookup(self, op_invoke_info):
            if op_invoke_info.func in ("my.fused", "aten.mm"):
                return QueryResult(7.0, 0.3, QuerySource.EXTRAPOLATED)

    plugin = tensormill.Plugin(ROOT / "tests/plugins/built/misbehaving-source.wasm")
    formula = perf.open(plugin, config={"us_per_element": 0.5})
    stack = perf.Stack([source, Fused(), formula])
    latencies = [stack.lookup(it, SHAPES, "bf16").latency_us for it in ["aten.mm", "my.fused", "x"]]
    assert latencies == [86.7, 7.0, 6144 * 2048]

    call, measured = OpInvokeInfo("x", kwargs={"n": 1}), QueryResult(3.0, 1, QuerySource.MEASURED)
    with pytest.raises(NotImplementedError, match="read-only"):
        stack.store(call, measured)
    stack = perf.Stack([source, perf.open(tmp_path / "own.perf", writable=True)])
    assert stack.explain(call).reason == "unmapped"
    stack.store(call, measured)
    assert stack.lookup(call).latency_us == 3.0
    with pytest.raises(tensormill.UsageError, match="only a measurement"):
        stack.store(call, source.lookup("gemm", m=5))


def test_what_was_stored_outlives_a_kill(tmp_path):
    script = """
import itertools, sys
from tensormill import perf
source = perf.open(sys.argv[1], writable=True)
for size in itertools.count(1):
    source.store(perf.OpInvokeInfo("f", kwargs={"size": size}), size)
    print(size, flush=True)
"""
    command = [sys.executable, "-c", script, tmp_path / "s.perf"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
        acknowledged = [int(writer.stdout.readline()) for _ in range(20)]
        writer.send_signal(signal.SIGKILL)
    assert perf.open(tmp_path / "s.perf").table("f").latencies_us[:20].tolist() == acknowledged


def test_a_trace_of_this_pytorch_is_read_and_priced(tmp_path):
    layer, inputs = torch.nn.Linear(64, 32), [torch.ones(rows, 64) for rows in (8, 512)]
    with torch.profiler.profile(record_shapes=True) as profiler:
        for batch in inputs:
            layer(batch).relu()
    profiler.export_chrome_trace(str(tmp_path / "trace.json"))
    source = perf.open(tmp_path / "trace.json")
    recorded = [it.cpu_time_total for it in profiler.events() if it.name == "aten::linear"]
    assert source.table("aten.linear").latencies_us == pytest.approx(recorded, abs=0.01)
    assert source.lookup("aten.mm", [[100, 64], [64, 32]]).source == QuerySource.INTERPOLATED
    assert source.price(tmp_path / "trace.json")["by_source"]["measured"]["calls"] == 4


def kept_table(path, header="", row=lambda m: f"gemm,{m},{5 + m / 25}"):
    path.write_text("\n".join([f"op,m,latency_us{header}", *map(row, range(16, 900, 31))]))
    return path


def test_results_notes_and_an_operators_case_change_no_answer(tmp_path):
    def row(m):
        return (
            f"{'GEMM' if m % 2 else 'gemm'},{m},{5 + m / 25},{m / 900},{m * 3},{'rerun' * (m % 3)}"
        )

    with pytest.warns(tensormill.DataWarning, match="ignoring the columns std_us, tflops, notes"):
        wide = perf.open(kept_table(tmp_path / "wide.csv", ",std_us,TFLOPS,Notes", row))
    clean = perf.open(kept_table(tmp_path / "clean.csv"))
    assert len(wide.tables()) == 1
    assert wide.lookup("gemm", m=700).latency_us == clean.lookup("gemm", m=700).latency_us
    kept = perf.open(kept_table(tmp_path / "kept.csv", ",keep notes", lambda m: f"gemm,{m},5,a"))
    assert kept.lookup("gemm", m=16, notes="a").latency_us == 5
    assert kept.lookup("gemm", m=16, notes="b") is None


def test_two_devices_are_never_averaged(tmp_path):
    def timed(name, factor, header="", cell=""):
        return kept_table(tmp_path / name, header, lambda m: f"gemm,{m},{m * factor}{cell}")

    with pytest.raises(tensormill.DataError, match=r"fast.csv: it and .*slow.csv .* 2.8 times"):
        perf.open(timed("slow.csv", 2.8), timed("fast.csv", 1))
    assert (
        16
        < perf.open(timed("a.csv", 1.1), timed("b.csv", 1)).lookup("gemm", m=16).latency_us
        < 17.6
    )
    named = perf.open(
        timed("a.csv", 2.8, ",device", ",a100"), timed("b.csv", 1, ",device", ",h100")
    )
    assert named.lookup("gemm", m=16, device="h100").latency_us == pytest.approx(16)
