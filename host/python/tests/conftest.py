import importlib.util
import os
import sys
from unittest import mock

import pytest

from support import from_environment, small_dataset

# On a busy machine, PyTorch's threads spend far longer waiting for each other than working.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def dataset():
    return small_dataset()


@pytest.fixture(scope="session")
def pusht():
    return from_environment("TENSORMILL_FIXTURES") / "data/episodes/pusht_cchi_v7_replay.zarr"


@pytest.fixture(scope="session")
def prototype():
    path = from_environment("TENSORMILL_FIXTURES") / "prototypes/pusht_dataset.py"
    spec = importlib.util.spec_from_file_location("pusht_dataset", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    with mock.patch.object(sys, "dont_write_bytecode", True):
        spec.loader.exec_module(module)
    return module
