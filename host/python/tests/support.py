"""Data whose batches can be checked by eye, and ways to look at a process."""

import importlib.util
import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import tensormill

ROOT = Path(__file__).parents[3]
MISBEHAVING = ROOT / "tests/plugins/built/misbehaving.wasm"
WINDOWS = {"frame": 0, "state": 0, "action": range(4)}
ENDS = np.cumsum([31, 3, 58, 17, 44, 4, 62, 29, 51, 38])
# Written out the slow way, so that it owes nothing to the sampler.
ANCHORS = [t for t in range(ENDS[-1]) if not any(t < end < t + 4 for end in ENDS)]

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def arrays():
    rng, frames = np.random.default_rng(7), ENDS[-1]
    return {
        "frame": np.arange(frames),
        "state": rng.normal([1, -20, 300], [1, 5, 40], (frames, 3)).astype(np.float32),
        "action": rng.normal(100, 30, (frames, 2)).astype(np.float32),
    }


def small_dataset():
    return tensormill.Dataset(arrays(), ENDS)


def wide_dataset():
    """Its batches of 64 are large enough to be prefetched on threads."""
    action = np.random.default_rng(0).random((1024, 8192), np.float32)
    return tensormill.Dataset({"frame": np.arange(1024), "action": action})


def misbehaving(fault):
    return [tensormill.Transform(tensormill.Plugin(MISBEHAVING), {"fault": fault})]


def frames_of(batches):
    return [batch["frame"].tolist() for batch in batches]


def from_environment(name):
    if name not in os.environ:
        pytest.skip(f"needs {name}")
    return Path(os.environ[name])


def run(*command, **options):
    """What a command prints, if it succeeds."""
    done = subprocess.run(
        command, check=False, capture_output=True, text=True, timeout=240, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def on_two_ranks(script, *arguments, out):
    """What each rank of a script beside this file has written to `out`, its last argument."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    loopback = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    run(
        *(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"),
        *("--master-addr=127.0.0.1", f"--master-port={port}", "--local-addr=127.0.0.1"),
        *(Path(__file__).with_name(script), *arguments, out),
        env=os.environ | loopback,
    )
    return [json.loads((out / f"{rank}.json").read_text()) for rank in range(2)]


def prefetching_threads():
    def name(task):
        try:
            return (task / "comm").read_text()
        except OSError:  # It has just ended.
            return ""

    return sum(name(task).startswith("tensormill") for task in Path("/proc/self/task").iterdir())


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def load_prototype(name):
    path = from_environment("TENSORMILL_FIXTURES") / f"prototypes/{name}.py"
    spec = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    with mock.patch.object(sys, "dont_write_bytecode", True):
        spec.loader.exec_module(module)
    return module
