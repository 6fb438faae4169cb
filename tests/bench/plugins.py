"""The jobs on the template of a plugin in Python. They are served as `peers.py` serves its own."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import peers
import tensormill
from peers import Job

BATCH = {"action": np.ones((256, 16, 14), np.float32)}


def built(scratch: str) -> Path:
    folder, command = Path(scratch, "scale"), [sys.executable, "-m", "tensormill", "plugin"]
    if not folder.exists():
        for words in ["new", str(folder), "--language=python"], ["build", str(folder)]:
            subprocess.run(command + words, check=True, stdout=sys.stderr)
    return folder / "scale.wasm"


def scaling(scratch: str) -> Job:
    step = tensormill.Step(built(scratch))
    return lambda: step.forward(BATCH)


def numpy_scaling() -> Job:
    return lambda: BATCH["action"] * 2


def loading(scratch: str) -> Job:
    path = built(scratch)
    return lambda: tensormill.Step(path).forward({"action": BATCH["action"][:1]})


if __name__ == "__main__":
    peers.serve(globals())
