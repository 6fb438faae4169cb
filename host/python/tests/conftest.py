import os
import sys

import pytest

from support import from_environment, load_prototype, small_dataset

# On a busy machine, PyTorch's threads spend far longer waiting for each other than working.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# As in an activated environment, where the command finds the libavcodec of this Python's PyAV.
os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])


@pytest.fixture(scope="session")
def dataset():
    return small_dataset()


@pytest.fixture(scope="session")
def pusht():
    return from_environment("TENSORMILL_FIXTURES") / "data/episodes/pusht_cchi_v7_replay.zarr"


@pytest.fixture(scope="session")
def prototype():
    return load_prototype("pusht_dataset")
