"""Records the stores of cells and of users, with the installed package.

    python record_stores.py VALKEY_SERVER NEW_FOLDER

All data is generated here. A folder that has been released is never recorded again.
"""

import math
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch

import tensormill
from tensormill import kv

PORT = 26379


def fill(store: kv.Store) -> None:
    """Of four groups of two, the first is done, the second is held, and the third was released."""
    cell = {
        "array": np.arange(2, dtype=np.int16),
        "tensor": torch.ones(1, 2),
        "scalar": np.float32(0.5),
        "names": np.array(["a", "bc"]),
        7: [None, True, False, -3, math.inf, (b"\x89", "é")],
    }
    store.put(range(8), {"inputs": [cell] * 8, "reward": [1] * 8, "steps": [2] * 8})
    store.put([7], {"reward": [0.5]})
    done, _, released = (
        store.claim("reward", task="train", group=2, lease=math.inf) for _ in "abc"
    )
    done.done()
    released.release()


def main(valkey: Path, folder: Path) -> None:
    folder.mkdir()
    fill(kv.Store(folder / "cells.kv"))
    ana, bo = np.array([[1, 2], [3, 6]], np.float32)
    np.savez(folder / "users.npz", ana_long=ana, bo_long=bo)
    tensormill.UserStore(2, folder / "users.npz").reset("ana")
    settings = ["--bind", "127.0.0.1", "--port", str(PORT), "--dir", str(folder)]
    with subprocess.Popen([valkey, *settings], stdout=subprocess.DEVNULL) as server:
        try:
            time.sleep(1)
            fill(kv.Store(f"redis://127.0.0.1:{PORT}"))
            tensormill.UserStore(2, f"redis://127.0.0.1:{PORT}").import_npz(folder / "users.npz")
        finally:
            server.terminate()  # It saves as it ends.


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
