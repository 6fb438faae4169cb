"""Jobs that are done elsewhere give the bits of one process. `tests/ray` has them on Ray."""

import json
import uuid

import numpy as np
import pytest

import tensormill
from farm_support import bits, files_in, write_cameras, write_recording
from tensormill._farm import do_task, farming
from video_files import CAMERA, video_of


class Backwards:
    """It does the last job first, on a copy of the dataset that has come through a pickle."""

    def __init__(self, dataset, width=3):
        self.kinds = []
        self.host = farming(dataset, None, self._runner, width)

    def _runner(self, setting):
        call = uuid.uuid4().hex

        def run(tasks, common):
            self.kinds += [json.loads(task)["kind"] for task in tasks]
            return reversed([do_task(setting, call, task, common) for task in reversed(tasks)])

        return run


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return write_recording(tmp_path_factory.mktemp("farm") / "a.zarr")


@pytest.mark.parametrize("field", ["img", "planes", "wide"])
@pytest.mark.parametrize(
    "options", [{}, {"quantiles": [0.01, 0.5], "episodes": [0, 2, 3, 5], "mask": "valid"}]
)
def test_statistics(recording, field, options):
    view = recording.trim({0: (3, None)})
    farm = Backwards(view)
    assert bits(view.statistics(field, host=farm.host, **options)) == bits(
        view.statistics(field, **options)
    )
    assert len(farm.kinds) > 1


def test_a_check_finds_the_same(recording, tmp_path):
    cameras = write_cameras(tmp_path)
    damaged = bytearray(video_of(tmp_path, 2).read_bytes())
    damaged[900:1500] = bytes(600)
    video_of(tmp_path, 2).write_bytes(damaged)
    cameras = tensormill.open(tmp_path)
    mix = tensormill.Mix([recording, cameras])
    farm, alone = Backwards(mix), tensormill.check(mix)
    assert tensormill.check(mix, host=farm.host) == alone
    assert {("dead-camera", "img"), ("unreadable", CAMERA)} <= {(it.code, it.field) for it in alone}
    assert {"glances", "statistics"} == set(farm.kinds)


@pytest.mark.parametrize("pictures", ["video", "embed"])
def test_saving_writes_the_same_files(recording, tmp_path, pictures):
    view = recording.without(["wide"])
    mix = tensormill.Mix([view.select([0, 1]), view.trim({4: (2, 9)}).select([4, 5])])
    farm = Backwards(mix)
    for name, host in ("alone", None), ("farmed", farm.host):
        mix.save(tmp_path / name, fps=10, pictures=pictures, host=host)
    assert files_in(tmp_path / "farmed") == files_in(tmp_path / "alone")
    # Two cameras, each with a job for each episode, and two that read those back.
    assert farm.kinds.count("saving") == 12


def test_a_worker_with_other_data_is_not_trusted(tmp_path):
    values = np.random.default_rng(0).random((300, 900))
    for name, offset in ("here", 0), ("there", 1):
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "x.npy", values + offset)
    dataset = tensormill.open(tmp_path / "here")
    dataset._reopen = tensormill.open, (tmp_path / "there",)
    with pytest.warns(tensormill.DataWarning, match="copy of the dataset differs"):
        assert bits(dataset.statistics("x", host=Backwards(dataset).host)) == bits(
            dataset.statistics("x")
        )


def test_the_schedulers_own_error_reaches_the_caller(recording, tmp_path):
    def run(tasks, common):
        raise ConnectionError("the cluster is gone")

    with pytest.raises(ConnectionError, match="is gone"):
        recording.save(tmp_path / "out", fps=10, host=farming(recording, None, lambda _: run, 2))
    assert not list(tmp_path.iterdir())
