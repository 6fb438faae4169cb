"""`tensormill.ray` on a local cluster of two nodes.

`cargo xtask ray` starts it in a network namespace of its own. Ray looks for cloud metadata and
reports usage unless it is stopped, so this refuses to run anywhere else.
"""

import contextlib
import os
import signal
import socket
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import ray
from ray.cluster_utils import Cluster

import tensormill
import tensormill.ray
from farm_support import bits, files_in, write_cameras, write_recording
from video_files import CAMERA


@pytest.fixture(scope="module", autouse=True)
def cluster():
    assert [name for _, name in socket.if_nameindex() if not name.startswith(("tunl", "sit"))] == [
        "lo"
    ]
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_DATA_DISABLE_PROGRESS_BARS="1")
    node = {"num_cpus": 2, "object_store_memory": 200 << 20, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    cluster.add_node(**node)
    ray.init(address=cluster.address, _node_ip_address="127.0.0.1")
    yield
    ray.shutdown()
    cluster.shutdown()


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return write_recording(tmp_path_factory.mktemp("ray") / "a.zarr")


@contextlib.contextmanager
def killing(title):
    """Kills the first worker that is seen at such a task. This namespace has only the test's own."""
    has_ended, killed = threading.Event(), []

    def kill():
        while not killed and not has_ended.is_set():
            for process in Path("/proc").glob("[0-9]*"):
                with contextlib.suppress(OSError):
                    if not killed and (process / "cmdline").read_text().startswith(title):
                        os.kill(int(process.name), signal.SIGKILL)
                        killed.append(process)
            time.sleep(0.002)

    assert os.getpid() < 100, "it needs process ids of its own"
    (killer := threading.Thread(target=kill)).start()
    try:
        yield
    finally:
        has_ended.set()
        killer.join()
    assert killed


def test_statistics_and_a_frozen_recipe(recording):
    for field in "img", "wide":
        with killing("ray::do_task"):
            farmed = tensormill.ray.statistics(recording, field, quantiles=[0.01, 0.99])
        assert bits(farmed) == bits(recording.statistics(field, quantiles=[0.01, 0.99]))
    recipe = tensormill.Recipe(
        windows={"planes": 0}, normalize="quantile", edits=recording.drop([2]).edits
    )
    with killing("ray::do_task"):
        frozen = tensormill.ray.freeze(recording, recipe)
    assert bits(frozen.statistics("planes")) == bits(recipe.freeze(recording).statistics("planes"))


def test_a_check(recording, tmp_path):
    mix = tensormill.Mix([recording, write_cameras(tmp_path)])
    with killing("ray::do_task"):
        findings = tensormill.ray.check(mix)
    assert findings == tensormill.check(mix)
    assert "dead-camera" in {finding.code for finding in findings}


def test_converting(recording, tmp_path):
    view = recording.without(["wide"]).drop([1])
    with killing("ray::do_task"):
        tensormill.ray.convert(view, tmp_path / "farmed", fps=10)
    view.save(tmp_path / "alone", fps=10)
    assert files_in(tmp_path / "farmed") == files_in(tmp_path / "alone")


def test_batches_come_in_a_loaders_order(tmp_path):
    dataset, shift = (
        write_cameras(tmp_path),
        tensormill.Transform("random-shift", {"fields": [CAMERA], "pixels": 3}),
    )
    options = {
        "windows": {CAMERA: [0, 1], "index": 0, "task": 0},
        "batch_size": 7,
        "transforms": [shift],
    }
    loader = tensormill.Loader(dataset, **options)
    with killing("ray::ReadRange"):
        rows = tensormill.ray.read_batches(dataset, epochs=2, **options)
        batches = list(rows.iter_batches(batch_size=7))
    assert tensormill.digest(batches) == tensormill.digest([*loader, *loader])


def test_ray_trains_workers_get_each_sample_once(recording, tmp_path):
    from ray.train import RunConfig, ScalingConfig, get_context, get_dataset_shard
    from ray.train.torch import TorchTrainer

    def train():
        batches = get_dataset_shard("train").iter_torch_batches(batch_size=8)
        np.save(
            tmp_path / f"{get_context().get_world_rank()}.npy",
            np.concatenate([it["action"] for it in batches]),
        )

    rows = tensormill.ray.read_batches(recording, epochs=1, windows={"action": 0}, batch_size=8)
    settings = {
        "scaling_config": ScalingConfig(num_workers=2),
        "run_config": RunConfig(storage_path=str(tmp_path)),
    }
    TorchTrainer(train, datasets={"train": rows}, **settings).fit()
    seen = np.concatenate([np.load(tmp_path / f"{rank}.npy") for rank in range(2)])
    assert sorted(seen.tolist()) == sorted(recording["action"].tolist())
