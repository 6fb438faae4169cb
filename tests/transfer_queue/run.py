"""Runs TransferQueue's own end-to-end tests, and then ours, with Tensormill as its backend.

`cargo xtask transfer-queue` starts it in a network namespace of its own. Ray looks for cloud
metadata and reports usage unless it is stopped, so this refuses to run anywhere else.
"""

import importlib.metadata
import os
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import pytest

SUITES = ["test_kv_interface_e2e.py", "test_e2e_lifecycle_consistency.py"]
# Nothing else listens in this namespace.
PORT = 6390


class Backend:
    """A pytest plugin that adds Tensormill to the suites' backends, and counts their results."""

    def __init__(self) -> None:
        self.outcomes: dict[str, str] = {}

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        for item in items:
            settings = {"store": f"redis://127.0.0.1:{PORT}"}
            item.module.BACKEND_CONFIGS["Tensormill"] = {
                "controller": {"polling_mode": True},
                "backend": {"storage_backend": "Tensormill", "Tensormill": settings},
            }

    @staticmethod
    @pytest.fixture(scope="module", autouse=True)
    def quiet_ray() -> Any:
        """It comes before the suites' own fixtures, which then leave Ray as it is."""
        import ray

        ray.init(include_dashboard=False, num_cpus=4, _node_ip_address="127.0.0.1")
        yield
        ray.shutdown()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        is_theirs = any(suite in report.nodeid for suite in SUITES)
        if is_theirs and self.outcomes.get(report.nodeid, "passed") == "passed":
            self.outcomes[report.nodeid] = report.outcome


def main() -> int:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("this runs only in a network namespace with nothing but loopback")
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", TQ_TEST_BACKEND="Tensormill")
    import tensormill.kv.transfer_queue  # noqa: F401

    wheel, backend = importlib.metadata.distribution("TransferQueue"), Backend()
    suites = [str(wheel.locate_file(f"tests/e2e/{suite}")) for suite in SUITES]
    ours = str(Path(__file__).with_name("test_backend.py"))
    program = Path(os.environ["TENSORMILL_VALKEY"], "valkey-server")
    command = [str(program), "--bind", "127.0.0.1", "--port", str(PORT), "--save", ""]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as server,
    ):
        try:
            options = ["-q", "-rfEs", "-p", "no:cacheprovider", "-c", os.devnull, "--rootdir", "/"]
            status = pytest.main([*options, *suites, ours], [backend])
        finally:
            server.kill()
    counts = Counter(backend.outcomes.values())
    print(
        f"TransferQueue {wheel.version}: {counts['passed']} of {counts.total()} passed, "
        f"{counts['failed']} failed, {counts['skipped']} skipped"
    )
    return status if counts["passed"] else 1


if __name__ == "__main__":
    sys.exit(main())
