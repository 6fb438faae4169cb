"""Each row gets the frame that FFmpeg gives, whatever the codec and the container have done."""

import json
import sys
from pathlib import Path

import av
import numpy as np
import pytest

import tensormill
from robots_support import real, report
from support import from_environment, run
from video_files import (
    AV1,
    CAMERA,
    FPS,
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
from video_support import difference, in_order, loader_of, uncached

BT709, FULL = {"colorspace": 1}, {"color_range": 2}


def x264(parameters, **settings):
    return X264 | {"options": {"x264-params": f"scenecut=0:{parameters}"}} | settings


def x265(parameters):
    return X265 | {"options": {"x265-params": f"log-level=none:scenecut=0:{parameters}"}}


OPEN_GROUPS = "open-gop=1:keyint=8:min-keyint=8:bframes=3:b-adapt=0"
ENCODINGS = {
    "av1": AV1,
    "av1, long groups": AV1 | {"options": {"g": "100", "preset": "10"}},
    "av1, film grain": AV1 | {"options": {"g": "8", "svtav1-params": "film-grain=20"}},
    "av1, 10 bits": AV1 | {"pixels": "yuv420p10le"},
    "av1, full BT.709": AV1 | {"tags": BT709 | FULL},
    "h264, B-frames": x264("keyint=8:bframes=3:b-adapt=0"),
    "h264, open groups": x264(OPEN_GROUPS),
    "h264, long groups": x264("keyint=250:bframes=8:ref=8"),
    "h264, only keyframes": x264("keyint=1"),
    "h264, intra refresh": x264("intra-refresh=1:keyint=10"),
    "h264, slices": x264("keyint=8:slices=3"),
    "h264, full range": X264 | {"pixels": "yuvj420p"},
    "h264, BT.709": X264 | {"tags": BT709},
    "h264, BT.2020": X264 | {"tags": {"colorspace": 9}},
    "h264, 4:2:2": X264 | {"pixels": "yuv422p"},
    "h264, 4:4:4": X264 | {"pixels": "yuv444p"},
    "h264, 10 bits": X264 | {"pixels": "yuv420p10le", "tags": BT709},
    "h264, RGB": {"codec": "libx264rgb", "pixels": "rgb24"},
    "h264, cut by an edit list": x264("keyint=12:bframes=2", first=-5),
    "h264, delayed by an edit list": x264("keyint=12", first=7),
    "h264, no edit list": x264("keyint=12:bframes=2", muxer={"use_editlist": "0"}),
    "h264, negative delays": x264("keyint=12", muxer={"movflags": "negative_cts_offsets"}),
    "h264, index first": x264("keyint=12", muxer={"movflags": "faststart"}),
    "h264, fragments": x264("keyint=8", muxer={"movflags": "frag_keyframe+empty_moov"}),
    "h264, fragments after an index": x264("keyint=8", muxer={"movflags": "frag_keyframe"}),
    "hevc, open groups": x265(OPEN_GROUPS),
    "hevc, closed groups": x265("open-gop=0:keyint=8"),
    "hevc, 4:4:4 in 10 bits": X265 | {"pixels": "yuv444p10le"},
    "hevc, full BT.709": x265("keyint=8") | {"tags": BT709 | FULL},
    "hevc, grey": X265 | {"pixels": "gray"},
    "mpeg4": MPEG4,
    "mpeg4, BT.709 by the container": MPEG4
    | {"tags": BT709 | {"color_primaries": 1, "color_trc": 1}},
}


def one_episode(root, frames, **encoding):
    expected = by_ffmpeg(encode(video_of(root), frames, **encoding))
    write_rows(root, [len(expected)])
    return expected


@pytest.mark.parametrize("name", ENCODINGS)
def test_every_frame_is_ffmpegs(tmp_path, name):
    expected = one_episode(tmp_path, scene(40, (70, 90)), **ENCODINGS[name])
    assert len(expected) == (35 if "cut" in name else 40)
    ours = uncached(tmp_path)
    assert difference(ours, expected) <= (1 if "4:4:4" in name else 0)
    assert np.array_equal(in_order(loader_of(tmp_path)), ours)
    assert np.array_equal(tensormill.open(tmp_path)[CAMERA], ours)
    planar = in_order(loader_of(tmp_path, image={"channels": "first"}))
    assert np.array_equal(planar, ours.transpose(0, 3, 1, 2))


@pytest.mark.parametrize(("size", "most"), [((66, 91), 0), ((67, 90), 3), ((67, 91), 1)])
def test_odd_sizes(tmp_path, size, most):
    expected = one_episode(tmp_path, scene(8, size), **MPEG4)
    assert difference(uncached(tmp_path), expected) <= most


@pytest.mark.parametrize("name", [name for name in ENCODINGS if name.startswith("av1")])
def test_the_built_in_decoder_gives_the_same_bits(tmp_path, monkeypatch, name):
    one_episode(tmp_path, scene(20, (70, 90)), **ENCODINGS[name])
    loader = loader_of(tmp_path)
    assert loader.decoding[CAMERA].decoder.endswith("(libdav1d)")
    monkeypatch.setenv("TENSORMILL_LIBAVCODEC", "none")
    windows = f"--window={CAMERA}=0", "--window=index=0", "--batch-size=4"
    built_in = report("batches", tmp_path, *windows, "--memory=1kB")
    assert built_in["decoding"][CAMERA]["decoder"].startswith("built-in")
    assert built_in["digest"] == tensormill.digest(loader)
    assert built_in["fingerprint"] == loader.state_dict()["fingerprint"]


@pytest.mark.parametrize(
    ("name", "camera", "episodes"),
    [
        ("lerobot-v2.1-cr5-a", CAMERA, range(5)),
        ("lerobot-v2.1-cr5-b", CAMERA, range(5)),
        ("lerobot-v2.0-gr1", "observation.images.ego_view", range(5)),
        ("lerobot-v2.1-g1", "observation.images.cam_high", [29]),
    ],
)
def test_real_videos(name, camera, episodes):
    for episode in episodes:
        file = real(name) / f"videos/chunk-000/{camera}/episode_{episode:06}.mp4"
        ours = in_order(loader_of(real(name), camera, episodes=[episode], batch_size=16), camera)
        assert np.array_equal(ours, by_ffmpeg(file))


def test_a_dataset_that_lerobot_writes_has_lerobots_frames(tmp_path):
    root, script = tmp_path / "made", Path(__file__).with_name("by_lerobot.py")
    hub = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub")}
    python = from_environment("TENSORMILL_LEROBOT")
    run(python, script, "videos", root, tmp_path / "theirs.npz", env=hub)
    theirs, dataset = np.load(tmp_path / "theirs.npz"), tensormill.open(root)
    assert len(list(root.glob("videos/observation.images.top/*/*.mp4"))) in (2, 3)

    seconds = {CAMERA: [-0.1, 0.0]}
    image = {"dtype": None, "channels": "first"}
    windows = {"observation.images.depth": 0, "index": 0, "task": 0}
    options = {"windows": windows, "delta_timestamps": seconds, "image": image, "pad": "edge"}
    batches = list(tensormill.Loader(dataset, **options))
    for name in CAMERA, f"{CAMERA}_is_pad", "observation.images.depth":
        assert np.array_equal(in_order(batches, name), theirs[name])
    assert batches[0]["observation.images.depth"].dtype == np.uint16
    assert batches[0]["task"] == theirs["task"][batches[0]["index"]].tolist()
    # LeRobot has stored those of the depths in metres.
    stored = dataset.stored_statistics()["observation.images.depth"]["mean"]
    assert stored == pytest.approx(theirs["observation.images.depth"].mean(), rel=0.01)
    wrong = [it.field for it in tensormill.check(dataset) if it.code == "stored-statistics"]
    assert "observation.images.depth" not in wrong


def test_depth_that_no_quantizer_made_keeps_its_values(tmp_path):
    depths = np.array(list(scene(5)), np.uint16)[..., 0] * 17
    encode(video_of(tmp_path), depths, **x265("lossless=1"), pixels="gray12le")
    write_rows(tmp_path, [5], info={"is_depth_map": True})
    assert np.array_equal(uncached(tmp_path), depths[..., None])
    for preset, options in [
        ("lerobot", {"image": {"dtype": "uint8"}}),
        ("lerobot", {"normalize": "none"}),
        ("openpi", {}),
    ]:
        batches = loader_of(tmp_path, preset=preset, **options)
        assert np.array_equal(in_order(batches).squeeze(), depths)
    normalized = in_order(loader_of(tmp_path, preset="lerobot")).squeeze()
    np.testing.assert_allclose(normalized, (depths - depths.mean()) / depths.std(), atol=1e-5)


@pytest.mark.parametrize("encoding", [AV1, x264(OPEN_GROUPS), x265(OPEN_GROUPS)])
def test_many_episodes_in_a_file(tmp_path, encoding):
    lengths, fps = [7, 1, 12, 5, 9, 3, 13], 30
    expected = by_ffmpeg(encode(video_of(tmp_path), scene(50), fps=fps, **encoding))
    ends = np.cumsum([length / fps for length in lengths]).astype(np.float32).tolist()
    write_rows(tmp_path, lengths, spans=list(zip([0.0, *ends], ends, strict=False)), fps=fps)
    assert np.array_equal(uncached(tmp_path), expected)
    assert np.array_equal(
        in_order(loader_of(tmp_path, episodes=[2, 6])), expected[np.r_[8:20, 37:50]]
    )


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (AV1, AV1),
        (x264("keyint=4:bframes=0"), x264("keyint=4:bframes=0:repeat-headers=1:cabac=0")),
        (x265("keyint=4:bframes=0"), x265("keyint=4:bframes=0:repeat-headers=1:sao=0")),
    ],
    ids=["av1", "h264", "hevc"],
)
def test_a_part_of_a_joined_file_keeps_its_own_colours_and_headers(tmp_path, first, second):
    parts = [
        encode(tmp_path / "plain.mp4", scene(12), **first),
        encode(tmp_path / "tagged.mp4", scene(12, seed=1), **second, tags=BT709 | FULL),
    ]
    join(video_of(tmp_path), parts)
    write_rows(tmp_path, [12, 12], spans=[(0.0, 1.2), (1.2, 2.4)])
    assert np.array_equal(uncached(tmp_path), np.concatenate(list(map(by_ffmpeg, parts))))


