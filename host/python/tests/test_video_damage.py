"""A video that cannot give a row its frame is an error that says where, and never a wrong frame."""

import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import tensormill
from lerobot_support import found, places
from robots_support import command, real
from support import from_environment, run
from video_files import (
    AV1,
    CAMERA,
    MPEG4,
    X264,
    X265,
    by_ffmpeg,
    encode,
    join,
    packets,
    scene,
    video_of,
    write_dataset,
    write_rows,
)
from video_support import in_order, loader_of

PLACE = re.escape(f"field '{CAMERA}': episode 1: videos/{CAMERA}/1.mp4: ")
INDEX_FIRST = {"muxer": {"movflags": "faststart"}}


def cut(file, **encoding):
    encode(file, scene(14), **X264, **encoding)
    os.truncate(file, file.stat().st_size * 2 // 3)


def changing_size(file):
    """Its second half has parameter sets of its own, for larger pictures."""
    repeats = {"codec": "libx264", "options": {"x264-params": "repeat-headers=1:bframes=0"}}
    sizes = (64, 96), (80, 96)
    halves = [encode(file.with_name(f"{it[0]}.mp4"), scene(7, it), **repeats) for it in sizes]
    join(file, halves)


def zeroed(file):
    start, size, _ = packets(file)[3]
    with file.open("r+b") as opened:
        opened.seek(start)
        opened.write(bytes(size))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda file: file.unlink(), "the file is missing"),
        (lambda file: file.write_bytes(b""), "the file is empty"),
        (lambda file: file.write_text("version https://git-lfs.example/v1\n"), ".*git lfs pull"),
        (lambda file: file.write_bytes(b"\x1aE\xdf\xa3" * 99), "it is not an MP4 file"),
        (cut, "it has no index"),
        (lambda file: cut(file, **INDEX_FIRST), "the file is cut short"),
        (lambda file: encode(file, scene(13), **X264), "row 13 is at 1.300 s, outside its video"),
        (lambda file: encode(file, scene(14, (80, 96)), **X264), "the size changes"),
        (lambda file: encode(file, scene(14), "libvpx-vp9"), "its codec is 'vp09'"),
        (changing_size, "row 7: the size changes: a picture here is 80 by 96"),
        (zeroed, r"frame \d+ of the file is damaged"),
    ],
)
def test_a_bad_video_is_named_and_hinders_only_its_episode(tmp_path, spoil, cause):
    expected = write_dataset(tmp_path)
    spoil(video_of(tmp_path, 1))
    with pytest.raises(tensormill.DataError, match=PLACE + cause):
        list(loader_of(tmp_path))
    with pytest.raises(tensormill.DataError, match=PLACE + cause):
        tensormill.open(tmp_path)[CAMERA]
    others = in_order(loader_of(tmp_path, episodes=[0, 2]))
    assert np.array_equal(others, expected[np.r_[:11, 25:34]])
    assert places(found(tmp_path, "unreadable")) == [("error", CAMERA, 1)]


def test_check_reports_a_camera_whose_only_video_is_broken(tmp_path):
    write_dataset(tmp_path, [5])
    video_of(tmp_path).write_bytes(b"")
    dataset = tensormill.open(tmp_path)
    (error,) = [it for it in tensormill.check(dataset) if it.severity == "error"]
    assert error.episode == 0 and "the file is empty" in error.message
    assert "action" in tensormill.Loader(dataset).fields


def test_a_checkpoint_is_refused_once_an_episode_has_moved_in_its_video(tmp_path):
    loaders = []
    for start in 0.5, 0.8:
        encode(video_of(tmp_path / str(start)), scene(20), **X264)
        spans = [(0.0, 0.5), (start, start + 0.5)]
        loaders.append(loader_of(write_rows(tmp_path / str(start), [5, 5], spans=spans)))
    with pytest.raises(tensormill.UsageError, match="cannot resume"):
        loaders[1].load_state_dict(loaders[0].state_dict())


def test_an_episode_never_takes_the_next_ones_frames(tmp_path):
    encode(video_of(tmp_path), scene(20), **X264)
    write_rows(tmp_path, [10, 8, 5], spans=[(0.0, 0.8), (0.8, 1.6), (2.0, 2.5)])
    with pytest.raises(tensormill.DataError, match="episode 0: .*row 8 is at 0.800 s, outside"):
        loader_of(tmp_path, episodes=[0])
    with pytest.raises(tensormill.DataError, match="episode 2: .*it starts at 2.000 s"):
        loader_of(tmp_path, episodes=[2])
    assert np.array_equal(
        in_order(loader_of(tmp_path, episodes=[1])), by_ffmpeg(video_of(tmp_path))[8:16]
    )


