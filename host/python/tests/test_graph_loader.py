"""A graph's batches: their values, their order over ranks and epochs, and where the arrays are."""

import json
import pickle
import re
import sys
from itertools import islice

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import graph_folder
import tensormill
from graph_support import DAYS, NODES, RECIPE, SPLIT, arrays, days_of, graph, saved
from robots_support import report
from support import ROOT, from_environment, on_two_ranks, prefetching_threads, run
from tensormill import digest

TRAINING_DAYS = list(range(2, SPLIT - 1))
WAYS = [{}, {"size": 7}, {"size": 9, "neighbours": [2, -1]}, {"fold": None, "period": 1}]
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_cuda)]


def test_a_batch_of_the_whole_graph_is_what_numpy_slices():
    raw = arrays()
    own, speed = np.flatnonzero(raw["folds"] == 0), np.where(raw["seen"], raw["speed"], np.nan)
    fitted = speed[:SPLIT, own]
    normalized = (speed - np.nanmean(fitted)) / np.nanstd(fitted)
    is_inside = np.isin(raw["edges"], own).all(0)
    batches = list(graph().loader(batch_size=8))
    assert [len(it["day"]) for it in batches] == [8, 8, 8, 1]
    assert sorted(days_of(batches)) == TRAINING_DAYS
    for batch in batches:
        inputs, targets = (batch["day"][:, None] + it for it in ([-2, -1, 0], [1, 2]))
        count, window = len(inputs), normalized[inputs][..., own]
        assert_array_equal(batch["nodes"], np.tile(own, (count, 1)))
        assert_allclose(batch["x"][..., 0], np.nan_to_num(window), atol=1e-5)
        assert_array_equal(batch["observed/x"][..., 0], np.isfinite(window))
        is_gap = np.isnan(raw["weather"][inputs][..., own, 0])
        assert_array_equal(batch["observed/x"][..., 2], ~is_gap)
        assert is_gap.any() and not batch["x"][..., 2][is_gap].any()
        assert_array_equal(batch["recon_observed"], batch["observed/x"].swapaxes(1, 2))
        assert_array_equal(batch["weekday"][..., 3], inputs % 7)
        assert_array_equal(batch["rain"], raw["weather"][batch["day"]][:, own, 1].astype("f4"))
        counts = (raw["seen"][targets][..., own] & (targets < SPLIT)[..., None]).swapaxes(1, 2)
        assert_array_equal(batch["m"], counts)
        wanted = normalized[targets][..., own].swapaxes(1, 2)
        assert_allclose(batch["y"][counts], wanted[counts], atol=1e-5)
        ends = batch["edge_index"]
        assert_array_equal(batch["nodes"].ravel()[ends], np.tile(raw["edges"][:, is_inside], count))
        assert (ends // len(own) == np.arange(count).repeat(is_inside.sum())).all()
        assert_array_equal(batch["length"], np.tile(raw["length"][is_inside].astype("f4"), count))


@pytest.mark.parametrize("resident", ["exact", "float16"])
@pytest.mark.parametrize("channels", [1, 2, 3, 5, 9, 17, 40])
def test_rows_of_any_width_among_many_nodes_are_copied_whole(channels, resident):
    x = np.random.default_rng(0).integers(0, 999, (7, 2100, channels)).astype("f4")
    groups = [{"name": name, "sources": [{"array": "x"}] * len(name)} for name in ("a", "ab")]
    recipe = {"window": 2, "horizons": 5, "targets": {"array": "x"}, "group": groups}
    data = graph({"x": x, "edges": [[0], [1]]}, recipe, resident=resident)
    for size in None, 1500:
        batch = next(iter(data.loader(size, shuffle=False)))
        rows = x[:, batch["nodes"][0]]
        assert_array_equal(batch["a"][0], rows[:2])
        assert_array_equal(batch["ab"][0], np.concatenate([rows[:2]] * 2, -1))
        assert_array_equal(batch["y"][0], rows[2:7].swapaxes(0, 1))


def test_a_day_of_a_batch_is_that_days_step():
    data = graph()
    loader = data.loader(size=11, batch_size=3)
    loader.set_epoch(4)
    batch = next(iter(loader))
    ends, lengths = batch.pop("edge_index"), batch.pop("length")
    for at, day in enumerate(batch.pop("day")):
        own = {name: tensor[at] for name, tensor in batch.items()}
        is_own = ends[0] // 11 == at
        own |= {"ei": ends[:, is_own] - at * 11, "length": lengths[is_own]}
        assert digest([own]) == digest([data.step(day, size=11, epoch=4)])


@pytest.mark.parametrize("seed", range(12))
def test_nothing_later_or_held_out_changes_a_training_input_or_a_statistic(seed):
    rng, raw, way = np.random.default_rng(seed), arrays(), WAYS[seed % 3]
    last, is_held_out = rng.choice(TRAINING_DAYS), raw["folds"] != 0

    def changed(first_day):
        """Other values and other gaps from a day on, and at the held-out nodes."""
        own = {name: array.copy() for name, array in raw.items()}
        for name in "speed", "weather", "seen":
            other = rng.normal(0, 999, raw[name].shape)
            other = other > -500 if name == "seen" else other
            own[name][first_day:], own[name][:, is_held_out] = (
                other[first_day:],
                other[:, is_held_out],
            )
        own["weather"][first_day::2, :, 2] = np.nan
        own["sun"][first_day:] += 7
        own["height"][is_held_out] += 7
        own["land"][:, is_held_out] += 7
        own["land"][raw["years"][first_day - 1] + 1 :] += 7
        own["length"][is_held_out[raw["edges"]].any(0)] += 7
        return own

    before, after = graph(raw, seed=seed), graph(changed(SPLIT), seed=seed)
    assert digest(before.loader(batch_size=4, **way)) == digest(after.loader(batch_size=4, **way))
    assert before.freeze().to_bytes() == after.freeze().to_bytes()
    assert digest(before.loader(period=1)) != digest(after.loader(period=1))

    # Statistics are of the whole training period, so the days inside it are changed without any.
    plain = json.loads(re.sub("mean-std|quantile|min-max", "none", json.dumps(RECIPE)))
    loaders = (graph(it, plain, seed=seed).loader(**way) for it in (raw, changed(last + 1)))
    before, after = (next(it for it in loader if it["day"] == last) for loader in loaders)
    differing = {name for name in before if not np.array_equal(before[name], after[name])}
    assert "y" in differing and differing <= {"y", "m"}


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_gap_in_an_input_is_refused_unless_its_group_fills_it(value):
    raw = arrays()
    raw["weather"][33, 7, 1] = value
    with pytest.raises(tensormill.DataError, match=r"'weather'.* at \[33, 7\].*`fill = 0`"):
        graph(raw)
    with pytest.raises(tensormill.DataError, match=r"'length'.* at \[0\]"):
        graph(arrays() | {"length": np.full(70, value)})


def test_the_preset_passes_nan_on_as_the_prototype_does(tmp_path):
    raw = graph_folder.generated(9, 5, 4)
    raw["groupB"][8, 1, 2] = np.nan
    with pytest.warns(tensormill.DataWarning, match="'groupB': it has NaN"):
        data = tensormill.AtmosData(graph_folder.write(tmp_path, raw), device="cpu")
    assert data.window(8, [1])["groups_t"][-1]["meteorology"][0, 2].isnan()


def sparse_graph():
    rng, nodes = np.random.default_rng(0), 3000
    raw = {"x": np.zeros((20, nodes)), "edges": rng.integers(0, nodes, (2, 4 * nodes))}
    recipe = {"folds": "folds", "group": [{"name": "x", "sources": [{"array": "x"}]}]}
    return raw["edges"], graph(raw | {"folds": np.arange(nodes) // 2500}, recipe)


def test_each_seed_has_all_its_neighbours_of_the_fold():
    edges, data = sparse_graph()
    sources, targets = edges[:, (edges < 2500).all(0)]
    batch = next(iter(data.loader(size=100, batch_size=14, neighbours=[-1, -1])))
    for nodes, is_seed in zip(batch["nodes"], batch["is_seed"], strict=True):
        assert len(set(nodes)) == 100 and nodes.max() < 2500 and 1 < is_seed.sum() < 40
        reached = nodes[is_seed]
        for _ in range(2):
            reached = np.union1d(reached, sources[np.isin(targets, reached)])
        assert set(reached) <= set(nodes)
    at_random = next(iter(data.loader(size=100, batch_size=14)))
    assert batch["edge_index"].shape[1] > 5 * at_random["edge_index"].shape[1]


def test_a_hub_brings_only_so_many_neighbours_and_each_equally_often():
    raw = {"x": np.zeros((2000, 6)), "edges": np.argwhere(~np.eye(6, dtype=bool)).T}
    data = graph(raw, {"window": 1, "group": [{"name": "x", "sources": [{"array": "x"}]}]})
    batch = next(iter(data.loader(size=3, batch_size=2000, neighbours=[2])))
    assert batch["is_seed"][:, 0].all()
    assert_allclose(np.bincount(batch["nodes"][:, 1:].ravel()), 4000 / 6, rtol=0.12)
    crowded = next(iter(data.loader(size=3, batch_size=9, neighbours=[-1])))
    assert crowded["is_seed"].tolist() == [[True, False, False]] * 9


def test_ranks_share_the_days_equally_and_change_no_bit_of_one():
    data = graph()
    whole = {int(it["day"][0]): digest([it]) for it in data.loader(size=6)}
    ranks = [list(data.loader(size=6, rank=rank, world_size=3)) for rank in range(3)]
    days = [day for rank in ranks for day in days_of(rank)]
    assert [len(it) for it in ranks] == [8] * 3 and len(set(days)) == 24
    assert all(digest([it]) == whole[it["day"][0]] for rank in ranks for it in rank)


def test_torchruns_ranks_take_their_own_share_without_being_told(tmp_path):
    first, second = on_two_ranks("graph_rank.py", out=tmp_path)
    assert first["length"] == second["length"] == 3 and first["drawn"] != second["drawn"]
    for name in "days", "steps":
        assert len(first[name]) == len(second[name]) == 12
        assert not any(it in second[name] for it in first[name])


def test_each_pass_is_a_new_epoch_and_later_periods_are_in_order():
    loader = graph().loader(batch_size=6, drop_last=True)
    assert len(loader) == 4 and days_of(loader) != days_of(loader) and loader.epoch == 2
    assert days_of(graph().loader(period=1)) == list(range(SPLIT - 1, DAYS - 1))


@pytest.mark.parametrize("way", WAYS)
def test_a_state_or_a_pickle_goes_on_where_the_loader_was(way, tmp_path, monkeypatch):
    monkeypatch.chdir(saved(tmp_path))
    for source in ".", arrays():
        loader = graph(source).loader(batch_size=2, **way)
        list(loader)
        batches = iter(loader)
        list(islice(batches, 3))
        state, pickled, rest = json.dumps(loader.state_dict()), pickle.dumps(loader), list(batches)
        monkeypatch.chdir(tmp_path.parent)
        again = graph().loader(batch_size=2, **way)
        again.load_state_dict(json.loads(state))
        assert len(rest) == len(loader) - 3
        assert digest(again) == digest(pickle.loads(pickled)) == digest(rest)


def test_a_state_of_other_data_or_options_is_refused(tmp_path):
    state, raw = graph().loader(size=5).state_dict(), arrays()
    pickled = pickle.dumps(graph(saved(tmp_path)))
    raw["weather"][39, 29, 1] += 1
    others = [graph(raw).loader(size=5), graph(seed=1).loader(size=5), graph(horizons=1).loader(5)]
    ways = {"size": 6}, {"world_size": 2}, {"neighbours": [1]}, {"fold": 1}, {"batch_size": 2}
    for other in others + [graph().loader(**{"size": 5} | way) for way in ways]:
        with pytest.raises(tensormill.UsageError, match="cannot resume"):
            other.load_state_dict(state)
    saved(tmp_path, raw)
    with pytest.raises(tensormill.DataError, match="has changed since it was pickled"):
        pickle.loads(pickled)


def test_one_batch_cannot_spoil_the_edges_that_all_share():
    assert not next(iter(graph().loader()))["edge_index"].flags.writeable
    batches = iter(graph(device="cpu").loader())
    ends = next(batches)["edge_index"]
    expected = ends.clone()
    ends += 1
    assert next(batches)["edge_index"].equal(expected)


@pytest.mark.parametrize("resident", ["exact", "float16"])
def test_budgets_threads_devices_and_the_command_give_one_digest(resident, tmp_path):
    folder, way = saved(tmp_path), {"size": 9, "batch_size": 4, "neighbours": [2, 3]}
    hosts = [tensormill.Host(memory_bytes=9000, threads=threads) for threads in (1, 3)]
    graphs = [graph(folder, resident=resident, host=host) for host in (None, *hosts)]
    graphs.append(graph(folder, resident=resident, device="gpu", to="numpy"))
    assert [it.streams for it in graphs] == [False, True, True, False]
    for options in {"batch_size": 4}, way:
        assert len({digest(it.loader(**options)) for it in graphs}) == 1
    assert len({it.loader().state_dict()["fingerprint"] for it in graphs}) == 1
    flags = "--size=9", "--batch-size=4", "--neighbours=2,3", f"--resident={resident}"
    assert report("graph", "batches", folder, *flags)["digest"] == digest(graphs[0].loader(**way))


STREAMING = """
import sys, tensormill
def peak():
    return 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
recipe = {"window": 2, "horizons": 1, "targets": {"array": "x", "normalize": "mean-std"},
          "group": [{"name": "x", "sources": [{"array": "x", "normalize": "mean-std"}]}]}
def epoch(source):
    host = tensormill.Host(memory_bytes=16_000_000)
    graph = tensormill.GraphData(source, recipe=recipe, to="numpy", host=host)
    return sum(len(batch["day"]) for batch in graph.loader(size=64, batch_size=8))
epoch({"x": [[1.0, 2.0]] * 4, "edges": [[0], [1]]})
before = peak()
print(epoch(sys.argv[1]), peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_graph_beyond_the_budget_stays_near_it(tmp_path):
    """Its inputs, targets and mask would take 160 MB."""
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((400, 10_000, 4), np.float32))
    np.save(tmp_path / "edges.npy", [[0], [1]])
    days, growth = map(int, run(sys.executable, "-c", STREAMING, tmp_path).split())
    assert days == 398 and growth < 48_000_000


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_threads_work_ahead_on_large_batches_and_end_with_their_pass():
    before, raw = prefetching_threads(), {"x": np.zeros((30, 9000)), "edges": [[0], [1]]}
    recipe = {"group": [{"name": "x", "sources": [{"array": "x"}]}]}
    batches = iter(graph(raw, recipe, host=tensormill.Host(threads=2)).loader(batch_size=2))
    next(batches)
    assert prefetching_threads() > before
    del batches
    assert prefetching_threads() <= before


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("resident", ["exact", "float16"])
def test_pytorchs_own_operators_gather_the_same_bits(device, resident):
    ours, native = (
        graph(device=device, device_bytes=10**6, resident=resident),
        graph(resident=resident),
    )
    assert ours._resident and ours.resident_bytes == native.resident_bytes
    for way in WAYS:
        batches = list(ours.loader(batch_size=4, **way))
        assert digest(batches) == digest(native.loader(batch_size=4, **way))
        assert all(it.device.type == device and it.is_contiguous() for it in batches[0].values())
    assert digest(ours.steps(size=9)) == digest(native.steps(size=9))
    assert digest(pickle.loads(pickle.dumps(ours)).steps()) == digest(native.steps())
    assert graph(device=device, device_bytes=999)._resident is None


@pytest.mark.parametrize("device", DEVICES)
def test_pytorchs_own_operators_answer_the_prototypes_calls_alike(device, tmp_path):
    def calls(data):
        for size in 20, 0:
            subgraph = data.subgraph(size)
            window = data.window(22, *subgraph, 5)
            groups_t = window.pop("groups_t")
            hidden = tensormill.recon_masked(tensormill.ssl_mask(groups_t), data.RECON_GROUP)
            target, observed = data.recon_from_groups(groups_t)
            yield from groups_t
            yield window | {"nodes": subgraph[0], "a": hidden, "b": target, "c": observed}

    folder = graph_folder.write(tmp_path, graph_folder.generated(24, 90, 900))
    ours = tensormill.AtmosData(folder, device=device, device_bytes=10**7)
    native = tensormill.AtmosData(folder, device="cpu")
    assert ours._resident and digest(calls(ours)) == digest(calls(native))
    assert digest(ours.steps(size=30)) == digest(native.steps(size=30))


@pytest.mark.parametrize(
    "options, message",
    [
        ({"neighbours": [3]}, "neighbours need a size"),
        ({"size": 4, "neighbours": 2}, "a count for each hop"),
        ({"size": 4, "fold": None}, "a size needs a fold"),
        ({"size": 0}, "size must be a whole number from 1 up"),
        ({"batch_size": 0}, "batch_size must be a whole number from 1 up"),
        ({"world_size": 26}, "26 ranks cannot share 25 days"),
        ({"rank": 2, "world_size": 2}, "rank"),
        ({"period": 2}, "there is no period 2"),
        ({"fold": 2}, "no node is in fold 2"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(tensormill.Error, match=message):
        graph().loader(**options)


def test_real_data_chickenpox_equals_pytorch_geometric_temporals_snapshots():
    """Its snapshot `i` has the weeks `i` to `i + 3` as features, and week `i + 4` as the target."""
    file = from_environment("TENSORMILL_FIXTURES") / "data/graphs/chickenpox.json"
    data = json.loads(file.read_text())
    group = {"name": "x", "sources": [{"array": "cases"}]}
    recipe = {"window": 4, "horizons": 1, "targets": {"array": "cases"}, "group": [group]}
    raw, cases = {"cases": data["FX"], "edges": np.transpose(data["edges"])}, np.float32(data["FX"])
    batches = list(graph(raw, recipe).loader(shuffle=False))
    assert len(batches) == 517
    for at, batch in enumerate(batches):
        assert_array_equal(batch["x"][0], cases[at : at + 4])
        assert_array_equal(batch["y"][0, :, 0], cases[at + 4])
        assert batch["edge_index"].T.tolist() == data["edges"] and batch["m"].all()


def test_real_data_a_model_on_beijing_resumes_and_beats_the_forecast_of_no_change(tmp_path):
    tables = from_environment("TENSORMILL_FIXTURES") / "data/graphs/beijing"

    def errors(out, *steps):
        printed = run(sys.executable, ROOT / "examples/python/beijing.py", tables, out, *steps)
        return [float(it) for it in re.findall(r"([\d.]+) µg/m³", printed)]

    errors(tmp_path / "resumed", "50")
    model, no_change, *forecast = resumed = errors(tmp_path / "resumed")
    assert resumed == errors(tmp_path / "whole")
    assert model < 0.92 * no_change and 40 < no_change < 80 and len(forecast) == 1
    assert report("graph", "batches", tmp_path / "whole", "--strict")["nodes"] == 12


def test_nodes_outside_the_fold_come_only_when_asked_for():
    assert next(iter(graph().loader(fold=None)))["nodes"].tolist() == [list(range(NODES))]
    assert next(iter(graph().loader(fold=1)))["nodes"].tolist() == [list(range(4, NODES, 5))]
