"""Records what a release stores and reports, for every later one to open and reproduce.

    python record.py TENSORMILL VALKEY_SERVER NEW_FOLDER

All data is generated here. A folder that has been released is never recorded again.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
# At least one of each world.
PLUGINS = [
    "clip",
    "normalize",
    "chunk-sampler",
    "random-shift",
    "user-state",
    "graph-sampler",
    "kv-merge",
    "perf-lookup",
]

RECIPE = """version = 1
batch_size = 16
seed = 7
normalize = "mean-std"
pad = "edge"
validation = 0.2

[fields.state]
window = "-1:1"

[fields.action]
window = "0:4"
normalize = "quantile"

[[transform]]
use = "delta-actions"

[[transform]]
use = "noise"

[[transform]]
use = "plugins/clip.wasm"
sha256 = "{clip}"
config = {{ limit = 3 }}
"""
SHIFT = """[fields.img]
[[transform]]
use = "plugins/random-shift.wasm"
sha256 = "{shift}"
config = {{ pixels = 1 }}
"""
GRAPH = """version = 1
window = 3
horizons = 2
resident = "float16"
targets = { array = "level", normalize = "mean-std" }

[[group]]
name = "weather"
sources = [{ array = "weather", normalize = "min-max" }]
masked_as = "weather"
"""
SUITE = """version = 1

[[case]]
name = "episodes"
dataset = "episodes.npz"
config = { limit = 0.5 }
expected = "clipped.npz"
"""

RESIZING = "--window img=0 --image 6x9,pad,float32,first --normalize mean-std"
CHOOSING = "--window action=0:0.4s --fps 10 --episodes 0:4 --validation 0.3"
STORE = [
    "freeze episodes.npz --recipe recipe.toml --out policy.frozen",
    f"freeze episodes.npz {RESIZING} --out resized.frozen",
    f"freeze episodes.npz {CHOOSING} --out chosen.frozen",
    "users import users.sqlite users.npz",
    "kv put cells.kv rollouts.jsonl",
    "kv get cells.kv --out cells.safetensors",
    "perf import gemm.csv --out gemm.perf",
    "eval plugins/clip.wasm --suite suite.toml --update",
]
JOB = "batches episodes.npz --recipe recipe.toml"
WINDOWS = "batches episodes.npz --window state=0 --window action=0:8 --seed 3"
REPORT = [
    "demo",
    "info episodes.npz",
    "stats episodes.npz",
    JOB,
    f"{JOB} --epoch 2 --rank 1 --world-size 3",
    f"{JOB} --part validation",
    f"{JOB} --component sampler=plugins/chunk-sampler.wasm",
    f"{JOB} --component normalize=plugins/normalize.wasm",
    f"{WINDOWS} --normalize min-max --shuffle-block 8 --shuffle-pool 2",
    *(f"{WINDOWS} --preset {preset}" for preset in ["lerobot", "openpi", "diffusion-policy"]),
    "batches episodes.npz --recipe shift.toml --limit device=1GB",
    "batches episodes.npz --recipe policy.frozen",
    "batches episodes.npz --recipe resized.frozen",
    "batches episodes.npz --recipe chosen.frozen",
    "graph batches graph --size 8",
    "graph batches graph --size 8 --component graph-sampler=plugins/graph-sampler.wasm",
    "users list users.sqlite",
    "users show users.sqlite ana",
    "users end-visit users.sqlite bo --component user-state=plugins/user-state.wasm",
    "kv list cells.kv",
    "kv get cells.kv --out got.jsonl",
    "kv get cells.kv --out got.jsonl --component kv-merge=plugins/kv-merge.wasm",
    "perf tables gemm.perf",
    "perf lookup gemm.perf gemm m=300 n=700 k=512",
    "perf lookup gemm.perf gemm m=9000 n=512 k=512",
    "perf lookup gemm.perf gemm m=300 n=700 k=512 --component perf-lookup=plugins/perf-lookup.wasm",
    *(f"plugin inspect plugins/{name}.wasm" for name in PLUGINS),
]
# Prose and the use of memory may improve.
NOT_PROMISED = {"note", "resident_bytes"}


def write_inputs() -> None:
    rng = np.random.default_rng(0)
    Path("plugins").mkdir()
    for name in PLUGINS:
        shutil.copy(ROOT / f"components/built/{name}.wasm", "plugins")
    clip, shift = (
        hashlib.sha256(Path(f"plugins/{name}.wasm").read_bytes()).hexdigest()
        for name in ["clip", "random-shift"]
    )
    Path("recipe.toml").write_text(RECIPE.format(clip=clip))
    Path("shift.toml").write_text(SHIFT.format(shift=shift))
    Path("suite.toml").write_text(SUITE)
    state, action = rng.normal(1, 2, (2, 120, 3)).astype(np.float32)
    img = rng.integers(0, 256, (120, 4, 4, 3), np.uint8)
    ends = [30, 33, 60, 95, 120]
    np.savez("episodes.npz", state=state, action=action, img=img, episode_ends=ends)

    Path("graph").mkdir()
    Path("graph/graph.toml").write_text(GRAPH)
    np.save("graph/weather.npy", rng.random((12, 20, 2), np.float32))
    np.save("graph/level.npy", rng.random((12, 20), np.float32))
    np.save("graph/edges.npy", rng.integers(0, 20, (2, 80)))

    ana, bo, visit = rng.random((3, 4), np.float32)
    np.savez("users.npz", ana_long=ana, ana_meta=[0.25], bo_long=bo, bo_short=visit)
    with open("rollouts.jsonl", "w") as rollouts:
        for at in range(4):
            cells = {"done": at > 1, "ids": list(range(at)), "more": {"at": at}, "reward": at / 4}
            print(json.dumps(cells | {"text": "ab" * at}, separators=(",", ":")), file=rollouts)
    with open("gemm.csv", "w") as table:
        print("op,m,n,k,latency_us", file=table)
        for m, n, k in 2 ** rng.integers(5, 13, (80, 3)):
            print(f"gemm,{m},{n},{k},{(3 + m * n * k / 4e8) * rng.normal(1, 0.02):.3f}", file=table)


def promised(report: Any) -> Any:
    if isinstance(report, list):
        return list(map(promised, report))
    if isinstance(report, dict):
        return {key: promised(it) for key, it in report.items() if key not in NOT_PROMISED}
    return report


def main(program: Path, valkey: Path, folder: Path) -> None:
    def run(command: str) -> Any:
        return json.loads(subprocess.check_output([program, *command.split(), "--json"]))

    folder.mkdir()
    os.chdir(folder)
    write_inputs()
    for command in STORE:
        run(command)
    settings = ["--bind", "127.0.0.1", "--port", "26379", "--dbfilename", "cells.rdb"]
    with subprocess.Popen([valkey, *settings], stdout=subprocess.DEVNULL) as server:
        try:
            time.sleep(1)
            run("kv put redis://127.0.0.1:26379 rollouts.jsonl")
        finally:
            server.terminate()  # It saves as it ends.
    shutil.copy(program.parent / "include/tensormill.h", ".")

    # Some commands write, so they run in a copy.
    shutil.copytree(".", "copy")
    os.chdir("copy")
    lines = [json.dumps({"command": it, "report": promised(run(it))}) for it in REPORT]
    os.chdir("..")
    shutil.rmtree("copy")
    Path("reports.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")
    Path(".gemm.perf.lock").unlink()


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
