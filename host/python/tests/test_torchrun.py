import json
import os
import socket
import sys
from itertools import chain
from pathlib import Path

import pytest

from support import ANCHORS, run


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    out = tmp_path_factory.mktemp("ranks")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    loopback = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    run(
        *(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"),
        *("--master-addr=127.0.0.1", f"--master-port={port}", "--local-addr=127.0.0.1"),
        *(Path(__file__).with_name("one_rank.py"), out),
        env=os.environ | loopback,
    )
    return [json.loads((out / f"{rank}.json").read_text()) for rank in range(2)]


@pytest.mark.parametrize("way", ["whole", "map"])
def test_ranks_share_the_windows_equally_and_leave_out_only_the_remainder(ranks, way):
    first, second = (rank[way] for rank in ranks)
    assert list(map(len, first)) == list(map(len, second))
    seen = list(chain(*first, *second))
    assert len(ANCHORS) % 2 == 1, "there must be a remainder to test"
    assert len(seen) == len(set(seen)) == len(ANCHORS) - 1 and set(seen) < set(ANCHORS)


def test_every_rank_resumes_its_order_from_the_first_ranks_state(ranks):
    for rank in ranks:
        assert len(rank["before"]) == 3 and rank["before"] + rank["after"] == rank["whole"]
