"""Videos and datasets that PyAV and pyarrow write, and the frames that FFmpeg makes of them."""

import json
from fractions import Fraction

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

CAMERA = "observation.images.top"
FPS = 10
X264 = {"codec": "libx264"}
X265 = {"codec": "libx265", "options": {"x265-params": "log-level=none"}}
AV1 = {"codec": "libsvtav1", "options": {"g": "2", "preset": "12"}}
MPEG4 = {"codec": "mpeg4", "options": {"bf": "2", "g": "6", "b": "2M"}}


def scene(count, size=(64, 96), seed=0):
    """Coloured waves that move, so that no two frames are alike and neighbours predict well."""
    y, x = np.mgrid[: size[0], : size[1]]
    phases = np.random.default_rng(seed).uniform(0, 6, 3)
    for t in range(count):
        waves = [np.sin(x / (4 + c) + y / (9 - 2 * c) + t / 2.3 + phases[c]) for c in range(3)]
        yield (128 + 100 * np.stack(waves, -1)).astype(np.uint8)


def encode(path, frames, codec, options=None, *, pixels="yuv420p", fps=FPS, **settings):
    """`settings` are `tags` for the codec, `muxer`'s options, and the `first` frame's number."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=settings.get("muxer", {})) as file:
        stream = file.add_stream(codec, rate=fps, options=options or {})
        context = stream.codec_context
        for name, value in ({"pix_fmt": pixels} | settings.get("tags", {})).items():
            setattr(context, name, value)
        for number, picture in enumerate(frames, settings.get("first", 0)):
            if not context.is_open:
                context.height, context.width = picture.shape[:2]
            frame = av.VideoFrame.from_ndarray(picture, "rgb24" if picture.ndim == 3 else pixels)
            frame.pts, frame.time_base = number, 1 / Fraction(fps)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def join(path, parts):
    """Puts videos end to end as they are, under the first one's header."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as joined:
        seconds = Fraction(0)
        for part in parts:
            with av.open(str(part)) as source:
                video = source.streams.video[0]
                if not joined.streams:
                    joined.add_stream_from_template(video, opaque=True)
                shift = round(seconds / video.time_base)
                for packet in filter(lambda it: it.size, source.demux()):
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream, seconds = joined.streams[0], seconds + Fraction(1, FPS)
                    joined.mux(packet)


def by_ffmpeg(path, format="rgb24"):
    with av.open(str(path)) as file:
        return np.array([frame.to_ndarray(format=format) for frame in file.decode(video=0)])


def packets(path):
    """Where each lies in the file, and whether it is a keyframe."""
    with av.open(str(path)) as file:
        return [(it.pos, it.size, it.is_keyframe) for it in file.demux(video=0) if it.size]


def video_of(root, episode=0, camera=CAMERA):
    return root / f"videos/{camera}/{episode}.mp4"


def write_rows(root, lengths, *, cameras=(CAMERA,), times=None, spans=None, info=None, fps=FPS):
    """All but the videos. With `spans` in seconds it is v3.0, and all lie in the first video."""
    (root / "meta/episodes/chunk-000").mkdir(parents=True)
    (root / "data").mkdir()
    tables, listed, tasks = [], [], ["stack the cups", "把杯子叠起来"]
    for episode, length in enumerate(lengths):
        frames = np.arange(length)
        index = frames + sum(lengths[:episode])
        columns = {
            "index": index,
            "timestamp": np.float32(frames / fps if times is None else times(frames)),
            # The task changes inside an episode.
            "task_index": index // 7 % 2,
            "action": np.float32(index * 0.5),
        }
        tables.append(pa.table(columns))
        listed.append({"episode_index": episode, "length": length, "tasks": tasks})
        if spans:
            place = dict(zip(["from_timestamp", "to_timestamp"], spans[episode], strict=True))
            place |= {"chunk_index": 0, "file_index": 0}
            listed[-1] |= {f"videos/{c}/{key}": it for c in cameras for key, it in place.items()}
            listed[-1] |= {"data/chunk_index": 0, "data/file_index": 0}
    texts = [{"task_index": index, "task": task} for index, task in enumerate(tasks)]
    if spans:
        pq.write_table(pa.concat_tables(tables), root / "data/0.parquet")
        for name, rows in ("episodes/chunk-000/file-000", listed), ("tasks", texts):
            pq.write_table(pa.Table.from_pylist(rows), root / f"meta/{name}.parquet")
    else:
        for episode, table in enumerate(tables):
            pq.write_table(table, root / f"data/{episode}.parquet")
        for name, rows in ("episodes", listed), ("tasks", texts):
            (root / f"meta/{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    features = {it.name: {"dtype": str(it.type), "shape": [1]} for it in tables[0].schema}
    # What it says of the videos is wrong on purpose.
    claim = {"dtype": "video", "shape": [3, 7, 9], "info": {"video.codec": "vp9"} | (info or {})}
    number = "{file_index}" if spans else "{episode_index}"
    description = {
        "codebase_version": "v3.0" if spans else "v2.1",
        "fps": fps,
        "data_path": f"data/{number}.parquet",
        "video_path": f"videos/{{video_key}}/{number}.mp4",
        "features": features | dict.fromkeys(cameras, claim),
    }
    (root / "meta/info.json").write_text(json.dumps(description))
    return root


def write_dataset(root, lengths=(11, 14, 9), encoding=X264, cameras=(CAMERA,), size=(64, 96)):
    """Returns FFmpeg's frames of the first camera."""
    write_rows(root, lengths, cameras=cameras)
    for episode, length in enumerate(lengths):
        for place, camera in enumerate(cameras):
            frames = scene(length, size, seed=episode + 100 * place)
            encode(video_of(root, episode, camera), frames, **encoding)
    return np.concatenate([by_ffmpeg(video_of(root, at, cameras[0])) for at in range(len(lengths))])
