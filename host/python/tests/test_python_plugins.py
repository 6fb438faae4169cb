"""Plugins in Python, from the template to a training loop. Each of the two builds takes a minute."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensormill as tm
from plugins_support import with_tasks
from support import from_environment, run

ACTION = np.float32([[1, 2], [3, 5]])
TRAIN = """
import numpy as np, tensormill as tm
plain, scaled = (
    tm.Loader(tm.demo_dataset(), windows={"action": range(4)}, episodes=range(3), transforms=steps)
    for steps in ([], [tm.Transform("scale.wasm", {"factor": 3})])
)
print(all(np.array_equal(a["action"] * 3, b["action"]) for a, b in zip(plain, scaled, strict=True)))
"""


def test_the_template_goes_from_an_empty_folder_into_a_training_loop(tmp_path):
    programs = from_environment("TENSORMILL_CLEAN_ENVIRONMENT") / "bin"
    fresh = {
        "PYTHONPATH": "",
        "TENSORMILL_TOOLS": f"{tmp_path}/tools",
        "TENSORMILL_CACHE": f"{tmp_path}/cache",
    }
    run(programs / "tensormill", "plugin", "new", "scale", "--language", "python", cwd=tmp_path)
    inside = {"cwd": tmp_path / "scale", "env": os.environ | fresh}
    assert "1 passed" in run(sys.executable, "-m", "pytest", **inside)
    run(sys.executable, "-m", "mypy", "--strict", "plugin", **inside)
    built = subprocess.run(
        [programs / "tensormill", "plugin", "build"],
        capture_output=True,
        text=True,
        check=False,
        **inside,
    )
    assert built.returncode == 0 and "compiling plugin 'scale'" in built.stderr, built.stderr
    assert json.loads(run(programs / "tensormill", "eval", "scale.wasm", "--json", **inside))[
        "passed"
    ]
    assert run(programs / "python", "-c", TRAIN, **inside) == "True\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The sampler's template, with a transform and statistics beside it."""
    folder, command = (
        tmp_path_factory.mktemp("plugin") / "cases",
        (sys.executable, "-m", "tensormill"),
    )
    run(*command, "plugin", "new", folder, "--language=python", "--role=sampler")
    shutil.copytree(
        Path(__file__).with_name("python_plugin"), folder / "plugin", dirs_exist_ok=True
    )
    run(*command, "plugin", "build", folder)
    return folder


@pytest.fixture(scope="module")
def plugin(folder):
    return tm.Plugin(folder / "cases.wasm")


def case(plugin, name, **more):
    return tm.Transform(plugin, {"case": name} | more)


def test_three_roles_pass_eval(folder, plugin):
    assert plugin.interfaces == ["transform", "statistics", "sampler"]
    assert "1 passed" in run(sys.executable, "-m", "pytest", cwd=folder)
    run(
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        "--follow-imports=silent",
        "plugin/sampler.py",
        cwd=folder,
    )
    np.savez(folder / "d.npz", action=np.random.default_rng(0).random((300, 2), np.float32))
    report = json.loads(
        run(
            sys.executable,
            "-m",
            "tensormill",
            "eval",
            "cases.wasm",
            "--dataset=d.npz",
            "--json",
            cwd=folder,
        )
    )
    assert report["passed"] and {it["case"] for it in report["checks"]} >= {"sampler", "statistics"}


@pytest.mark.parametrize("pad", ["none", "edge"])
def test_the_sampler_template_gives_the_built_ins_windows(dataset, plugin, pad):
    options = {
        "windows": {"frame": [-2, 0, 1, 5]},
        "pad": pad,
        "shuffle": False,
        "episodes": [0, 1, 4, 5],
    }
    own = tm.Loader(dataset, **options, host=tm.Host(components={"sampler": plugin}))
    assert tm.digest(own) == tm.digest(tm.Loader(dataset, **options))


def test_a_step_gets_statistics_and_undoes_itself(dataset, plugin):
    loader = tm.Loader(dataset, transforms=[plugin], shuffle=False, batch_size=1000)
    action, batch = dataset["action"][:], next(iter(loader))
    np.testing.assert_allclose(
        batch["action"], (action - action.mean(0)) / action.std(0), atol=1e-5
    )
    np.testing.assert_allclose(loader.freeze().denormalize(batch)["action"], action, atol=1e-4)


