"""Reads stores with zarr-python and NumPy: read_stores.py FOLDER STORE...

Prints what each array holds as JSON, and saves its little-endian bytes in FOLDER.
"""

import itertools
import json
import sys
import tempfile
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import zarr

KINDS = {"c": "complex", "S": "string", "T": "string", "U": "string", "V": "structured"}
ZARR_METADATA = (".zarray", "zarr.json")


def open_zarr_arrays(root):
    folders = {path.parent for name in ZARR_METADATA for path in root.rglob(name)}
    for folder in folders:
        name = folder.relative_to(root).as_posix()
        v2 = folder / ".zarray"
        # zarr-python refuses some object arrays, and the rest could hold pickles.
        if v2.exists() and json.loads(v2.read_text())["dtype"] == "|O":
            yield name, np.empty(0, object)
        elif isinstance(node := zarr.open(folder, mode="r"), zarr.Array):
            yield name, node[...]


def open_arrays(path, scratch):
    if path.suffix == ".npy":
        return [(path.stem, np.load(path))]
    if path.suffix == ".npz":
        return np.load(path).items()
    if path.suffix == ".zip":
        root = Path(tempfile.mkdtemp(dir=scratch))
        zipfile.ZipFile(path).extractall(root)
        path = root / "data.zarr" if (root / "data.zarr").exists() else root
    return open_zarr_arrays(path)


def describe(array, file):
    array = np.atleast_1d(array)
    if array.dtype == "V2":
        array = array.view(ml_dtypes.bfloat16)
    elif array.dtype.kind == "b":
        array = array.view(np.uint8) != 0
    elif array.dtype.kind in "iuf":
        array = array.astype(array.dtype.newbyteorder("<"))
    else:
        return {"kind": KINDS.get(array.dtype.kind, "object")}
    file.write_bytes(array.tobytes())
    return {"dtype": array.dtype.name, "shape": array.shape, "bytes": str(file)}


def main(folder, *stores):
    files = (folder / f"{number}.bin" for number in itertools.count())
    found = [
        {name: describe(a, next(files)) for name, a in open_arrays(store, folder)}
        for store in stores
    ]
    print(json.dumps(found))


main(*map(Path, sys.argv[1:]))
