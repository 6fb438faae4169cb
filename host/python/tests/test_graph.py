"""The graph loader against the prototype, and the faults of that which it mends."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import tensormill
from graph_folder import generated, write
from robots_support import command, report
from support import ROOT, load_prototype

DAYS, NODES = 24, 90


@pytest.fixture
def arrays():
    return generated(DAYS, NODES, 900)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write(tmp_path_factory.mktemp("graph"), generated(DAYS, NODES, 900))


@pytest.fixture(scope="module")
def atmos():
    return load_prototype("atmos_dataset")


def assert_same(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_everything_equals_the_prototypes_given_the_same_nodes(folder, atmos, device):
    ours, theirs = tensormill.GraphData(folder, 5, device), atmos.AtmosData(folder, 5, "cpu")
    assert (ours.D, ours.N, ours.w, ours.store) == (theirs.D, theirs.N, theirs.w, device)
    assert ours.RECON_GROUP == theirs.RECON_GROUP == tensormill.AtmosData.RECON_GROUP
    torch.manual_seed(0)
    for fold, size, day in [(0, 40, 4), (1, 512, DAYS - 2), (2, 1, DAYS - 1), (0, 0, 9)]:
        assert ours.target_days(fold) == theirs.target_days(fold)
        subgraph = theirs.subgraph(size, fold)
        assert_same([it.cpu() for it in ours.subgraph(nodes=subgraph[0])], list(subgraph))
        window, expected = (data.window(day, *subgraph, 3) for data in (ours, theirs))
        torch.testing.assert_close(window, expected, rtol=0, atol=0, check_device=False)
        assert_same(
            ours.recon_from_groups(expected["groups_t"]),
            theirs.recon_from_groups(expected["groups_t"]),
        )
        masks = atmos.ssl_mask(expected["groups_t"])
        assert_same(
            tensormill.recon_masked(masks, ours.RECON_GROUP),
            atmos.recon_masked(masks, theirs.RECON_GROUP),
        )


def train(module, folder):
    """Written for the prototype."""
    data = module.AtmosData(folder, window=7, device="cpu", gpu_resident=True)
    torch.manual_seed(0)
    model = torch.nn.Linear(30, 30)
    optimizer, losses = torch.optim.Adam(model.parameters(), 0.02), []
    for t in data.target_days(0) * 5:
        nodes, ei, e_hat, n_hat = data.subgraph(size=32, fold=0)
        batch = data.window(t, nodes, ei=ei, e_hat=e_hat, n_hat=n_hat, horizons=2)
        target, observed = data.recon_from_groups(batch["groups_t"])
        hidden = module.recon_masked(
            module.ssl_mask(batch["groups_t"], p_node=0.1), data.RECON_GROUP
        )
        output = model(target * (1 - hidden))
        messages = torch.zeros(len(nodes), 2).index_add(0, ei[1], batch["e_hat"])
        loss = ((output - target).square() * observed).mean() + 0 * messages.sum()
        loss = loss + ((output[:, -2:, :2] - batch["y"]) * batch["m"]).mean().abs()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return np.mean(losses[:3]), np.mean(losses[-20:])


def test_a_loop_for_the_prototype_learns_the_same_after_changing_the_import(folder, atmos):
    (first, last), (_, expected) = train(tensormill, folder), train(atmos, folder)
    assert last < first / 2 and last == pytest.approx(expected, rel=0.25)


def test_a_step_is_what_the_separate_calls_give(folder):
    graph = tensormill.GraphData(folder, device="cpu")
    step = graph.step(11, size=30)
    window = graph.window(11, *graph.subgraph(nodes=step["nodes"]))
    groups_t = window.pop("groups_t")
    window |= {name: torch.stack([day[name] for day in groups_t]) for name in groups_t[0]}
    window["recon_target"], window["recon_observed"] = graph.recon_from_groups(groups_t)
    masks = [{name: step[f"mask/{name}"][day] for name in graph.RECON_GROUP} for day in range(7)]
    window["recon_mask"] = tensormill.recon_masked(masks, graph.RECON_GROUP)
    assert_same({name: step[name] for name in window}, window)


def test_reconstruction_sees_what_the_caller_has_changed(folder):
    graph = tensormill.GraphData(folder, device="cpu")
    groups_t = graph.window(9, [3, 4])["groups_t"]
    groups_t[0]["satellite"][1, 2] = 77
    groups_t[1]["meteorology"] = torch.zeros(2, 12)
    target, _ = graph.recon_from_groups(groups_t)
    assert target[1, 0, 2] == 77 and not target[:, 1, 9:21].any() and target[:, 2, 9:21].all()


def test_python_and_the_command_give_one_digest_on_both_devices(folder):
    def digest(**options):
        graph = tensormill.GraphData(folder, to="numpy", **options)
        return tensormill.digest(graph.steps(size=20, epoch=2))

    flags = ["graph", "batches", folder, "--size=20", "--epoch=2", "--seed=5"]
    digests = {digest(seed=5, device=device) for device in ("cpu", "gpu")}
    digests |= {report(*flags, f"--device={device}")["digest"] for device in ("cpu", "gpu", "auto")}
    assert len(digests) == 1 and digest(seed=6) not in digests


def test_draws_and_masks_follow_the_seed(folder):
    def draws(seed):
        graph = tensormill.GraphData(folder, seed=seed, to="numpy")
        nodes = [graph.subgraph(20)[0] for _ in range(2)]
        masks = [tensormill.ssl_mask(graph.window(9, nodes[0])["groups_t"]) for _ in range(2)]
        hidden = [tensormill.recon_masked(it, graph.RECON_GROUP) for it in masks]
        return [it.tobytes() for it in nodes + hidden]

    assert draws(1) == draws(1) and len(set(draws(1) + draws(2))) == 8


def test_masks_have_their_rates_and_their_three_modes():
    def masks(*rates):
        days = tensormill.ssl_mask([{"satellite": np.empty((100_000, 0))}] * 7, *rates, seed=0)
        return {name: np.stack([day[name] for day in days]) for name in days[0]}

    # A node's days are not independent, so the bound is that of 100,000 draws, at 4 sigma.
    rates = {name: mask.mean() for name, mask in masks().items()}
    assert rates == pytest.approx(
        {"satellite": 0.18775, "meteorology": 0.0975, "static": 0.0975}, abs=0.005
    )
    assert_array_equal(sum(masks(1, 0, 0).values()), 1)
    blackout, node = masks(0, 0.5, 0), masks(0, 0, 0.5)
    assert (blackout["satellite"] == blackout["satellite"][0]).all() and not blackout[
        "static"
    ].any()
    assert all((mask == node["static"][0]).all() for mask in node.values())


def test_pressure_in_pascals_stays_float32_and_says_so(arrays, tmp_path):
    arrays["groupB"][-1, -1, 0] = 101325
    with pytest.warns(tensormill.DataWarning, match="'groupB': it holds 101325.*kept as float32"):
        graph = tensormill.GraphData(write(tmp_path, arrays), to="numpy")
    last = graph.window(DAYS - 1, range(NODES))["groups_t"][-1]
    assert_array_equal(last["meteorology"], arrays["groupB"][-1], strict=True)
    assert_array_equal(last["satellite"], arrays["groupA"][-1].astype(np.float16))


def test_a_nan_target_is_0_with_mask_0(arrays, tmp_path):
    arrays["targets"][10, :2, 0], arrays["target_mask"][10, :2, 0] = np.nan, [False, True]
    with pytest.warns(tensormill.DataWarning, match="NaN or infinite where the mask is not 0"):
        window = tensormill.GraphData(write(tmp_path, arrays), to="numpy").window(10, [0, 1])
    assert_array_equal([window["y"][:, 0, 0], window["m"][:, 0, 0]], 0)


RECIPE = """
window = 2
horizons = 3
split_days = [6]
resident = "float16"
targets = { array = "y" }
group = [{ name = "x", sources = [{ array = "x", normalize = "mean-std" }] }]
"""


def test_any_arrays_work_with_a_recipe_and_are_normalized_by_the_first_period(tmp_path):
    x = np.random.default_rng(0).normal([101325, 0], [900, 0], (10, 6, 2))
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", np.arange(10)[:, None].repeat(6, 1))
    np.save(tmp_path / "edges.npy", [[0, 3], [3, 4]])
    (tmp_path / "graph.toml").write_text(RECIPE)
    graph = tensormill.GraphData(tmp_path, to="numpy")
    assert [graph.target_days(period=it) for it in (0, 1)] == [[1, 2, 3, 4], [5, 6, 7, 8]]
    with pytest.raises(tensormill.DataError, match="no day has both a full window and a target"):
        tensormill.GraphData(tmp_path, horizon_offset=40).steps()
    nodes, ei = graph.subgraph(nodes=[5, 4, 3])
    assert ei.tolist() == [[2], [1]]
    window = graph.window(3, nodes, ei)
    assert (window["y"][0].tolist(), window["m"][0].tolist()) == ([4, 5, 5], [1, 1, 0])
    pressure, rain = window["groups_t"][1]["x"].T
    assert_allclose(pressure, (x[3, nodes, 0] - x[:6, :, 0].mean()) / x[:6, :, 0].std(), atol=2e-3)
    assert_array_equal(rain, 0)


def test_nothing_that_is_held_out_or_missing_reaches_a_training_input(tmp_path):
    rng = np.random.default_rng(0)
    arrays = {"x": rng.normal(60, 9, (12, 6, 2)), "seen": rng.random((12, 6, 2)) > 0.2}
    arrays |= {"height": rng.random(6), "sun": rng.random(12), "land": rng.random((3, 6))}
    arrays |= {"folds": np.array([0, 1, 0, 0, 2, 0]), "years": np.arange(12) // 4}
    for name, array in (arrays | {"edges": [[0], [2]]}).items():
        np.save(tmp_path / f"{name}.npy", array)
    kinds = {"x": "daily", "height": "static", "sun": "calendar", "land": "yearly"}
    (tmp_path / "graph.toml").write_text(
        'window = 2\nhorizons = 1\nsplit_days = [8]\nfolds = "folds"\nyears = "years"\n'
        'targets = { array = "x", mask = "seen", normalize = "mean-std" }\n'
        + "".join(
            f"[[group]]\nname = '{name}'\n"
            f"sources = [{{ array = '{name}', kind = '{kind}', normalize = 'mean-std' }}]\n"
            for name, kind in kinds.items()
        )
    )
    graph, own = tensormill.GraphData(tmp_path, to="numpy"), arrays["folds"] == 0
    fitted = np.where(arrays["seen"], arrays["x"], np.nan)[:8, own].reshape(-1, 2)
    normalized = (arrays["x"] - np.nanmean(fitted, 0)) / np.nanstd(fitted, 0)
    step = graph.step(3)
    assert_allclose(step["x"], normalized[2:4, step["nodes"]], atol=1e-5)
    assert_allclose(step["y"][:, 0], normalized[4, step["nodes"]], atol=1e-5)
    used = {
        "height": arrays["height"][own],
        "sun": arrays["sun"][:8],
        "land": arrays["land"][:2, own],
    }
    for name, values in used.items():
        assert_allclose(graph.statistics(name).mean, values.mean(), atol=1e-6)
    assert [len(list(graph.steps(**it))) for it in ({}, {"period": None})] == [6, 10]


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda it: it.window(5, [0]), "day 5 is before day 6, the first with a full window"),
        (lambda it: it.window(-1, [0]), "the day"),
        (lambda it: it.window(DAYS, [0]), "there is no day 24 among 24"),
        (lambda it: it.window(9, [NODES]), "there is no node 90 among 90"),
        (lambda it: it.subgraph(nodes=[-1]), "there is no node -1"),
        (lambda it: it.subgraph(nodes=[4, 4]), "node 4 is given twice"),
        (lambda it: it.steps(period=1), "there is no period 1 among 1"),
        (lambda it: it.subgraph(fold=7), "no node is in fold 7; choose from 0, 1, 2"),
        (lambda it: tensormill.ssl_mask(it.window(9, [0])["groups_t"], 1.5), "between 0 and 1"),
    ],
)
def test_bad_calls_are_refused_and_do_no_harm(folder, call, message):
    graph = tensormill.GraphData(folder)
    with pytest.raises(tensormill.Error, match=message):
        call(graph)
    assert len(graph.step(9, size=5)["nodes"]) == 5


@pytest.mark.parametrize(
    "name, change, message",
    [
        (
            "groupB",
            lambda it: it[1:],
            "'groupB': it has the shape [23, 90, 12], and must start with [24, 90]",
        ),
        ("groupA", lambda it: it[..., :12], "group 'satellite' has 12 channels"),
        ("ei", lambda it: it.T, "'edges/ei': it has the shape [900, 2], and must have [2, edges]"),
        ("ei", lambda it: it.clip(max=0) + [[0], [NODES]], "edge 0 has node 90, and there are 90"),
        ("ei", lambda it: it.clip(max=-1), "edge 0 has node -1"),
        ("n_hat", lambda it: it[1:], "it has 899 rows for 900 edges"),
        ("year_of_day", lambda it: it + 2, "day 8 is in year 3, and there are 3"),
        (
            "target_mask",
            lambda it: it[..., 0],
            "it has the shape [24, 90], and the targets [24, 90, 2]",
        ),
        ("grap", lambda it: it + 0.5, "which is no whole number"),
    ],
)
def test_shapes_and_indexes_are_checked_at_load(arrays, tmp_path, name, change, message):
    done = command("graph", "batches", write(tmp_path, arrays | {name: change(arrays[name])}))
    assert done.returncode == 2 and message in done.stderr, done.stderr


def test_a_group_needs_a_name(folder, tmp_path):
    (tmp_path / "graph.toml").write_text('group = [{ name = "", sources = [{ array = "grap" }] }]')
    done = command("graph", "batches", folder, "--recipe", tmp_path / "graph.toml")
    assert done.returncode == 2 and "group '' has no name" in done.stderr, done.stderr


def test_the_printed_recipe_is_the_preset_and_the_built_in_passes_its_contract(folder, tmp_path):
    (tmp_path / "graph.toml").write_text(command("graph", "recipe").stdout)
    assert report("graph", "batches", folder, "--recipe", tmp_path / "graph.toml") == report(
        "graph", "batches", folder
    )
    checks = report("eval", ROOT / "components/built/graph-sampler.wasm")["checks"]
    assert sum(check["case"] == "graph-sampler" for check in checks) == 4


def test_tensors_land_on_the_device_that_is_asked_for(folder):
    step = tensormill.GraphData(folder, device="meta", gpu_resident=False).step(9)
    assert {tensor.device.type for tensor in step.values()} == {"meta"}
    with pytest.raises(tensormill.UsageError, match="device 'cuda:99' cannot be used"):
        tensormill.GraphData(folder, device="cuda:99")