def test_text_and_ragged_fields_pass_from_step_to_step(tmp_path, plugin):
    robot = tm.open(with_tasks(tmp_path / "robot", ["stell die tasse zurück", "放下"]))
    options = {"windows": {"task": 0, "action": 0}, "shuffle": False, "batch_size": 1000}
    batch = next(
        iter(
            tm.Loader(robot, **options, transforms=[case(plugin, "shout"), case(plugin, "reverse")])
        )
    )
    assert batch["task"][:: len(batch["task"]) - 1] == ["STELL DIE TASSE ZURÜCK", "放下"]
    assert batch["words"][[0, -1], :5].tolist() == [[6, 5, 3, 5, 0], [2, 0, 0, 0, 0]]
    assert batch["words_lengths"][[0, -1]].tolist() == [4, 1]

    normalize = tm.Transform("normalize", {"modes": {"total": "min-max"}})
    loader = tm.Loader(
        robot, **options, transforms=[case(plugin, "shout"), case(plugin, "sum"), normalize]
    )
    batch = next(iter(loader))
    assert set(batch) == {"action", "task", "total"} and batch["total"][[0, -1]].tolist() == [1, -1]
    assert loader.freeze().statistics("total").max == 19
    assert loader.freeze().normalize({"task": "ab"}) == {"task": "AB", "total": -1}


def test_a_programs_own_ragged_arrays_enter_and_leave(plugin):
    step, words = (
        tm.Step(plugin, {"case": "reverse"}, ragged=["words"]),
        [[[1, 2], [3, 4]], [[5, 6]]],
    )
    turned = step.forward({"words": [*words, np.zeros((0, 2), int)]})
    assert [it.tolist() for it in turned["words"]] == [[[3, 4], [1, 2]], [[5, 6]], []]
    assert [it.tolist() for it in step.inverse(turned)["words"]] == [*words, []]


def test_a_random_step_does_not_depend_on_batches_or_threads(dataset, plugin):
    def epoch(batch_size):
        loader = tm.Loader(
            dataset, transforms=[case(plugin, "jitter")], shuffle=False, batch_size=batch_size
        )
        return np.concatenate([batch["action"] for batch in loader]) - dataset["action"][:]

    assert (epoch(7) == epoch(100)).all() and epoch(7).std() == pytest.approx(12**-0.5, abs=0.03)


def test_files_and_print_work(plugin, tmp_path, capfd):
    (tmp_path / "amount").write_text("0.5")
    added = tm.Step(plugin, {"case": "add-file", "amount": tmp_path / "amount"}).forward(
        {"action": ACTION}
    )
    assert (added["action"] == ACTION + 0.5).all()
    halves = np.float16([[0.1, 30000]])
    tripled = tm.Step(plugin, {"case": "triple"}).forward({"action": halves})["action"]
    assert tripled.tolist() == [[halves[0, 0] * np.float16(3), np.inf]]
    assert "[cases] tripling 1\n" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("config", "kind", "message"),
    [
        ({"case": "refuse"}, tm.RefusedError, "field 'action': cases: not today"),
        ({"cas": "refuse"}, tm.RefusedError, "bad configuration: .*'cas'"),
        ({"case": 1}, tm.RefusedError, "`case` is 1, and not a str"),
        ({"case": "add-file"}, tm.RefusedError, "it needs a file"),
        ({"case": "widen"}, tm.RefusedError, r"float32 \[2, 2\], and was declared as float64"),
        ({"case": "undeclared"}, tm.RefusedError, "`describe` does not write it"),
        ({"case": "as-text"}, tm.RefusedError, "does not write it as a text field"),
        ({"case": "only-read"}, tm.RefusedError, "`describe` only reads it"),
        ({"case": "new-batch"}, tm.PluginError, "changes its batch in place"),
        ({"case": "unseeded"}, tm.PluginError, r"use batch.rngs\(\)"),
        ({"case": "stat"}, tm.PluginError, "a plugin has no files"),
        ({"case": "divide"}, tm.PluginError, r"ZeroDivisionError.*\(plugin/transform.py:\d+\)"),
        ({"case": "global-random"}, tm.PluginError, r"use batch.rngs\(\)"),
        ({"case": "clock"}, tm.PluginError, "a plugin has no clock"),
        ({"case": "late-import"}, tm.PluginError, "at the top of the file"),
        ({"case": "loop"}, tm.LimitError, "time limit"),
    ],
)
def test_a_mistake_is_named(plugin, config, kind, message):
    host = tm.Host(limits={"time": "2s" if config.get("case") == "loop" else "10s"})
    with pytest.raises(kind, match=message):
        tm.Step(plugin, config, host=host).forward({"action": ACTION})
