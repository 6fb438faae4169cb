"""The jobs that measure claims. They are served as `peers.py` serves its own, whose imports
TransferQueue's Python lacks."""

import json
import os
import socket
import sys
import time
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import torch

Job: TypeAlias = Callable[[], object]

COUNT, GROUP, TOKENS, PUT = 64, 8, 32, 10_000
FIELDS = ["ids", "reward"]


def rollouts(start: int) -> dict[str, torch.Tensor]:
    indexes = torch.arange(start, start + PUT)
    return {"ids": indexes[:, None].repeat(1, TOKENS), "reward": indexes.float()}


def claim_and_get(location: str | None, samples: int) -> Job:
    """Nine tenths of the samples are done already, as late in a run."""
    from tensormill import kv

    store = kv.Store(location, f"claims of {samples}")
    for start in range(0, samples, PUT):
        store.put(range(start, start + PUT), rollouts(start))
    for _ in range(samples * 9 // 10 // 1000):
        store.claim(FIELDS, task="train", count=1000, group=GROUP).done()

    def run() -> None:
        with store.claim(FIELDS, task="train", count=COUNT, group=GROUP, timeout=0) as claim:
            batch = store.get(claim.indexes, FIELDS, to="torch")
        assert batch["reward"].tolist() == claim.indexes

    return run


def claim_and_get_in_transfer_queue() -> Job:
    """With its own storage and its default sampler, which need not look for whole groups."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("Ray runs only in a network namespace with nothing but loopback")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray
    import transfer_queue as tq
    from tensordict import TensorDict

    ray.init(include_dashboard=False, num_cpus=4, _node_ip_address="127.0.0.1", log_to_driver=False)
    tq.init()
    client = tq.get_client()
    client.put(data=TensorDict(rollouts(0), batch_size=[PUT]), partition_id="claims")

    def run() -> None:
        meta = client.get_meta(FIELDS, COUNT, "claims", task_name="train")
        assert np.array_equal(client.get_data(meta)["reward"].ravel(), meta.global_indexes)

    return run


if __name__ == "__main__":
    # Ray and TransferQueue write to standard output.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    torch.set_num_threads(1)
    jobs: dict[str, Any] = {}
    for line in sys.stdin:
        if line not in jobs:
            name, *arguments = json.loads(line)
            jobs[line] = globals()[name](*arguments)
        start = time.perf_counter()
        jobs[line]()
        print(time.perf_counter() - start, file=answers, flush=True)
