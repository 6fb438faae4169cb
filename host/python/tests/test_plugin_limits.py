"""The limits on compiling, and on the memory of all instances together."""

import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import tensormill as tm
from plugins_support import CLIP, PACKED, compile_bomb
from support import MISBEHAVING, from_environment, needs_proc, run, wide_dataset

LIMIT = {"memory": "100MB"}


def allocating(megabytes):
    return tm.Transform(MISBEHAVING, {"fault": "allocate", "amount": megabytes * 10**6})


def children():
    return "".join(it.read_text() for it in Path("/proc/self/task").glob("*/children")).split()


@pytest.fixture(scope="module")
def bomb(tmp_path_factory):
    path = tmp_path_factory.mktemp("bomb") / "bomb.wasm"
    path.write_bytes(compile_bomb())
    return path


def frozen_with(bomb, dataset):
    """A frozen recipe that calls the bomb a built-in."""
    plugin, path = tm.Plugin(bomb), bomb.with_suffix(".frozen")
    tm.Recipe(transforms=[CLIP]).freeze(dataset).save(path)
    with zipfile.ZipFile(path) as old:
        members = {name: old.read(name) for name in old.namelist()}
    steps = members["frozen.json"].decode().replace(tm.Plugin(CLIP).sha256, plugin.sha256)
    members["frozen.json"] = steps.replace('"builtin": false', '"builtin": true')
    with zipfile.ZipFile(path, "w") as new:
        for name, data in (members | {f"plugins/{plugin.sha256}.wasm": bomb.read_bytes()}).items():
            new.writestr(name, data)
    return path


@needs_proc
@pytest.mark.parametrize(
    ("limit", "value"), [("compile-time", "100ms"), ("compile-memory", "50MB")]
)
def test_compiling_is_capped_wherever_a_plugin_is_loaded(bomb, dataset, limit, value):
    host, earlier = tm.Host(limits={limit: value}), children()
    for load in (
        lambda: tm.Loader(dataset, transforms=[bomb], host=host),
        lambda: tm.Step(bomb, host=host),
        lambda: tm.FrozenRecipe.load(frozen_with(bomb, dataset), host=host),
        lambda: tm.UserRule(
            4, host=tm.Host(limits=host.limits, components={"user-state": tm.Plugin(bomb)})
        ),
    ):
        with pytest.raises(tm.LimitError, match=f"its {limit} limit"):
            load()
    assert children() == earlier
    words = "demo", f"--component=sampler={bomb}", f"--limit={limit}={value}"
    said = subprocess.run(
        [from_environment("TENSORMILL_COMMAND"), *words],
        capture_output=True,
        text=True,
        check=False,
    )
    assert f"its {limit} limit" in said.stderr


def test_the_default_limits_stop_a_compile_bomb(bomb):
    with pytest.raises(tm.LimitError, match="its compile-"):
        tm.Step(bomb)


def test_compiling_works_where_children_are_ignored_and_nothing_is_cached(monkeypatch):
    monkeypatch.setenv("TENSORMILL_CACHE", "")
    script = f"""import signal, numpy, tensormill
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
print(tensormill.Step("{CLIP}", {{"limit": 1}}).forward({{"action": numpy.float32([[5]])}})["action"])"""
    assert run(sys.executable, "-c", script) == "[[1.]]\n"


def test_steps_share_one_memory_limit(dataset):
    def epoch(steps):
        loader = tm.Loader(dataset, transforms=[allocating(30)] * steps, host=tm.Host(limits=LIMIT))
        return loader, list(loader)

    kept = epoch(3), epoch(3)
    assert len(kept[1][1]) == 2
    with pytest.raises(tm.LimitError, match="counts all plugins' instances"):
        epoch(4)


def test_a_plugin_that_needs_most_of_the_limit_runs_on_any_number_of_threads():
    def digest(threads):
        host = tm.Host(limits=LIMIT, threads=threads)
        return tm.digest(
            tm.Loader(wide_dataset(), transforms=[allocating(70)], batch_size=64, host=host)
        )

    assert digest(8) == digest(1)


def test_declared_outputs_count_before_they_are_made(dataset):
    def first_batch(*transforms):
        return next(
            iter(
                tm.Loader(
                    dataset, transforms=transforms, batch_size=100, host=tm.Host(limits=LIMIT)
                )
            )
        )

    # The plugin returns a byte for each sample, and the host pads that to 400 kB.
    padded = [tm.Transform(PACKED, {"name": name, "extra": 400_000}) for name in "abc"]
    assert first_batch(*padded[:2])["bids"].shape == (100, 400_002)
    huge = tm.Transform(MISBEHAVING, {"fault": "large-output", "amount": 200_000_000})
    for transforms in padded, [huge]:
        with pytest.raises(tm.LimitError, match="counts all plugins' instances and outputs"):
            first_batch(*transforms)
    with pytest.raises(tm.LimitError, match="counts all"):
        tm.Step(huge.plugin, huge.config).forward({"action": np.zeros((100, 2), np.float32)})
