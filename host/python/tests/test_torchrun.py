from itertools import chain

import pytest

from support import ANCHORS, on_two_ranks


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    return on_two_ranks("one_rank.py", out=tmp_path_factory.mktemp("ranks"))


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