def test_the_last_frames_of_an_hour(tmp_path):
    short, hour = encode(tmp_path / "short.mp4", scene(31, (16, 16)), fps=30, **X264), 108_000
    video_of(tmp_path).parent.mkdir(parents=True)
    with av.open(str(short)) as source, av.open(str(video_of(tmp_path)), "w") as file:
        stream = file.add_stream_from_template(source.streams.video[0])
        stream.time_base = base = source.streams.video[0].time_base
        coded = [(bytes(it), it.pts, it.dts, it.is_keyframe) for it in source.demux() if it.size]
        for start in range(0, hour, 31):
            for data, pts, dts, is_key in coded:
                packet, shift = av.Packet(data), round(start / 30 / base)
                packet.pts, packet.dts, packet.time_base = pts + shift, dts + shift, base
                packet.stream, packet.is_keyframe, packet.duration = (
                    stream,
                    is_key,
                    round(1 / 30 / base),
                )
                file.mux(packet)
    total = len(packets(video_of(tmp_path)))
    # The first has a frame more than it has rows, so its times decide, and they are float32.
    spans = [(0.0, (total - 10) / 30), ((total - 10) / 30, total / 30)]
    write_rows(tmp_path, [total - 11, 10], spans=spans, fps=30)
    rows, frames = (
        np.arange(total - 40, total - 1),
        np.r_[total - 40 : total - 11, total - 10 : total],
    )
    assert np.array_equal(loader_of(tmp_path).take(rows)[CAMERA], by_ffmpeg(short)[frames % 31])


