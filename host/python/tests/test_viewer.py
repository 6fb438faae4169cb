"""`ds.view()`, and what the page offers of the command and the check. The page has its own tests."""

import io
import json
import re
import subprocess
import sys
import time
import urllib.parse
import urllib.request

import numpy as np
import pytest

import tensormill
from robots_support import command, episodes, report, write_lerobot

ARRAYS = {"action": np.arange(60, dtype="f4").reshape(30, 2), "file": np.arange(30)}


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
        return reply.read()


def is_served(url):
    try:
        return bool(get(url))
    except OSError:
        return False


def test_a_view_is_shown_as_its_files_and_its_edits(tmp_path):
    root = write_lerobot(tmp_path / "robot", episodes())
    with tensormill.open(root).drop([1]).trim({0: (7, 40)}).view(browser=False) as viewer:
        [edits] = re.findall(r'edits=([^"]*)', get(viewer.url).decode())
        assert json.loads(urllib.parse.unquote(edits)) == [{"drop": "1"}, {"trim": {"0": [7, 40]}}]
        info = get(f"{viewer.url}dataset/robot/meta/info.json")
        assert info == (root / "meta/info.json").read_bytes()
    assert not is_served(viewer.url)


def test_arrays_in_memory_are_shown_and_a_saved_notebook_has_no_token():
    with tensormill.Dataset(ARRAYS, [10, 30]).view(browser=False) as viewer:
        served = np.load(io.BytesIO(get(f"{viewer.url}dataset/dataset.npz")))
        np.testing.assert_equal(dict(served), ARRAYS | {"episode_ends": [10, 30]})
        frame, token = viewer._repr_html_(), viewer.url.split("/")[3]
        assert token not in frame + repr(viewer)
        assert get(re.findall(r'src="(.*?)"', frame)[0]) == get(viewer.url)
        with pytest.raises(tensormill.UsageError, match="cannot listen on port"):
            tensormill.demo_dataset().view(port=urllib.parse.urlsplit(viewer.url).port)


def test_the_viewer_ends_with_a_killed_python(tmp_path):
    script = "import tensormill as t; t.demo_dataset().view(browser=False).wait()"
    options = {"stdout": subprocess.PIPE, "text": True, "cwd": tmp_path}
    with subprocess.Popen([sys.executable, "-c", script], **options) as parent:
        url = parent.stdout.readline().strip()
        assert is_served(url)
        parent.kill()
    for _ in range(200):
        if is_served(url):
            time.sleep(0.05)
    assert not is_served(url)


def test_convert_trims_by_the_numbers_from_before_its_drop(tmp_path):
    np.savez(tmp_path / "d.npz", action=ARRAYS["action"], x=np.ones(30), episode_ends=[10, 20, 30])
    start = ["convert", tmp_path / "d.npz", "--fps=10", "--out", tmp_path / "out"]
    for wrong in ["--trim=2:4"], ["--trim=1=2:4", "--trim=1=3:"], ["--trim=1=4:11"]:
        assert command(*start, *wrong).returncode == 2
    report(*start, "--trim=2=:-5", "--trim", "1=3:", "--drop=0", "--without=x")
    saved = tensormill.open(tmp_path / "out")
    assert np.array_equal(saved["action"], ARRAYS["action"][13:25])
    assert saved.episode_ends.tolist() == [7, 12] and "x" not in saved.fields


def test_findings_name_their_dimension_and_the_trim_that_mends_them():
    ramp = np.r_[np.zeros(40), np.linspace(1, 9, 100), np.full(70, 9)]
    dataset = tensormill.Dataset({"action": np.stack([ramp, np.ones(210)], 1)})
    found = {it.code: it for it in tensormill.check(dataset)}
    assert (found["idle-start"].trim, found["frozen-action"].trim) == ((40, 210), (0, 140))
    assert found["constant-dimension"].dimension == 1
    assert [it.code for it in tensormill.check(dataset.trim({0: (40, 140)}))] == [
        "constant-dimension"
    ]
