"""`check` on cameras and states that have stopped, and on videos that do not fit their rows."""

import json

import numpy as np
import pytest

import tensormill
from lerobot_support import found, places
from robots_support import motion, real
from video_files import CAMERA, X264, encode, scene, video_of, write_dataset, write_rows

CODES = ("dead-camera", "stuck-state")
LENGTH = 240


def robot():
    fields = [motion(LENGTH, seed) for seed in range(3)]
    fields = {name: np.concatenate([it[name] for it in fields]) for name in fields[0]}
    return fields | {"camera": np.array(list(scene(3 * LENGTH, (8, 12))))}


def dead(fields):
    findings = found(tensormill.Dataset(fields, LENGTH * np.arange(1, 4)), *CODES)
    return [(it.severity, it.field, it.episode, it.frame) for it in findings]


@pytest.mark.parametrize(
    ("field", "value"), [("camera", 3), ("camera", None), ("observation.state", None)]
)
def test_a_sensor_that_stops_for_an_episode_or_a_long_stretch(field, value):
    fields = robot()
    assert dead(fields) == []
    for start, stop in [(10, 25), (240, 480), (540, 630)]:
        fields[field][start:stop] = fields[field][start] if value is None else value
    assert dead(fields) == [("error", field, 1, 0), ("warning", field, 2, 60)]


def test_a_robot_at_rest_has_no_dead_sensor():
    fields = robot()
    for values in fields.values():
        values[300:420] = values[300]
    assert dead(fields) == []


def test_a_camera_that_is_always_black_is_one_warning():
    fields = robot()
    fields["camera"][:] = 0
    assert dead(fields) == [("warning", "camera", 0, 0)]


@pytest.mark.parametrize(("value", "severity"), [(0.3, "error"), (0, "warning")])
def test_a_state_that_never_changes_is_one_finding(value, severity):
    fields = robot()
    fields["observation.state"][:] = value
    assert dead(fields) == [(severity, "observation.state", 0, 0)]


# A coarse codec needs more frames before the same picture comes again.
CODECS = [
    (X264, 40),
    ({"codec": "libsvtav1", "options": {"g": "2"}}, 40),
    ({"codec": "libx264", "options": {"g": "2", "crf": "30"}}, 90),
    ({"codec": "mpeg4"}, 90),
]


@pytest.mark.parametrize(("codec", "length"), CODECS)
@pytest.mark.parametrize("how", ["black", "frozen"])
def test_a_dead_video(tmp_path, codec, length, how):
    write_dataset(tmp_path, [length] * 3, codec)
    still = next(scene(1)) * (how == "frozen")
    encode(video_of(tmp_path, 1), [still] * length, **codec)
    (finding,) = found(tmp_path, *CODES)
    assert (finding.field, finding.episode) == (CAMERA, 1)
    assert how in finding.message


def cut(file):
    encode(file, scene(14), **X264, muxer={"movflags": "faststart"})
    file.write_bytes(file.read_bytes()[:-300])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda file: file.unlink(),
        lambda file: file.write_bytes(b""),
        cut,
        lambda file: encode(file, scene(9), **X264),
        lambda file: encode(file, scene(14, (32, 48)), **X264),
    ],
    ids=["missing", "empty", "cut", "short", "small"],
)
def test_a_video_that_cannot_give_its_episode(tmp_path, spoil):
    write_dataset(tmp_path)
    spoil(video_of(tmp_path, 1))
    assert places(found(tmp_path, "unreadable", *CODES)) == [("error", CAMERA, 1)]


def test_offsets_past_the_end_of_a_video(tmp_path):
    write_rows(tmp_path, (10, 10), spans=[(0, 1), (5, 6)])
    encode(video_of(tmp_path), scene(20), **X264)
    assert places(found(tmp_path, "unreadable")) == [("error", CAMERA, 1)]


@pytest.mark.parametrize(("start", "episodes"), [(1.0, []), (0.5, [1]), (0.0, [1])])
def test_two_episodes_that_are_given_the_same_frames(tmp_path, start, episodes):
    write_rows(tmp_path, (10, 10), spans=[(0, 1), (start, start + 1)], fps=10)
    encode(video_of(tmp_path), scene(20), **X264)
    findings = [it for it in found(tmp_path, "metadata") if "has too" in it.message]
    assert places(findings) == [("error", CAMERA, episode) for episode in episodes]


def test_videos_of_another_size_than_declared(tmp_path):
    write_dataset(tmp_path, size=(32, 48))
    info = json.loads((file := tmp_path / "meta/info.json").read_text())
    for shape, episodes in ([48, 32, 3], [0, 1, 2]), ([32, 48, 3], []), ([3, 32, 48], []):
        info["features"][CAMERA]["shape"] = shape
        file.write_text(json.dumps(info))
        findings = [it for it in found(tmp_path, "metadata") if it.field == CAMERA]
        assert places(findings) == [("error", CAMERA, episode) for episode in episodes]


@pytest.mark.parametrize("name", ["v2.0-gr1", "v2.1-cr5-a", "v2.1-cr5-b", "v2.1-g1"])
def test_real_recordings_raise_no_alarm(name):
    assert found(real(f"lerobot-{name}"), "unreadable", *CODES) == []
