import os
import signal
import sys
import threading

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


@pytest.fixture
def ctrl_c():
    """Presses it from another thread, which can run only if the call lets go of the GIL."""
    # A shell's background job starts with the signal ignored.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    yield timer.start
    timer.cancel()
    signal.signal(signal.SIGINT, earlier)


@pytest.fixture(autouse=True)
def ordinary_priority():
    """As root, SVT-AV1 makes its caller real-time, and a busy thread then starves all others."""
    if hasattr(os, "sched_setscheduler") and os.sched_getscheduler(0) == os.SCHED_FIFO:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
