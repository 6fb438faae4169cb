"""Writes stores with zarr-python and NumPy: write_stores.py FOLDER dtypes|codecs|blosc"""

import itertools
import sys
from pathlib import Path

import ml_dtypes
import numcodecs as nc
import numpy as np
import zarr
from zarr import codecs as v3
from zarr.codecs import numcodecs as wrapped

CODES = ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
FOLDER, TOPIC = Path(sys.argv[1]), sys.argv[2]
GROUPS = {n: zarr.open_group(FOLDER / f"v{n}.zarr", zarr_format=n) for n in (2, 3)}
RANDOM = np.random.default_rng(0)


def add(version, name, data, *, only=..., **options):
    """Adds an array, of which `only` is written."""
    options = {"compressors": None, "chunks": (4, 3, 2)[: data.ndim]} | options
    array = GROUPS[version].create_array(name, shape=data.shape, dtype=data.dtype, **options)
    array[only] = data[only]


def noise(dtype, shape=(7, 5, 3)):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return RANDOM.random(shape) < 0.5
    if dtype.kind == "f":
        return RANDOM.normal(0, 100, shape).astype(dtype)
    size = int(np.prod(shape)) * dtype.itemsize
    return np.frombuffer(RANDOM.bytes(size), dtype).reshape(shape)


def dtypes():
    arrays = {}
    for code, endian, order in itertools.product(CODES, ["little", "big"], "CF"):
        name = f"{code}-{endian}-{order}"
        data = noise(np.dtype(code).newbyteorder(endian))
        arrays[name] = np.asarray(data, order=order)
        add(2, name, data, order=order)
        add(
            3,
            name,
            data.astype(code),
            serializer=v3.BytesCodec(endian=endian),
            filters=[v3.TransposeCodec(order=(1, 2, 0))] if order == "F" else None,
        )
    for name, shape in [("scalar", ()), ("empty", (0, 3)), ("hollow", (3, 0))]:
        arrays[name] = np.full(shape, 2.5)
        for version in GROUPS:
            add(version, name, arrays[name])
    fills = [("f2", 0.1), ("f4", np.nan), ("f8", -np.inf), ("b1", True)]
    fills += [("i8", -(2**63)), ("u8", 2**64 - 1)]
    for version, (code, fill) in itertools.product(GROUPS, fills):
        add(version, f"fill-{code}", noise(code), fill_value=fill, only=np.s_[:2, :2])
    arrays["bfloat16"] = noise("f4").astype(ml_dtypes.bfloat16)
    np.savez(FOLDER / "stored.npz", **arrays)
    np.savez_compressed(FOLDER / "deflated.npz", **arrays)
    for version in (2, 3):
        with open(FOLDER / f"version-{version}.npy", "wb") as file:
            np.lib.format.write_array(file, noise("f4"), version=(version, 0))


def codecs():
    floats, ramp = noise("f4"), np.arange(105, dtype="i4").reshape(7, 5, 3)
    compressors = [nc.GZip(), nc.Zlib(), nc.LZ4(), nc.Zstd(checksum=True)]
    for codec in [*compressors, nc.Adler32(), nc.CRC32(), nc.CRC32C()]:
        add(2, codec.codec_id, ramp, compressors=codec)
    for shuffle, name in enumerate(["blosclz", "lz4", "zstd"]):
        data = np.arange(4000, dtype="i4") // 7
        codec = nc.Blosc(name, shuffle=shuffle, blocksize=1024)
        add(2, f"blosc-{name}", data, compressors=codec, chunks=(1600,))
    for name, data, codec in [
        ("astype", floats, nc.AsType("<f2", "<f4")),
        ("bitround", floats, nc.BitRound(5)),
        ("crc32-last", ramp, nc.CRC32(location="end")),
        ("delta-float", floats, nc.Delta("<f4")),
        ("delta-narrow", ramp.astype(">i8"), nc.Delta(">i8", ">i2")),
        ("delta-wrapping", noise("u1"), nc.Delta("u1")),
        ("packbits", noise("b1"), nc.PackBits()),
        ("quantize", floats, nc.Quantize(1, "<f4", "<f2")),
        ("scale-float", floats, nc.FixedScaleOffset(0.1, 3.3, "<f4")),
        ("scale-int", floats, nc.FixedScaleOffset(0.1, 3.3, "<f4", "<i2")),
        ("shuffle", floats, nc.Shuffle(3)),
    ]:
        add(2, name, data, filters=[codec], compressors=nc.Zlib())
    add(2, "nested", ramp, chunk_key_encoding={"name": "v2", "separator": "/"})

    add(3, "dotted", ramp, chunk_key_encoding={"name": "default", "separator": "."})
    add(3, "v2-keys", ramp, chunk_key_encoding={"name": "v2"})
    add(3, "stacked", ramp, compressors=[v3.GzipCodec(), v3.ZstdCodec(), wrapped.LZ4()])
    add(3, "checked", ramp, compressors=[v3.BloscCodec(), v3.Crc32cCodec()])
    add(3, "delta", ramp, filters=[wrapped.Delta(dtype="int32", astype="int16")])
    turns = [v3.TransposeCodec(order=order) for order in [(2, 0, 1), (0, 2, 1)]]
    add(3, "transposed", ramp, filters=turns)
    for location in ["start", "end"]:
        add(
            3,
            f"sharded-{location}",
            ramp,
            chunks=(2, 2, 3),
            shards={"shape": (4, 4, 3), "index_location": location},
            filters=turns[:1],
            compressors=v3.ZstdCodec(),
            fill_value=-1,
            only=np.s_[:5, :2],
        )


def blosc():
    # Runs, noise that does not compress, and repeats from far back.
    far = noise("u1", (9000,)) // 16
    parts = [np.arange(150_000) // 300, noise("u1", (70_000,)), *[far] * 9]
    pattern = np.concatenate(parts).astype("u1")
    names = ["blosclz", "lz4", "lz4hc", "zlib", "zstd"]
    for name, shuffle, size in itertools.product(names, range(3), [1, 2, 3, 4, 8, 24]):
        data = pattern.view(f"u{size}" if size in (1, 2, 4, 8) else "u1")
        mode = ["noshuffle", "shuffle", "bitshuffle"][shuffle]
        codec = v3.BloscCodec(typesize=size, cname=name, shuffle=mode, blocksize=32768)
        # The chunks end in a short block, whose elements do not come in eights.
        chunks = (len(data) * 2 // 3 | 1,)
        add(3, f"{name}-{mode}-{size}", data, compressors=codec, chunks=chunks)


{"dtypes": dtypes, "codecs": codecs, "blosc": blosc}[TOPIC]()
