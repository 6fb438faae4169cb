"""Frames on disk: shared, bounded, and never wrong."""

import os
import signal
import subprocess
import time

import numpy as np
import pytest

import tensormill
from robots_support import command, report
from support import from_environment
from video_files import (
    CAMERA,
    MPEG4,
    X264,
    by_ffmpeg,
    encode,
    packets,
    scene,
    video_of,
    write_dataset,
)
from video_support import in_order, loader_of

SMALL = {"size": [16, 24]}


def cached(root, folder, most=None, **options):
    host = tensormill.Host(frame_cache=folder, frame_cache_bytes=most, memory_bytes=0)
    return loader_of(root, host=host, **options)


def size_of(folder):
    return sum(file.stat().st_size for file in folder.glob("*.frames"))


@pytest.mark.parametrize(("image", "frame_bytes"), [(SMALL, 16 * 24 * 3), ({}, 64 * 96 * 3 // 2)])
def test_ranks_fill_it_for_a_later_run_in_the_smallest_form(tmp_path, image, frame_bytes):
    write_dataset(tmp_path)
    folder, flags = (
        tmp_path / "a/cache",
        [f"--window={CAMERA}=0", "--window=index=0", "--batch-size=4"],
    )
    flags += ["--image=16x24"] if image else []
    for rank in range(2):
        report(
            "batches", tmp_path, *flags, "--frame-cache", folder, "--rank", rank, "--world-size=2"
        )
    loader = cached(tmp_path, folder, image=image)
    assert tensormill.digest(loader) == tensormill.digest(loader_of(tmp_path, image=image))
    assert loader.decoding[CAMERA].frames == 0
    assert 34 * frame_bytes < size_of(folder) < 34 * (frame_bytes + 64)


def test_each_form_has_frames_of_its_own(tmp_path):
    write_dataset(tmp_path)
    for image in (
        {"size": [16, 16]},
        {"size": [16, 16], "fit": "pad"},
        {"size": [16, 16], "channels": "first"},
    ):
        assert np.array_equal(
            in_order(cached(tmp_path, tmp_path / "cache", image=image)),
            in_order(loader_of(tmp_path, image=image)),
        )


def test_a_changed_file_is_decoded_again_even_with_its_old_size_index_and_time(tmp_path):
    write_dataset(tmp_path, [6], MPEG4 | {"options": {"g": "1"}}, size=(16, 16))
    file = video_of(tmp_path)
    encode(
        file,
        np.repeat(np.uint8([60, 200]), 3 * 16 * 16 * 3).reshape(6, 16, 16, 3),
        "mpeg4",
        {"g": "1"},
    )
    old, before = in_order(cached(tmp_path, tmp_path / "cache")), file.stat()
    data, places = bytearray(file.read_bytes()), packets(file)
    (first, size, _), (last, other_size, _) = places[2], places[4]
    assert size == other_size
    data[first : first + size] = data[last : last + size]
    time.sleep(0.02)
    file.write_bytes(data)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    new = in_order(cached(tmp_path, tmp_path / "cache"))
    assert np.array_equal(new, by_ffmpeg(file)) and not np.array_equal(new, old)


def test_damage_in_it_is_not_served(tmp_path):
    frames, rng = write_dataset(tmp_path), np.random.default_rng(0)
    list(cached(tmp_path, tmp_path / "cache"))
    first, second, third = sorted((tmp_path / "cache").glob("*.frames"))
    data = np.fromfile(first, np.uint8)
    data[rng.integers(len(data), size=20)] ^= 1
    data.tofile(first)
    second.write_bytes(third.read_bytes())
    os.truncate(third, 20_000)
    for _ in range(2):
        loader = cached(tmp_path, tmp_path / "cache")
        assert np.array_equal(in_order(loader), frames)
    assert loader.decoding[CAMERA].frames == 0


def test_it_survives_kills(tmp_path):
    frames, folder = write_dataset(tmp_path, [200] * 4, size=(96, 128)), tmp_path / "cache"
    program, killed = from_environment("TENSORMILL_COMMAND"), 0
    for delay in 0, 0.005, 0.02:
        before = len(list(folder.glob("*.frames")))
        arguments = (
            "batches",
            tmp_path,
            f"--window={CAMERA}=0",
            "--no-shuffle",
            "--frame-cache",
            folder,
        )
        with subprocess.Popen(
            [program, *arguments, "--threads=1"], stdout=subprocess.DEVNULL
        ) as process:
            while len(list(folder.glob("*.frames"))) == before and process.poll() is None:
                time.sleep(0.001)
            time.sleep(delay)
            process.kill()
        killed += process.returncode == -signal.SIGKILL
    assert killed and np.array_equal(in_order(cached(tmp_path, folder)), frames)


def test_it_keeps_its_limit_and_removes_only_its_own_unused_frames(tmp_path):
    frames, folder = write_dataset(tmp_path), tmp_path / "cache"
    folder.mkdir()
    (folder / "mine.frames").write_bytes(b"")
    flags = f"--window={CAMERA}=0", "--frame-cache", folder, "--frame-cache-size=250kB"
    assert "has reached its limit of 250 kB" in command("batches", tmp_path, *flags).stderr
    held = set(folder.iterdir())
    assert 100_000 < size_of(folder) <= 250_000
    with pytest.warns(tensormill.DataWarning, match="limit"):
        assert np.array_equal(in_order(cached(tmp_path, folder, 250_000)), frames)
    assert set(folder.iterdir()) == held

    for episode, length in enumerate([11, 14, 9]):
        encode(video_of(tmp_path, episode), scene(length, seed=9), **X264)
    list(cached(tmp_path, folder, 250_000, episodes=[0, 1]))
    later = cached(tmp_path, folder, 250_000, episodes=[0, 1])
    list(later)
    assert later.decoding[CAMERA].frames == 0 and size_of(folder) <= 250_000
    assert (folder / "mine.frames").exists()


def test_a_folder_that_cannot_be_made_is_an_error(tmp_path):
    write_dataset(tmp_path)
    with pytest.raises(tensormill.DataError, match="info.json/cache"):
        cached(tmp_path, tmp_path / "meta/info.json/cache")