@pytest.mark.parametrize(
    ("frames", "fps", "times", "expected"),
    [
        (8, FPS, lambda rows: 1.7e9 + rows * 0.13, range(8)),
        (8, FPS, lambda rows: (rows + 1) / FPS, range(8)),
        (12, FPS, None, range(8)),
        (12, FPS, lambda rows: (rows + 2.2) / FPS, range(2, 10)),
        (24, 3 * FPS, None, range(0, 24, 3)),
        (3, 4, None, [0, 0, 1, 1, 2, 2, 2, 2]),
        (12, FPS, lambda rows: rows[::-1] / FPS, range(7, -1, -1)),
    ],
)
def test_a_row_goes_by_its_position_or_else_its_time(tmp_path, frames, fps, times, expected):
    all_frames = by_ffmpeg(encode(video_of(tmp_path), scene(frames), fps=fps, **X264))
    write_rows(tmp_path, [8], times=times)
    assert np.array_equal(uncached(tmp_path), all_frames[list(expected)])
    assert np.array_equal(in_order(loader_of(tmp_path)), all_frames[list(expected)])


def test_the_stream_says_what_it_is(tmp_path):
    write_dataset(tmp_path, encoding=x264("keyint=4"))
    described = report("info", tmp_path)["fields"][CAMERA]
    assert described == {
        "dtype": "uint8",
        "shape": [64, 96, 3],
        "codec": "h264",
        "keyframe_distance": 4,
    }