@pytest.mark.parametrize("replace", [os.replace, shutil.copyfile])
def test_a_file_that_changes_under_a_loader_is_an_error(tmp_path, replace):
    write_dataset(tmp_path)
    loader = loader_of(tmp_path)
    list(loader)
    replace(encode(tmp_path / "other.mp4", scene(14, seed=9), **X264), video_of(tmp_path, 1))
    with pytest.raises(tensormill.DataError, match=PLACE + "the file has changed"):
        list(loader)
    again = tensormill.Loader(tensormill.open(tmp_path), loader.recipe)
    assert np.array_equal(in_order(again)[11:25], by_ffmpeg(video_of(tmp_path, 1)))
    with pytest.raises(tensormill.UsageError, match="cannot resume"):
        again.load_state_dict(loader.state_dict())


def test_a_codec_without_a_decoder_says_what_to_install(tmp_path, monkeypatch):
    write_dataset(tmp_path)
    for value, said in (
        ("none", "it is h264, .*`pip install av`"),
        ("absent.so", "no usable library"),
    ):
        monkeypatch.setenv("TENSORMILL_LIBAVCODEC", value)
        done = command("batches", tmp_path, "--preset=lerobot")
        assert done.returncode == 2 and re.search(f"{CAMERA}.*episode 0.*{said}", done.stderr)
        assert command("batches", tmp_path, "--preset=lerobot", "--cameras=none").returncode == 0


def test_a_camera_without_files_is_not_left_out_in_silence():
    dataset, present = tensormill.open(real("lerobot-v2.0-gr1")), "observation.images.ego_view"
    said = rf"egoview': episode 0: .*mp4: the file is missing.* cameras = \[\"{present}\"\]"
    with pytest.raises(tensormill.DataError, match=said):
        tensormill.Loader(dataset, preset="lerobot")
    assert present in tensormill.Loader(dataset, preset="lerobot", cameras=[present]).fields


def damage(rng, packet):
    start, kind = rng.integers(len(packet)), rng.integers(4)
    if kind == 0:
        packet[rng.integers(min(len(packet), 16))] ^= 1 << rng.integers(8)
    elif kind == 1:
        packet[start] ^= 1 << rng.integers(8)
    elif kind == 2:
        packet[start:] = 0
    else:
        packet[start : start + 40] = rng.integers(0, 256, len(packet[start : start + 40]))


def try_damaged_packets(root, count):
    """Runs in a process of its own. Prints how many of them were refused."""
    file, rng, refused = video_of(root, 1), np.random.default_rng(0), 0
    sound, spans, expected = file.read_bytes(), packets(file), tensormill.open(root)[CAMERA]
    for _ in range(count):
        data, (start, size, _) = (
            np.frombuffer(sound, np.uint8).copy(),
            spans[rng.integers(len(spans))],
        )
        damage(rng, data[start : start + size])
        file.write_bytes(data)
        dataset, host = tensormill.open(root), tensormill.Host(memory_bytes=0, threads=1)
        loader = tensormill.Loader(dataset, windows={CAMERA: 0}, shuffle=False, host=host)
        outcomes = []
        for before in [0], [5]:
            # Damage that no decoder can see must still show nothing of what it has decoded before.
            assert np.array_equal(loader.take(before)[CAMERA], expected[before])
            try:
                outcomes.append(loader.take(range(6, 18))[CAMERA].tobytes())
            except tensormill.DataError as error:
                assert re.search(PLACE, str(error)), error
                outcomes.append(None)
        assert outcomes[0] == outcomes[1]
        refused += outcomes[0] is None
    print(refused)


@pytest.mark.parametrize(
    ("encoding", "library"),
    [(AV1, ""), (AV1, "none"), (X264, ""), (X265, ""), (X265, "older"), (MPEG4, "")],
    ids=["dav1d", "built-in", "h264", "hevc", "hevc in LeRobot's PyAV", "mpeg4"],
)
def test_damaged_packets(tmp_path, encoding, library):
    if library == "older":
        prefix = from_environment("TENSORMILL_LEROBOT").parents[1]
        library = str(next(prefix.glob("lib/*/site-packages/av.libs/libavcodec*")))
    write_dataset(tmp_path, [6, 12], encoding, size=(128, 160))
    script = f"import test_video_damage as t; t.try_damaged_packets(t.Path('{tmp_path}'), 300)"
    variables = os.environ | {"TENSORMILL_LIBAVCODEC": library}
    assert int(run(sys.executable, "-c", script, env=variables, cwd=Path(__file__).parent)) > 30