def test_a_cameras_statistics(tmp_path):
    pixels = write_dataset(tmp_path).reshape(-1, 3)
    ours = report("stats", tmp_path)["fields"][CAMERA]
    assert ours["mean"] == pytest.approx(pixels.mean(0)) and ours["std"] == pytest.approx(
        pixels.std(0)
    )
    assert ours["q99"] == pytest.approx(np.quantile(pixels, 0.99, 0))
    tensormill.export_statistics(tensormill.open(tmp_path), tmp_path / "stats.json")
    exported = json.loads((tmp_path / "stats.json").read_text())[CAMERA]["mean"]
    assert np.ravel(exported) == pytest.approx(pixels.mean(0) / 255)
    video_of(tmp_path, 1).unlink()
    assert CAMERA not in report("stats", tmp_path)["fields"]
    assert CAMERA in report("stats", tmp_path, "--episodes=0,2")["fields"]


def test_each_libavcodec_is_found_with_no_setting(tmp_path):
    write_dataset(tmp_path, encoding=x265(OPEN_GROUPS))
    program, lerobot = map(from_environment, ["TENSORMILL_COMMAND", "TENSORMILL_LEROBOT"])
    conda = tmp_path / "conda"
    (conda / "lib").mkdir(parents=True)
    for library in lerobot.parents[1].glob("lib/*.so*"):
        (conda / "lib" / library.name).symlink_to(library)
    found = set()
    for name, prefix in [
        ("PATH", Path(sys.executable).parent),
        ("VIRTUAL_ENV", lerobot.parents[1]),
        ("CONDA_PREFIX", conda),
    ]:
        arguments = (
            "batches",
            tmp_path,
            f"--window={CAMERA}=0",
            "--window=index=0",
            "--batch-size=4",
        )
        variables = {name: str(prefix), "TENSORMILL_CACHE": str(tmp_path / "compiled")}
        said = json.loads(run(program, *arguments, "--json", env=variables))
        assert said["digest"] == tensormill.digest(loader_of(tmp_path))
        found.add(said["decoding"][CAMERA]["decoder"])
    assert len(found) == 3
